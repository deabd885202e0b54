//! Comparing paths, by whole components and as they are written.

use crate::schema::choices;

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

/// A backslash separates only after a drive letter. Elsewhere it is part of a name.
fn components(path: &str) -> impl Iterator<Item = &str> {
    let windows = has_drive(path);
    path.split(move |c| c == '/' || windows && c == '\\').filter(|component| !component.is_empty())
}

/// Whether a path is absolute, without `.`, `..` or NUL. No other path is ever allowed by a root or a grant.
pub(crate) fn is_canonical(path: &str) -> bool {
    (path.starts_with('/') || has_drive(path))
        && !path.contains('\0')
        && components(path).all(|component| component != "." && component != "..")
}

/// Whether `path` is `base` or, if `recursive`, lies under it.
pub(super) fn covers(base: &str, recursive: bool, path: &str) -> bool {
    let mut rest = components(path);
    is_canonical(base)
        && is_canonical(path)
        && has_drive(base) == has_drive(path)
        && components(base).all(|component| rest.next() == Some(component))
        && (recursive || rest.next().is_none())
}

/// Where a path would lead if it had no symlinks, so that `..` does not hide it from a deny rule.
pub(super) fn lexical(path: &str, root: &str) -> String {
    let start = if path.starts_with('/') || has_drive(path) { "" } else { root };
    let mut parts = Vec::new();
    for component in components(start).chain(components(path)) {
        match component {
            "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    let joined = parts.join("/");
    if has_drive(&joined) { joined } else { format!("/{joined}") }
}
