//! Turning a path that a model wrote into the one that it really names.

use std::io;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: u32 = 40;

/// Resolves a path into the form that roots, grants and checks use. It expands `~`, joins a relative path to
/// `root`, and follows symlinks, dangling ones too. Of a path that does not exist yet, it resolves the part that does.
///
/// Use the result for the operation as well as for the check. Another process can still swap a link in between.
///
/// ```
/// # let root = tempfile::tempdir()?;
/// # use sessionlog::agent::resolve_path;
/// assert_eq!(resolve_path("src/../new.txt", &root)?, resolve_path("new.txt", &root)?);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If a directory on the way cannot be read, the links form a loop, there is no home directory for `~`, or the
/// result is not Unicode.
pub fn resolve_path(path: impl AsRef<Path>, root: impl AsRef<Path>) -> io::Result<String> {
    let path = match path.as_ref().strip_prefix("~") {
        Ok(rest) => {
            std::env::home_dir().ok_or_else(|| io::Error::other("there is no home directory"))?.join(rest)
        }
        Err(_) => root.as_ref().join(path),
    };
    let start = if path.is_absolute() { PathBuf::new() } else { std::env::current_dir()? };
    let resolved = walk(start, &path, &mut 0)?.into_os_string().into_string();
    let resolved =
        resolved.map_err(|_| io::Error::new(io::ErrorKind::InvalidFilename, "the path is not Unicode"))?;
    // Windows resolves to `\\?\C:\app` and `\\?\UNC\server\share`. People and rules write them without the prefix.
    Ok(match resolved.strip_prefix(r"\\?\UNC\") {
        Some(share) => format!(r"\\{share}"),
        None => resolved.strip_prefix(r"\\?\").unwrap_or(&resolved).to_owned(),
    })
}

/// Follows `path` from `here`, which is resolved already, so that `..` is its real parent.
fn walk(mut here: PathBuf, path: &Path, links: &mut u32) -> io::Result<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = here.pop(),
            Component::Prefix(_) | Component::RootDir => here.push(component),
            Component::Normal(name) => here = step(here, name.as_ref(), links)?,
        }
    }
    Ok(here)
}

fn step(here: PathBuf, name: &Path, links: &mut u32) -> io::Result<PathBuf> {
    let next = here.join(name);
    match next.symlink_metadata() {
        Ok(metadata) if metadata.is_symlink() && *links >= MAX_LINKS => {
            Err(io::Error::other("too many symlinks"))
        }
        Ok(metadata) if metadata.is_symlink() => {
            *links += 1;
            walk(here, &next.read_link()?, links)
        }
        // On a case-blind disk this gives the name as it is stored.
        Ok(_) => next.canonicalize(),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(next)
        }
        // On Windows no file can have a name such as `*.rs`, and looking for one is an error of its own.
        Err(error) if cfg!(windows) && error.kind() == io::ErrorKind::InvalidFilename => Ok(next),
        Err(error) => Err(error),
    }
}
