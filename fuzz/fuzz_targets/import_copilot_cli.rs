//! Any bytes after a line that makes the file Copilot CLI's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = br#"{"type":"session.start","id":"e","data":{}}"#;
    sessionlog_fuzz::import([first, &b"\n"[..], bytes].concat());
});
