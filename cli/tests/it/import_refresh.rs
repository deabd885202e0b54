//! Sessions that an older importer read, and calls that outlive their session.

use serde_json::{Value, json};

use crate::support::{CLAUDE_CODE, CLAUDE_CODE_COUNTS, CODEX, Scratch, assert_contains, column};

/// A store whose sessions do not say which importer read them, as those of the first release do not.
fn outdated() -> Scratch {
    let scratch = Scratch::new();
    for (id, text) in [("shop", CLAUDE_CODE), ("0199-a", CODEX)] {
        scratch.write(id, text);
        scratch.text(&["import", id, "--store", "current"]);
        let mut events = scratch.lines(&["log", id, "--store", "current"]);
        events.retain(|event| event["type"] != "import_described");
        scratch.append(id, Value::from(events).to_string()).expect(0);
    }
    scratch
}

#[test]
fn a_refresh_supersedes_what_nobody_has_added_to() {
    let scratch = outdated();
    let (total, calls) = (scratch.total(), scratch.json(&["audit"])["totals"].clone());
    assert_contains(&scratch.run(&["import", "shop"]).stderr, &["import --refresh"]);
    scratch
        .append("0199-a", r#"{"type":"user_message","turn_id":"mine","payload":{"content":"Go on"}}"#)
        .expect(0);

    let ran = scratch.run(&["import", "--refresh", "--json"]).expect(0);
    assert_contains(&ran.stderr, &["0199-a was not refreshed: events were added"]);
    assert_eq!(column(&ran.lines(), "supersedes"), json!(["shop"]));
    assert_eq!(column(&scratch.lines(&["ls", "--archived"]), "session_id"), json!(["shop"]));
    assert_eq!((scratch.total(), scratch.session_ids()), (total, json!(["0199-a", "shop-2"])));
    assert_eq!(scratch.json(&["audit"])["totals"], calls);

    let again = scratch.run(&["import", "shop", "--refresh", "--json"]).expect(0);
    assert_eq!((column(&again.lines(), "appended"), &*again.stderr), (json!([0]), ""));
}

#[test]
fn two_imports_at_once_give_the_totals_of_one() {
    let scratch = Scratch::new();
    scratch.write("a.jsonl", CLAUDE_CODE);
    scratch.write("b.jsonl", CLAUDE_CODE.replace(r#""sessionId":"shop""#, r#""sessionId":"resumed""#));
    for mut child in ["a.jsonl", "b.jsonl"].map(|name| scratch.spawn(&["import", name])) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!((scratch.total(), scratch.session_ids()), (CLAUDE_CODE_COUNTS, json!(["resumed", "shop"])));
}

#[test]
fn calls_that_only_forks_hold_are_audited_once() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    let before = scratch.json(&["audit"])["totals"].clone();
    for command in
        [&["fork", "shop", "--as", "a"][..], &["fork", "shop", "--as", "b"], &["rm", "shop", "--apply"]]
    {
        scratch.text(command);
        assert_eq!(scratch.json(&["audit"])["totals"], before, "{command:?}");
    }
}

#[test]
fn a_session_whose_file_has_changed_is_named() {
    let scratch = outdated();
    scratch.write("shop", format!("\n{CLAUDE_CODE}"));
    let stderr = scratch.run(&["import", "--refresh"]).stderr;
    assert!(stderr.contains("shop was not refreshed: its file has changed"), "{stderr}");
}
