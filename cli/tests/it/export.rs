use serde_json::{Value, json};

use crate::support::{ATIF, CLAUDE_CODE, CODEX, Scratch, assert_contains, claude, column, counts};

pub fn report_data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"<script id="data" type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

#[test]
fn the_report_holds_states_decisions_and_the_digest() {
    let scratch = Scratch::gated();
    let page = scratch.text(&["export", "s", "--format", "html"]);
    assert!(!page.contains("<img src=x") && !page.contains("_hash}}"));
    let data = report_data(&page);
    assert_eq!(data["session"]["digest"], scratch.json(&["verify", "s"])["digest"]);
    assert_eq!(data["events"].as_array().unwrap().len(), 18);

    let changes = |id: &str| -> Value {
        let of_item = data["changes"].as_array().unwrap().iter().filter(|change| change["id"] == id);
        of_item.map(|change| json!([change["sequence"], change["item"]["status"]])).collect()
    };
    assert_eq!(changes("build"), json!([[2, "pending"], [15, "completed"]]));
    assert_eq!(changes("q1"), json!([[10, "permission"], [11, null]]));
    let calls = data["calls"].as_array().unwrap();
    assert_eq!(column(calls, "approval"), json!(["allow", "allow", "deny", "not recorded", "ask"]));
    assert_eq!(calls[0]["decisions"][0]["actor"], "user ops");
    assert_eq!(data["session"]["totals"], scratch.json(&["audit", "s"])["totals"]);
}

#[test]
fn a_report_links_only_to_what_is_exported() {
    let scratch = Scratch::importing(ATIF);
    scratch.text(&["fork", "tidy", "--as", "again"]);
    let session = |id: &str| {
        scratch.text(&["export", id, "--format", "html", "-o", &format!("{id}.html")]);
        report_data(&std::fs::read_to_string(scratch.path(format!("{id}.html"))).unwrap())["session"].clone()
    };
    let relatives = |id| {
        ["id", "relation", "exported"].map(|key| column(session(id)["relatives"].as_array().unwrap(), key))
    };
    assert_eq!(relatives("tidy-helper"), [json!(["tidy"]), json!(["parent"]), json!([false])]);
    assert_eq!(
        relatives("tidy"),
        [json!(["tidy-helper", "again"]), json!(["sub_agent", "fork"]), json!([true, false])]
    );
    let fork = session("again");
    assert_eq!(fork["started"], fork["ended"]);
}

#[test]
fn a_site_has_the_sessions_that_ls_lists() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    scratch.import(CODEX);
    assert_eq!(
        scratch.json(&["export", "--all", "--format", "html", "-o", "site", "--project", "shop"])["reports"],
        1
    );
    let index = report_data(&std::fs::read_to_string(scratch.path("site/index.html")).unwrap());
    assert_eq!(column(index["sessions"].as_array().unwrap(), "session_id"), json!(["shop"]));
    assert_eq!(index["risky"][0]["subject"], "git push --force");
    assert!(
        scratch.path("site/sessions/shop.html").exists()
            && !scratch.path("site/sessions/0199-a.html").exists()
    );
    scratch.run(&["export", "--all", "--format", "atif", "-o", "site"]).expect(2);
}

#[test]
fn markdown_fences_stored_text() {
    let markdown = Scratch::gated().text(&["export", "s", "--format", "markdown"]);
    assert_contains(
        &markdown,
        &["````text\nGo </script><img src=x> ␛[2J\\u{202e} ```\n````", "- completed · Build it"],
    );
}

#[test]
fn redaction_masks_the_copy_and_not_the_store() {
    let scratch = Scratch::gated();
    scratch.append("s", r#"{"type":"task_created","payload":{"title":"Restart host-4711"}}"#).expect(0);
    for format in ["html", "markdown", "atif"] {
        let export = |args: &[&str]| scratch.text(&[&["export", "s", "--format", format], args].concat());
        let masked = export(&["--redact", "--redact-pattern", "host-[0-9]+"]);
        assert!(
            !masked.contains("hunter22") && !masked.contains("4711 ") && !masked.contains("host-4711"),
            "{format}"
        );
        assert_contains(&masked, &["DB_PASSWORD=[REDACTED] on [REDACTED]"]);
        assert_contains(&export(&[]), &["hunter22"]);
    }
}

#[test]
fn redaction_covers_a_secret_that_a_title_cut_in_two() {
    let prompt =
        "Fix the failing migration on staging, the database is at postgres://app:hunter2@db.example.com";
    let scratch = Scratch::importing(claude("user", "u", "", json!({"content": prompt})).to_string());
    assert_contains(&scratch.text(&["ls", "--json"]), &["hunter2…"]);
    let ids = scratch.session_ids();
    for format in ["html", "markdown", "atif"] {
        let masked = scratch.text(&["export", ids[0].as_str().unwrap(), "--format", format, "--redact"]);
        assert!(masked.contains("Fix the failing") && !masked.contains("hunter2"), "{format}");
    }
}

/// Exports a session as ATIF, and checks that it imports back with the same counts.
pub fn assert_round_trip(scratch: &Scratch, session: &str) {
    let back = Scratch::importing(scratch.text(&["export", session, "--format", "atif"]));
    let [before, after] =
        [scratch.json(&["stats", session]), back.json(&["stats"])].map(|it| it["sessions"][0].clone());
    for part in ["own", "inherited"] {
        assert_eq!(counts(&after[part]), counts(&before[part]), "{session} {part}");
    }
    assert_eq!(after["own"]["cost"], before["own"]["cost"], "{session}");
}

#[test]
fn atif_imports_back_with_the_same_counts() {
    let scratch = Scratch::gated();
    for content in [CLAUDE_CODE, CODEX, ATIF] {
        scratch.import(content);
    }
    scratch.text(&["fork", "shop", "--as", "fork"]);
    for session in ["s", "shop", "0199-a", "tidy", "fork"] {
        assert_round_trip(&scratch, session);
    }
}
