//! Any bytes after a line that makes the file Gemini CLI's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = br#"{"sessionId":"s","projectHash":"h"}"#;
    sessionlog_fuzz::import([first, &b"\n"[..], bytes].concat());
});
