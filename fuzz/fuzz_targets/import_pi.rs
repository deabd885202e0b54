//! Any bytes after a line that makes the file pi's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = br#"{"type":"session","id":"s","timestamp":"","cwd":"/w"}"#;
    sessionlog_fuzz::import([first, &b"\n"[..], bytes].concat());
});
