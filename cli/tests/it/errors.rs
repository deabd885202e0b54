//! What a script sees when a command fails.

use serde_json::Value;

use crate::support::{Scratch, assert_contains};

#[test]
fn with_json_an_error_is_json_with_a_kind() {
    let scratch = Scratch::gated();
    scratch.write("notes.txt", "hello");
    scratch.write("policy.toml", "allow = 1");
    let cases: [(&[&str], i32, &str); 7] = [
        (&["state", "nobody"], 1, "not_found"),
        (&["why", "s", "no-such-call"], 1, "not_found"),
        (&["import", "notes.txt"], 1, "unknown_format"),
        (&["audit", "--policy", "policy.toml"], 1, "invalid_policy"),
        (&["search", "--regex", "("], 2, "invalid_pattern"),
        (&["state", "--no-such-flag"], 2, "usage"),
        (&["export", "s", "--format", "html", "-o", "no/such/folder"], 5, "io"),
    ];
    for (args, status, kind) in cases {
        let ran = scratch.run(&[args, &["--json"]].concat()).expect(status);
        let error: Value = serde_json::from_str(&ran.stderr).unwrap();
        assert_eq!((&error["kind"], &*ran.stdout), (&kind.into(), ""), "{args:?}");
        assert!(error["message"].is_string());
        assert_contains(&scratch.run(args).expect(status).stderr, &["error: "]);
    }
}
