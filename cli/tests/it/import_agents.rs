//! pi, Gemini CLI, Copilot CLI and OpenCode. Each fixture tells the same story: a test fails, and is fixed.

use serde_json::{Value, json};

use crate::support::{Counts, Scratch, assert_contains, column, jsonl};

const PI: &str = include_str!("../fixtures/pi.jsonl");
const GEMINI: &str = include_str!("../fixtures/gemini-cli.jsonl");
const COPILOT: &str = include_str!("../fixtures/copilot-cli.jsonl");
const OPENCODE: &str = include_str!("../fixtures/opencode.json");
const AGENTS: [(&str, &str, Counts); 4] = [
    (PI, "pi-1", [1, 40, 28, 400, 20]),
    (GEMINI, "gemini-1", [1, 40, 28, 400, 0]),
    (COPILOT, "copilot-1", [1, 40, 28, 400, 20]),
    (OPENCODE, "ses_1", [1, 30, 21, 300, 15]),
];

fn records(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

fn context(scratch: &Scratch, id: &str) -> String {
    scratch.text(&["context", id, "--format", "openai-chat"])
}

#[test]
fn each_agent_s_calls_tokens_and_history_are_read() {
    for (text, id, counts) in AGENTS {
        let scratch = Scratch::new();
        assert_eq!(scratch.import(text).stderr, "", "{id}");
        assert_eq!(scratch.total(), counts, "{id}");
        let call = scratch.json(&["why", id, "c1"]);
        assert_eq!((&call["outcome"], &call["exit_code"]), (&json!("failed"), &json!(101)), "{id}");
        assert_eq!(call["needs"][0]["command"]["command"], "cargo test");
        assert_eq!(call["approval"], if id == "copilot-1" { "allow" } else { "not recorded" });
        let context = context(&scratch, id);
        assert_contains(&context, &["Run the tests", "1 failed", "One fails.", "Fix it", "Fixed."]);
        assert!(!context.contains("Delete it") && !context.contains("helper"), "{context}");
        assert!(scratch.lines(&["ls"]).iter().all(|row| row["workspace_root"] == "/work/shop"));
    }
}

#[test]
fn a_file_gives_the_same_session_however_it_was_saved() {
    for (text, id, counts) in AGENTS {
        let clean = context(&Scratch::importing(text), id);
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let indented: String = records(text).iter().map(|record| format!("{record:#}\n")).collect();
        let forms: [Vec<u8>; 5] = [
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
            utf16,
            format!("{:#}", Value::from(records(text))).into(),
            indented.into(),
            text.replace(":100,", ":100.0,").replace(":7,", ":\"7\",").into(),
        ];
        for form in forms {
            let scratch = Scratch::new();
            assert_eq!(scratch.import(form).stderr, "", "{id}");
            assert_eq!((scratch.total(), context(&scratch, id)), (counts, clean.clone()), "{id}");
        }
    }
}

#[test]
fn a_file_that_grows_line_by_line_ends_as_the_whole_one() {
    for (text, id, counts) in &AGENTS[..3] {
        let (scratch, whole) = (Scratch::new(), Scratch::importing(text));
        for (end, _) in text.match_indices('\n') {
            scratch.import(&text[..end]);
        }
        assert_eq!((scratch.total(), scratch.session_ids()), (*counts, whole.session_ids()));
        assert_eq!(context(&scratch, id), context(&whole, id));
        assert!(scratch.import(text).lines().iter().all(|session| session["appended"] == 0));
    }
}

#[test]
fn a_later_export_goes_into_the_same_session() {
    let mut running = records(OPENCODE).remove(0);
    running["messages"].as_array_mut().unwrap().truncate(2);
    running["messages"][1]["parts"].as_array_mut().unwrap().pop();
    running["messages"][1]["parts"][0]["state"]["status"] = json!("running");
    let scratch = Scratch::importing(format!("Exporting session: ses_1\n{running:#}"));
    assert_eq!(scratch.json(&["why", "ses_1", "c1"])["outcome"], "unknown");
    scratch.import(OPENCODE);
    assert_eq!((scratch.total(), scratch.session_ids()), (AGENTS[3].2, json!(["ses_1"])));
    assert_eq!(context(&scratch, "ses_1"), context(&Scratch::importing(OPENCODE), "ses_1"));

    // An undo takes the last turn out of the export.
    scratch.import(
        OPENCODE
            .replace("msg_4", "msg_6")
            .replace("Fix it", "Leave it")
            .replace("msg_5", "msg_7")
            .replace("prt_5", "prt_7"),
    );
    let context = context(&scratch, "ses_1");
    assert!(context.contains("Leave it") && !context.contains("Fix it"), "{context}");
}

#[test]
fn a_converted_or_migrated_file_adds_nothing() {
    let lines = records(GEMINI);
    let mut document = lines[0].clone();
    document["messages"] = json!([lines[2], lines[4], lines[6]]);
    let scratch = Scratch::importing(format!("{document:#}"));
    scratch.import(GEMINI);
    assert_eq!((scratch.total(), scratch.session_ids()), (AGENTS[1].2, json!(["gemini-1"])));

    let without_ids = records(PI).into_iter().map(|mut entry| {
        if entry["type"] != "session" {
            entry.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "parentId");
        }
        entry
    });
    let scratch = Scratch::importing(jsonl(without_ids));
    assert_eq!(column(&scratch.import(PI).lines(), "appended"), json!([0]));
}

#[test]
fn copilot_s_totals_may_start_again_shrink_or_be_missing() {
    let with_last = |input: u64, output: u64| {
        let mut events = records(COPILOT);
        events[12]["data"]["modelMetrics"]["copilot-test"]["usage"] =
            json!({"inputTokens": input, "outputTokens": output});
        Scratch::importing(jsonl(events)).total()
    };
    assert_eq!(with_last(9, 7), [1, 39, 28, 300, 15]);
    assert_eq!(with_last(9, 20), [1, 9, 20, 0, 0]);
    assert_eq!(Scratch::importing(jsonl(records(COPILOT).drain(..8))).total(), [1, 0, 21, 0, 0]);
}

#[test]
fn the_usual_folders_are_searched_and_a_database_gets_advice() {
    let scratch = Scratch::new();
    scratch.write(".pi/agent/sessions/--work-shop--/2026_pi-1.jsonl", PI);
    scratch.write(".gemini/tmp/shop/chats/session-1.jsonl", GEMINI);
    scratch.write(".copilot/session-state/copilot-1/events.jsonl", COPILOT);
    scratch.write(".local/share/opencode/opencode.db", "SQLite format 3\0");
    let ran = scratch.run(&["import", "--json"]).expect(0);
    assert_contains(&ran.stdout, &["pi-1", "gemini-1", "copilot-1"]);
    assert_contains(&ran.stderr, &["opencode export ID"]);
}

#[test]
fn a_rewritten_file_with_no_message_yet_is_imported_once() {
    let (scratch, header) = (Scratch::new(), r#"{"sessionId":"s","projectHash":"h"}"#);
    let count = |text: String| {
        scratch.import(text);
        scratch.lines(&["log", "s"]).len()
    };
    assert_eq!(count(format!("{header}\n")), count(format!("{header}\n")));
    count(format!("{header}\n{}\n", json!({"id": "m", "type": "user", "content": "Hello"})));
    assert_eq!(scratch.lines(&["log", "s", "--type", "user_message"]).len(), 1);
}
