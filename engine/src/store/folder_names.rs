//! The names that a session's folder can have.
//!
//! Most ids have one name, the *plain* one. Where Windows cannot use that, there is also the *wrapped* name: the plain
//! one between two underscores. Every system reads both, so a store can move between them.

use crate::SessionId;
use crate::fs::{Dir, Rules, is_reserved_on_windows, looks_like_short_alias};

/// The id itself, unless it has capitals. Then `~` and a bit for each follow, so that ids which differ only in
/// case get different folders on a disk that ignores case.
pub(super) fn plain_name(id: &SessionId) -> String {
    let capitals =
        id.as_str().bytes().rev().fold(0u128, |bits, byte| bits << 1 | u128::from(byte.is_ascii_uppercase()));
    if capitals == 0 { id.as_str().to_owned() } else { format!("{id}~{capitals:x}") }
}

fn has_wrapped_form(plain: &str) -> bool {
    is_reserved_on_windows(plain) || looks_like_short_alias(plain)
}

fn wrapped(plain: &str) -> String {
    format!("_{plain}_")
}

/// The name under which something new goes into `parent`.
pub(super) fn new_name(parent: &Dir, plain: String) -> String {
    // A reserved name is avoided on every system, or the store could not be copied to Windows. Ids as common as `Main`
    // look like an alias, so on Unix those keep the name under which older releases find them.
    let must_wrap =
        is_reserved_on_windows(&plain) || parent.rules() == Rules::Windows && looks_like_short_alias(&plain);
    if must_wrap { wrapped(&plain) } else { plain }
}

/// The name that a session has in `sessions`, or that it would get. Only an id with two names costs any I/O.
pub(super) fn name_in(sessions: &Dir, id: &SessionId) -> String {
    let plain = plain_name(id);
    if !has_wrapped_form(&plain) {
        return plain;
    }
    let has_plain = match sessions.rules() {
        Rules::Unix => sessions.child(&plain).exists(),
        Rules::Windows if is_reserved_on_windows(&plain) => Ok(false),
        // Asking for the name itself could find the folder whose alias it is. A listing has only real names.
        Rules::Windows => sessions.list_folders().map(|names| names.contains(&plain)),
    };
    let wrapped = wrapped(&plain);
    match (has_plain, sessions.child(&wrapped).exists()) {
        (Ok(true), _) => plain,
        (_, Ok(true)) => wrapped,
        (Ok(false), Ok(false)) => new_name(sessions, plain),
        // Pick the name that could not be looked at, so that the caller's next call meets the error and reports it.
        (Err(_), _) if sessions.rules() == Rules::Unix => plain,
        _ => wrapped,
    }
}

/// The session that this is one of the names of.
pub(super) fn session_named(name: &str) -> Option<SessionId> {
    let plain = match name.strip_prefix('_') {
        Some(rest) => rest.strip_suffix('_').filter(|plain| has_wrapped_form(plain))?,
        None => name,
    };
    let id = SessionId::new(plain.split('~').next()?).ok()?;
    (plain_name(&id) == plain).then_some(id)
}

/// The session that opens as this folder in `sessions`. There is none if its other name comes first, or if this system
/// cannot open the folder.
pub(super) fn session_in(sessions: &Dir, name: &str) -> Option<SessionId> {
    let id = session_named(name)?;
    let is_only_name = !name.starts_with('_') && !has_wrapped_form(name);
    (is_only_name || name_in(sessions, &id) == name).then_some(id)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::fs::MemoryFs;

    #[test]
    fn ids_that_differ_in_case_get_folders_that_differ_in_more() {
        let ids = ["fix-ci", "Fix-ci", "fix-CI", &"Z".repeat(128)].map(|id| SessionId::new(id).unwrap());
        let names = ids.each_ref().map(plain_name);
        assert_eq!(names[..3], ["fix-ci", "Fix-ci~1", "fix-CI~30"]);
        assert_eq!(names.map(|name| session_named(&name).unwrap()), ids);
        assert_eq!(session_named("Fix-ci"), None);
    }

    #[test]
    fn only_names_that_windows_reserves_are_wrapped_on_unix() {
        let sessions = Dir::new(Arc::new(MemoryFs::default()), "/".into());
        let ids =
            ["nul", "a.", "com1.x", "Aux.x", "null", "com10", "Nul"].map(|id| SessionId::new(id).unwrap());
        let names = ids.each_ref().map(|id| name_in(&sessions, id));
        assert_eq!(names, ["_nul_", "_a._", "_com1.x_", "_Aux.x~1_", "null", "com10", "Nul~1"]);
        assert_eq!(names.map(|name| session_named(&name).unwrap()), ids);
        assert_eq!(["_null_", "_nul", "_"].map(session_named), [None, None, None]);
    }
}
