//! Any bytes after a line that makes the file OpenCode's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = br#"{"info":{"id":"ses_1"},"messages":[]}"#;
    sessionlog_fuzz::import([first, &b"\n"[..], bytes].concat());
});
