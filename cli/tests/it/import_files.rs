//! Files as they are really found, and files that grow.

use serde_json::{Value, json};
use sessionlog::{SessionId, Store};
use sessionlog_audit::Error;
use sessionlog_audit::import::{Importer, Input};

use crate::support::*;

const SAMPLES: [(&str, Counts); 3] =
    [(CLAUDE_CODE, CLAUDE_CODE_COUNTS), (CODEX, CODEX_COUNTS), (ATIF, ATIF_COUNTS)];

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

/// Imports without a process or a disk. Returns the sessions' ids.
fn import(store: &Store, bytes: &[u8]) -> Vec<SessionId> {
    match Importer::new(store.clone()).import(vec![Input::bytes("input", bytes.into())], &mut ()) {
        Err(error) if matches!(error.root(), Error::UnknownFormat(_)) => Vec::new(),
        report => report.unwrap().sessions.into_iter().map(|it| it.session_id).collect(),
    }
}

/// What a session says, apart from how far its file had been read at each point.
fn story(store: &Store, id: &SessionId) -> Vec<Value> {
    let events = store.reader(id).unwrap().replay(sessionlog::Filter::new()).unwrap().map(Result::unwrap);
    let events = events.map(|event| serde_json::from_str::<Value>(&event.to_json(id).unwrap()).unwrap());
    let is_story = |event: &Value| {
        !["import_progressed", "session_configured"].iter().any(|kind| event["type"] == *kind)
    };
    let essence = |mut event: Value| {
        event["payload"].as_object_mut().unwrap().remove("cut_after");
        json!([event["type"], event["turn_id"], event["payload"]])
    };
    events.filter(is_story).map(essence).collect()
}

fn story_of(bytes: &[u8]) -> Vec<Value> {
    let store = Store::in_memory();
    story(&store, &import(&store, bytes)[0])
}

#[test]
fn each_format_is_counted_by_its_rules_and_importing_again_adds_nothing() {
    for (content, expected) in SAMPLES {
        let scratch = Scratch::importing(content);
        assert_eq!(scratch.total(), expected);
        let before = scratch.stored_files();
        assert!(scratch.import(content).lines().iter().all(|session| session["appended"] == 0));
        assert_eq!(scratch.stored_files(), before);
    }
}

#[test]
fn encodings_and_layouts_give_the_clean_files_result() {
    for (clean, _) in SAMPLES {
        let mut variants = vec![
            clean.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{}", clean.trim_end()).into_bytes(),
            utf16(clean, u16::to_le_bytes),
            utf16(&clean.replace('\n', "\r\n"), u16::to_be_bytes),
            format!("\n{clean}\0\0\0\0").into_bytes(),
        ];
        if clean != ATIF {
            variants.extend(
                ["\n\n \n", "", "\n\0\0\0", "\r"].map(|between| clean.replace('\n', between).into_bytes()),
            );
            variants.push(format!("{clean}{{\"type\":\"user\",\"mess").into_bytes());
        }
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(story_of(variant), story_of(clean.as_bytes()), "variant {index}");
        }
    }
}

#[test]
fn a_file_cut_anywhere_and_then_grown_gives_the_same_session() {
    let glued = CLAUDE_CODE.replace("}\n{\"type\":\"user\"", "}{\"type\":\"user\"");
    for whole in [glued.clone().into_bytes(), CODEX.into(), utf16(&glued, u16::to_le_bytes)] {
        let expected = story_of(&whole);
        let line_ends = (1..whole.len()).filter(|&at| whole[at] == b'\n').flat_map(|at| [at - 1, at, at + 1]);
        for cut in line_ends.chain((0..whole.len()).step_by(211)) {
            let store = Store::in_memory();
            let first = import(&store, &whole[..cut]);
            let ids = import(&store, &whole);
            assert!(first.is_empty() || first == ids, "cut at {cut}");
            assert_eq!(story(&store, &ids[0]), expected, "cut at {cut}");
        }
    }
}

#[test]
fn a_file_imported_before_it_named_its_session_stays_one_session() {
    let start = jsonl([json!({"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"})]);
    let scratch = Scratch::importing(&start);
    for _ in 0..2 {
        scratch.import(format!("{start}{CLAUDE_CODE}"));
        assert_eq!((scratch.session_ids(), scratch.total()), (json!(["input"]), CLAUDE_CODE_COUNTS));
    }
    assert_eq!(scratch.json(&["state", "input"])["workspace_root"], "/work/shop");
}

#[test]
fn an_import_that_is_killed_is_finished_by_the_next() {
    const COPIES: u64 = 150;
    let renamed = |copy| {
        ["u", "m", "c"].iter().fold(CLAUDE_CODE.to_owned(), |text, id| {
            (1..=25)
                .fold(text, |text, n| text.replace(&format!("\"{id}{n}\""), &format!("\"{id}{n}-{copy}\"")))
        })
    };
    let scratch = Scratch::new();
    scratch.write("input.jsonl", (0..COPIES).map(renamed).collect::<String>());
    let mut import = scratch.spawn(&["import", "input.jsonl"]);
    while scratch.total()[0] == 0 && import.try_wait().unwrap().is_none() {}
    import.kill().unwrap();
    import.wait().unwrap();

    scratch.text(&["import", "input.jsonl"]);
    assert_eq!(
        (scratch.session_ids(), scratch.total()),
        (json!(["shop"]), CLAUDE_CODE_COUNTS.map(|count| count * COPIES))
    );
    assert_eq!(scratch.payloads("shop", "user_message").len() as u64, 2 * COPIES);
}

#[test]
fn a_trajectory_that_gains_steps_grows_its_session() {
    let whole: Value = serde_json::from_str(ATIF).unwrap();
    let mut start = whole.clone();
    start["steps"].as_array_mut().unwrap().pop();
    let scratch = Scratch::importing(start.to_string());
    scratch.import(whole.to_string());
    assert_eq!((scratch.total(), scratch.session_ids()), (ATIF_COUNTS, json!(["tidy", "tidy-helper"])));
}

#[test]
fn a_rewritten_file_becomes_a_new_session_and_the_old_one_stays() {
    let scratch = Scratch::importing(CODEX);
    let before = scratch.lines(&["log", "0199-a"]);
    let rewritten = CODEX.replace("RSS", "Atom");
    assert_eq!(scratch.import(&rewritten).lines()[0]["session_id"], "0199-a-2");
    assert_eq!(scratch.import(&rewritten).lines()[0]["appended"], 0);
    assert_eq!((scratch.lines(&["log", "0199-a"]), scratch.total()), (before, CODEX_COUNTS));
}

#[test]
fn an_older_copy_of_a_grown_file_adds_nothing() {
    let older: String = CODEX.split_inclusive('\n').take(9).collect();
    let scratch = Scratch::importing(&older);
    scratch.import(CODEX);
    assert_eq!(scratch.import(&older).lines()[0]["appended"], 0);
}

#[test]
fn an_unreadable_line_is_a_warning_with_its_number() {
    let scratch = Scratch::new();
    let ran = scratch.import(CODEX.replacen('\n', "\n{\"type\": oops\n", 1));
    assert_contains(&ran.stderr, &["warning", "input.jsonl: line 2"]);
    assert_eq!((&ran.lines()[0]["unreadable"], scratch.total()), (&json!(1), CODEX_COUNTS));
}

#[test]
fn a_count_that_is_no_whole_number_is_not_misread_in_silence() {
    for (clean, odd) in [(CLAUDE_CODE, ":40"), (CODEX, ":30"), (ATIF, ": 25")] {
        let ran =
            Scratch::new().import(clean.replace(&format!("_tokens\"{odd}"), &format!("_tokens\"{odd}.5")));
        assert_contains(&ran.stderr, &["in 1 record, a token count"]);
    }
}

#[test]
fn a_twelve_megabyte_line_and_half_an_emoji_are_kept() {
    let long = "x".repeat(12 << 20);
    let scratch = Scratch::importing(CLAUDE_CODE.replace("Edited", &format!("{long}\\ud83d")));
    assert_eq!(scratch.payloads("shop", "tool_exec_end")[3]["output"], format!("{long}\u{fffd}"));
}

#[test]
fn a_record_over_the_batch_limit_goes_into_a_blob() {
    let store = Store::in_memory();
    let long = "x".repeat(65 << 20);
    let id = &import(&store, CLAUDE_CODE.replace("Edited", &long).as_bytes())[0];
    let events = story(&store, id);
    assert_eq!(events.iter().filter(|event| event[0] == "tool_exec_end").count(), 5);
    let saved = events.iter().find(|event| event[0] == "artifact_saved").unwrap();
    assert!(store.reader(id).unwrap().blob(saved[2]["ref"].as_str().unwrap()).unwrap().len() > long.len());
}

#[test]
fn a_file_that_is_no_transcript_is_named_and_the_others_go_on() {
    let scratch = Scratch::new();
    let files =
        [("notes.txt", "hello"), ("empty.jsonl", ""), ("cut.json", &ATIF[..200]), ("good.jsonl", CODEX)];
    files.iter().for_each(|(name, content)| scratch.write(name, content));
    let ran =
        scratch.run(&["import", "notes.txt", "empty.jsonl", "cut.json", "missing", "good.jsonl"]).expect(1);
    assert_contains(
        &ran.stderr,
        &["notes.txt: not a Claude Code", "empty.jsonl: not a", "cut.json: an ATIF", "missing:"],
    );
    assert_eq!(scratch.total(), CODEX_COUNTS);
}
