//! Comparing paths, by whole components and as they are written. A Windows path is understood on any system.

use std::borrow::Cow;

use super::globs::Name;
use crate::schema::choices;

/// No system opens a longer path.
pub(super) const MAX_PATH_LEN: usize = 4096;

choices! {
    /// What is done with a path.
    pub enum Access { Read = "read", Write = "write", List = "list", Exec = "exec", Workdir = "workdir" }
}

impl Access {
    /// Whether a grant of this access allows that one.
    pub(super) fn covers(self, wanted: Self) -> bool {
        self == wanted
            || matches!((self, wanted), (Self::Write, Self::Read | Self::List) | (Self::Read, Self::List))
    }

    /// Whether denying this access denies that one. A ban on writing leaves reading alone, and what may not be
    /// read may not be listed or overwritten either.
    pub(super) fn bars(self, wanted: Self) -> bool {
        self == wanted || matches!((self, wanted), (Self::Read, Self::List | Self::Write))
    }
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic())
}

/// Whether it starts with a drive or with `\\server`. Windows ignores case, and takes both slashes.
pub(super) fn is_windows(path: &str) -> bool {
    has_drive(path) || path.starts_with(r"\\")
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || is_windows(path)
}

/// What follows the `~` of a path that starts in the home folder.
pub(super) fn below_home(path: &str) -> Option<&str> {
    path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']))
}

/// A backslash separates only in a Windows path. Elsewhere it is part of a name.
fn split(path: &str, is_windows: bool) -> impl Iterator<Item = &str> {
    path.split(move |c| c == '/' || is_windows && c == '\\').filter(|component| !component.is_empty())
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    split(path, is_windows(path))
}

/// Whether a path is absolute, without `.`, `..` or NUL. No other path is ever allowed by a root or a grant.
pub(crate) fn is_canonical(path: &str) -> bool {
    is_absolute(path) && !path.contains('\0') && components(path).all(|it| it != "." && it != "..")
}

/// A path as seen from a directory, with nothing taken out.
pub(super) fn joined(directory: &str, path: &str) -> String {
    if directory.is_empty() || is_absolute(path) || below_home(path).is_some() {
        path.into()
    } else {
        format!("{directory}/{path}")
    }
}

/// Joins a path to a directory, and takes out `.` and `..` by their spelling, without looking at any disk.
///
/// It gives `None` for a path that starts with `~`, and for a relative one if the directory is not absolute.
///
/// ```
/// # use sessionlog_projections::permissions::absolute_path;
/// assert_eq!(absolute_path("src/../.env", "/app").unwrap(), "/app/.env");
/// assert_eq!(absolute_path("../keys", r"C:\app").unwrap(), r"C:\keys");
/// ```
pub fn absolute_path(path: &str, directory: &str) -> Option<String> {
    let mut whole = joined(directory, path.strip_prefix(r"\\?\").filter(|it| has_drive(it)).unwrap_or(path));
    if has_drive(directory) && !is_windows(path) && path.starts_with(['/', '\\']) {
        // Git Bash writes `C:\app` as `/c/app`. Any other rooted path is on the present drive.
        whole = match path.as_bytes() {
            [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic() => {
                format!("{}:{}", &path[1..2], &path[2..])
            }
            _ => format!("{}{path}", &directory[..2]),
        };
    }
    if !is_absolute(&whole) {
        return None;
    }
    // `..` leaves neither a drive nor a share.
    let fixed = if has_drive(&whole) { 1 } else { 2 * usize::from(is_windows(&whole)) };
    let mut parts = Vec::new();
    for component in components(&whole) {
        match component {
            "." => {}
            ".." => parts.truncate(parts.len().saturating_sub(1).max(fixed)),
            name => parts.push(name),
        }
    }
    Some(match fixed {
        0 => format!("/{}", parts.join("/")),
        1 => format!("{}\\{}", parts[0], parts[1..].join("\\")),
        _ => format!(r"\\{}", parts.join("\\")),
    })
}

/// The home folder that a path is in, going by where systems usually keep them.
pub fn home_around(path: &str) -> Option<String> {
    let parts: Vec<_> = components(path).take(3).collect();
    match parts[..] {
        [drive, users, name] if has_drive(path) && users.eq_ignore_ascii_case("users") => {
            Some(format!("{drive}\\{users}\\{name}"))
        }
        [homes @ ("home" | "Users"), name, ..] if path.starts_with('/') => Some(format!("/{homes}/{name}")),
        ["root", ..] if path.starts_with('/') => Some("/root".into()),
        _ => None,
    }
}

/// Whether `path` is `base` or, if `recursive`, lies under it.
pub(super) fn covers(base: &str, recursive: bool, path: &str) -> bool {
    let is_windows_base = is_windows(base);
    let same = |a: &str, b: &str| a == b || is_windows_base && a.eq_ignore_ascii_case(b);
    let mut rest = components(path);
    is_canonical(base)
        && is_canonical(path)
        && is_windows_base == is_windows(path)
        && components(base).all(|component| rest.next().is_some_and(|it| same(it, component)))
        && (recursive || rest.next().is_none())
}

/// An absolute path, or a glob that stands for several.
#[derive(Debug, Clone)]
pub(super) struct Paths {
    names: Vec<Name>,
    is_windows: bool,
}

impl Paths {
    pub(super) fn new(path: &str, read_name: fn(&str) -> Name) -> Self {
        let is_windows = is_windows(path);
        let name = |name| read_name(&if is_windows { windows_name(name) } else { Cow::Borrowed(name) });
        Self { names: components(path).map(name).collect(), is_windows }
    }

    /// Whether one of `other` may be one of these or, if `recursive`, lie under one.
    pub(super) fn meets(&self, recursive: bool, other: &Self) -> bool {
        if self.is_windows != other.is_windows && !matches!(self.names.first(), Some(Name::AnyDepth)) {
            return false;
        }
        // `reached[n]` says whether our first `n` names can spell what has been read of the other path.
        let mut reached = vec![false; self.names.len() + 1];
        reached[0] = true;
        self.skip_folders(&mut reached, false);
        for name in &other.names {
            if recursive && reached[self.names.len()] {
                return true;
            }
            let mut next = vec![false; reached.len()];
            for (index, own) in self.names.iter().enumerate().filter(|(index, _)| reached[*index]) {
                match own {
                    Name::AnyDepth => next[index] = true,
                    _ => next[index + 1] |= own.meets(name),
                }
            }
            let is_any_depth = matches!(name, Name::AnyDepth);
            if !is_any_depth {
                reached = next;
            }
            self.skip_folders(&mut reached, is_any_depth);
        }
        reached[self.names.len()]
    }

    /// A `**` of ours can stand for no name at all, and one in the other path for any number of ours.
    fn skip_folders(&self, reached: &mut [bool], skips_any: bool) {
        for (index, name) in self.names.iter().enumerate() {
            reached[index + 1] |= reached[index] && (skips_any || matches!(name, Name::AnyDepth));
        }
    }

    /// The folder that all of these are in, or the path itself if it is only one.
    pub(super) fn fixed_part(&self) -> Self {
        let names = self.names.iter().take_while(|name| matches!(name, Name::Literal(_)));
        Self { names: names.cloned().collect(), is_windows: self.is_windows }
    }
}

/// Windows opens `.ENV`, `.env.` and `.env::$DATA` as `.env`.
fn windows_name(name: &str) -> Cow<'_, str> {
    name.split("::").next().unwrap_or(name).trim_end_matches(['.', ' ']).to_lowercase().into()
}
