//! Answering, writing to and stopping a session from another process.

use serde_json::json;

use crate::drive::Drive;
use crate::support::*;

/// A running agent that waits for a person. Gives its call and the request's id.
fn waiting(scratch: &Scratch) -> (Drive, serde_json::Value, String) {
    let mut drive = Drive::start(scratch, "s");
    drive.ok("send", json!({"message": {"content": "Go"}}));
    let call = drive.call("sh", json!({}));
    drive.ok("authorize", json!({"call": call, "needs": [{"command": {"command": "make \u{1b}[2J"}}]}));
    let id = drive.step()["ask"]["id"].as_str().unwrap().to_owned();
    (drive, call, id)
}

#[test]
fn the_inbox_lists_a_request_until_it_is_answered_and_the_second_answer_is_told() {
    let scratch = Scratch::new();
    let (mut drive, _, id) = waiting(&scratch);
    let row = scratch.json(&["inbox"]);
    assert_eq!(
        (&row["session_id"], &row["id"], &row["kind"]),
        (&json!("s"), &json!(id), &json!("permission"))
    );
    assert!(!scratch.text(&["inbox"]).contains('\u{1b}'));

    assert_eq!(scratch.json(&["deny", "s", &id, "--reason", "Too slow", "--by", "ada"])["waits"], true);
    assert_contains(&scratch.run(&["approve", "s", &id]).expect(1).stderr, &["was answered"]);
    assert_eq!(scratch.text(&["inbox"]), "Nothing waits for a person.\n");
    assert_contains(&drive.step().to_string(), &["Too slow"]);
    assert_contains(&scratch.text(&["why", "s", "c"]), &["ada"]);
}

#[test]
fn an_agent_that_was_killed_finds_its_approval() {
    let scratch = Scratch::new();
    let (mut drive, _, id) = waiting(&scratch);
    drive.process.kill().unwrap();
    drop(drive);
    assert_eq!(scratch.json(&["approve", "s", &id])["waits"], false);
    scratch.text(&["send", "s", "--and then stop"]);
    assert_eq!(Drive::start(&scratch, "s").step()["call"]["tool_name"], "sh");
    scratch.run(&["send", "absent", "Hello"]).expect(1);
}

#[test]
fn a_cancel_that_has_returned_is_followed_by_no_start() {
    let scratch = Scratch::new();
    let mut drive = Drive::start(&scratch, "s");
    drive.ok("send", json!({"message": {"content": "Go"}}));
    let call = drive.call("sh", json!({}));
    let needs = json!([{"path": {"path": scratch.path("a").to_str().unwrap(), "access": "read"}}]);
    let permit = drive.ok("authorize", json!({"call": call, "needs": needs}))["allow"].take();
    assert_eq!(scratch.json(&["cancel", "s"])["has_effect"], true);
    assert_eq!(drive.attempt("start", json!({"permit": permit}))["error"]["kind"], "stale");
    assert_eq!(scratch.text(&["cancel", "s"]), "Nothing needed to change.\n");
}
