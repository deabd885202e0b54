use serde_json::json;

use crate::support::{CLAUDE_CODE, CODEX, Scratch, assert_contains, column};

#[test]
fn check_succeeds_only_for_allow() {
    let scratch = Scratch::gated();
    let cases: [(&[&str], &str); 7] = [
        (&["--command", "cargo test -q"], "allow"),
        (&["--command", "cargo test -q", "--at", "2"], "ask"),
        (&["--command", "cargo test && make"], "ask"),
        (&["--command", "sh -c 'rm x'"], "deny"),
        (&["--path", "/w/a", "--access", "write"], "allow"),
        (&["--path", "/w/../a", "--access", "read"], "ask"),
        (&["--host", "example.test"], "ask"),
    ];
    for (args, verdict) in cases {
        let ran =
            scratch.run(&[&["check", "s", "--json"], args].concat()).expect((verdict != "allow").into());
        assert_eq!(ran.lines()[0]["verdict"], verdict, "{args:?}");
    }
    scratch.run(&["check", "s", "--path", "/w/a"]).expect(2);
    scratch.run(&["check", "s", "--command", "ls", "--host", "a"]).expect(2);
}

#[test]
#[cfg(unix)]
fn check_follows_a_link_out_of_the_workspace() {
    let scratch = Scratch::new();
    scratch.write("w/inside", "");
    let root = scratch.path("w").canonicalize().unwrap();
    std::os::unix::fs::symlink("../outside", root.join("link")).unwrap();
    scratch
        .append("s", json!({"type": "session_configured", "payload": {"workspace_root": root}}).to_string())
        .expect(0);
    for (name, status) in [("inside", 0), ("link", 1)] {
        scratch
            .run(&["check", "s", "--access", "write", "--path", root.join(name).to_str().unwrap()])
            .expect(status);
    }
}

#[test]
fn why_names_the_rule_the_person_and_the_outcome() {
    let scratch = Scratch::gated();
    let why = |call| scratch.text(&["why", "s", call]);
    assert_contains(
        &why("c1"),
        &["cargo test -q", "allow (#8", "tests was added at #3", "by user ops", "succeeded (#9)"],
    );
    assert_contains(&why("c2"), &["ask (#10", "allow (#11", "q1 was approved once", "by user"]);
    assert_contains(&why("c3"), &["deny (#13", "no-rm", "denied (#14)"]);
    assert_contains(&why("c4"), &["Decision     not recorded", "unknown (no result is recorded)"]);
    scratch.run(&["why", "s", "c9"]).expect(1);
}

#[test]
fn audit_lists_only_calls_that_ran_without_approval() {
    let report = Scratch::gated().json(&["audit"]);
    assert_eq!(
        report["totals"],
        json!({"calls": 5, "approved": 2, "denied": 1, "not_started": 1, "ran_without_approval": 1})
    );
    assert_eq!(column(report["calls"].as_array().unwrap(), "call_id"), json!(["c4"]));
}

#[test]
fn an_import_has_no_approval_that_its_file_does_not_show() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    assert_contains(
        &scratch.text(&["audit", "shop"]),
        &["5 calls: 1 denied, 4 ran with no recorded approval", "not recorded"],
    );
}

#[test]
fn a_policy_is_tried_against_the_tools_of_each_agent() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    scratch.import(CODEX);
    scratch.write(
        "policy.toml",
        "[allow]\ncommands = ['cargo test']\n[deny]\ncommands = ['git push']\nwrite = ['feed.xml']",
    );
    let report = scratch.json(&["audit", "--policy", "policy.toml"]);
    let with = |verdict| {
        column(
            report["calls"].as_array().unwrap().iter().filter(|call| call["verdict"] == verdict),
            "subject",
        )
    };
    assert_eq!(with("allow"), json!(["cargo test cart", "/work/shop/src/cart.rs"]));
    assert_eq!(with("deny"), json!(["git push --force", "/work/blog/feed.xml"]));
    assert_eq!(
        report["suggested_rules"][0],
        json!({"key": "commands", "value": "ls", "prompts": 1, "arbitrary_code": false})
    );
}

#[test]
fn adding_the_suggested_rules_saves_the_promised_prompts() {
    let scratch = Scratch::gated();
    let audit = |policy: &str| {
        scratch.write("policy.toml", policy);
        let report = scratch.json(&["audit", "--policy", "policy.toml"]);
        let asked =
            report["calls"].as_array().unwrap().iter().filter(|call| call["verdict"] == "ask").count();
        (asked as u64, report["suggested_rules"].clone())
    };
    let (asked, rules) = audit("");
    assert_eq!(
        rules[0],
        json!({"key": "commands", "value": "cargo build", "prompts": 2, "arbitrary_code": false})
    );
    for rule in rules.as_array().unwrap() {
        let policy = format!("allow.{} = [{}]", rule["key"].as_str().unwrap(), rule["value"]);
        assert_eq!(audit(&policy).0, asked - rule["prompts"].as_u64().unwrap(), "{policy}");
    }
}

#[test]
fn a_faulty_policy_is_refused_with_its_cause() {
    let scratch = Scratch::gated();
    let cases = [
        ("[alow]", "alow"),
        ("mode = 'yolo'", "yolo"),
        ("allow.commands = ['git * main']", "glob"),
        ("deny.commands = ['Bash(rm:*)']", "Claude Code's form"),
        ("deny.read = ['*.{pem,key}']", "braces"),
        ("deny.commands = ['']", "no command"),
        ("deny.read = ['$HOME/.ssh']", "without variables"),
        ("allow.hosts = ['a.test/path']", "a.test/path"),
    ];
    for (policy, cause) in cases {
        scratch.write("policy.toml", policy);
        assert_contains(
            &scratch.run(&["audit", "--policy", "policy.toml"]).expect(1).stderr,
            &["policy.toml", cause],
        );
    }
}
