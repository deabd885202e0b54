//! Names that Windows does not take at face value. They are from Microsoft's "Naming Files, Paths, and Namespaces".

/// Whether Windows takes the name for a device (`nul`, `com1.txt`), or drops its last character (`a.`).
pub(crate) fn is_reserved_on_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).as_bytes();
    let is_one_of = |word: &[u8], devices: &[&[u8]]| devices.iter().any(|it| word.eq_ignore_ascii_case(it));
    let is_device = match stem {
        [port @ .., b'0'..=b'9'] => is_one_of(port, &[b"com", b"lpt"]),
        _ => is_one_of(stem, &[b"con", b"prn", b"aux", b"nul"]),
    };
    is_device || name.ends_with(['.', ' '])
}

/// Whether the name looks like the short alias that Windows gives a long name. `Review~1` does: where there is a
/// folder `review-the-plan`, that name opens it.
pub(crate) fn looks_like_short_alias(name: &str) -> bool {
    name.len() <= 8
        && !name.contains('.')
        && name.rsplit_once('~').is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}
