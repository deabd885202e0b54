use serde_json::json;

use crate::support::{
    CLAUDE_CODE, CLAUDE_CODE_COUNTS, CODEX, Scratch, assert_contains, column, counts, jsonl,
};

#[test]
fn state_shows_the_read_models_at_any_event() {
    let scratch = Scratch::gated();
    let state = scratch.json(&["state", "s"]);
    let list = |key: &str, field| column(state[key].as_array().unwrap(), field);
    assert_eq!((&state["last_sequence"], &state["permission_mode"]), (&json!(17), &json!("auto")));
    assert_eq!(
        (&state["goal"]["objective"], &state["goal"]["tokens_used"]),
        (&json!("Ship the parser"), &json!(0))
    );
    assert_eq!(
        (list("tasks", "status"), list("grants", "grant_id")),
        (json!(["completed"]), json!(["tests", "no-rm"]))
    );
    assert_eq!(
        (list("pending", "id"), list("open_calls", "phase")),
        (json!(["q2"]), json!(["outcome_unknown", "not_started"]))
    );

    assert_eq!(scratch.json(&["state", "s", "--at", "2"])["tasks"][0]["status"], "pending");
    assert_eq!(scratch.json(&["state", "s", "--at", "0"])["goal"], json!(null));
    assert_contains(&scratch.run(&["state", "s", "--at", "18"]).expect(1).stderr, &["17"]);
    assert_contains(
        &scratch.text(&["state", "s"]),
        &["Ship the parser", "Build it", "by user ops", "read /etc/hosts"],
    );
}

#[test]
fn log_filters_by_sequence_and_type() {
    let scratch = Scratch::gated();
    let sequences = |args: &[&str]| column(&scratch.lines(&[&["log", "s"], args].concat()), "sequence");
    assert_eq!(sequences(&["--after", "15"]), json!([16, 17]));
    assert_eq!(
        sequences(&["--after", "3", "--type", "grant_added", "--type", "task_completed"]),
        json!([4, 15])
    );
    assert_contains(&scratch.run(&["log", "s", "--type", "nonsense"]).expect(2).stderr, &["nonsense"]);
}

#[test]
fn stored_text_cannot_drive_the_terminal() {
    let scratch = Scratch::gated();
    scratch.append("s", r#"{"type":"session_title_updated","payload":{"title":"a\u001b[31mb"}}"#).expect(0);
    let commands: [&[&str]; 6] = [
        &["log", "s"],
        &["log", "s", "--full"],
        &["ls"],
        &["state", "s"],
        &["search", "script"],
        &["diff", "s@4", "s"],
    ];
    for args in commands {
        let text = scratch.text(args);
        assert!(text.contains('␛') && !text.contains(['\u{1b}', '\u{202e}']), "{args:?}: {text}");
    }
}

#[test]
fn reading_changes_no_byte_and_creates_no_store() {
    let empty = Scratch::new();
    assert!(empty.lines(&["ls"]).is_empty());
    assert_contains(&empty.run(&["state", "s"]).expect(1).stderr, &["s"]);
    assert!(!empty.path("store").exists());

    let scratch = Scratch::gated();
    let before = scratch.stored_files();
    for line in
        ["ls", "log s", "state s", "stats", "verify", "audit", "why s c1", "search go", "rm s", "repair s"]
    {
        scratch.text(&line.split(' ').collect::<Vec<_>>());
    }
    scratch.text(&["export", "s", "--format", "html"]);
    scratch.text(&["purge", "--before", "2200-01-01"]);
    assert_eq!(scratch.stored_files(), before);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::gated();
    let long = json!({"type": "user_message", "turn_id": "t2", "payload": {"content": "x".repeat(1 << 20)}});
    scratch.append("s", long.to_string()).expect(0);
    let mut child = scratch.spawn(&["log", "s", "--json"]);
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn ls_filters_and_hides_archived_sessions() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    scratch.import(CODEX);
    let ids = |args: &[&str]| column(&scratch.lines(&[&["ls"], args].concat()), "session_id");
    assert_eq!(ids(&[]), json!(["0199-a", "shop"]));
    assert_eq!(ids(&["--limit", "1"]), json!(["0199-a"]));
    assert_eq!(ids(&["--workspace", "/work/shop"]), json!(["shop"]));
    assert_eq!(ids(&["--since", "2026-03-03"]), json!([]));
    scratch.append("shop", r#"{"type":"session_archive_set","payload":{"archived":true}}"#).expect(0);
    assert_eq!((ids(&[]), ids(&["--archived", "only"])), (json!(["0199-a"]), json!(["shop"])));
    assert_eq!(scratch.session_ids(), json!(["0199-a", "shop"]));
}

#[test]
fn a_long_id_can_be_abbreviated_for_reading_only() {
    let scratch =
        Scratch::importing(CLAUDE_CODE.replace("\"shop\"", "\"0a1b2c3d-0000-4000-8000-000000000001\""));
    assert_eq!(scratch.json(&["state", "0a1b2c3d"])["title"], "Fix the cart total");
    scratch.run(&["state", "0a1b"]).expect(1);
    scratch.run(&["rm", "0a1b2c3d", "--apply"]).expect(1);
}

#[test]
fn every_grouping_of_stats_adds_up_to_the_total() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    scratch.text(&["fork", "shop", "--as", "again"]);
    assert_eq!(scratch.total(), CLAUDE_CODE_COUNTS);
    assert_eq!(counts(&scratch.json(&["stats", "--by", "day"])["days"]["2026-03-02"]), CLAUDE_CODE_COUNTS);
    assert_eq!(
        counts(&scratch.json(&["stats", "--by", "model"])["models"]["claude-test"]),
        CLAUDE_CODE_COUNTS
    );
    let tools = &scratch.json(&["stats", "--by", "tool"])["tools"];
    assert_eq!(tools["Bash"], json!({"tool_calls": 2, "failed": 2, "denied": 1}));
    assert_eq!(counts(&scratch.json(&["stats", "again"])["sessions"][0]["inherited"]), CLAUDE_CODE_COUNTS);
}

#[test]
fn cost_is_shown_only_where_it_was_recorded() {
    assert!(!Scratch::importing(CLAUDE_CODE).text(&["stats"]).contains("COST"));
    assert_contains(&Scratch::gated().text(&["stats"]), &["COST", "$0.25"]);
}

#[test]
fn search_finds_messages_arguments_and_results() {
    let scratch = Scratch::importing(CLAUDE_CODE);
    let types = |text| column(&scratch.lines(&["search", text]), "type");
    assert_eq!(types("OFF BY 1 €"), json!(["user_message"]));
    assert_eq!(types("src/cart.rs"), json!(["assistant_reply"]));
    assert_eq!(types("cart::total"), json!(["tool_exec_end"]));
    assert_eq!(scratch.run(&["search", "c.rt", "--json"]).expect(1).stdout, "");
}

#[test]
fn diff_finds_the_parting_and_the_changed_read_models() {
    let scratch = Scratch::gated();
    scratch.text(&["fork", "s", "--at", "2", "--as", "f"]);
    let diff = scratch.json(&["diff", "s", "f"]);
    assert_eq!(diff["common_events"], 3);
    let task = json!({"section": "Tasks", "id": "build", "left": "completed · Build it", "right": "pending · Build it"});
    assert!(diff["differences"].as_array().unwrap().contains(&task), "{diff}");
    assert_eq!(scratch.json(&["diff", "s@2", "f@2"])["differences"], json!([]));
    scratch.run(&["diff", "s@x", "f"]).expect(2);
}

#[test]
fn context_gives_the_providers_request_field() {
    let scratch = Scratch::importing(CODEX);
    for (format, field) in
        [("anthropic", "messages"), ("openai-chat", "messages"), ("openai-responses", "input")]
    {
        assert_eq!(scratch.json(&["context", "0199-a", "--format", format, "--at", "0"]), json!({field: []}));
        assert_contains(
            &scratch.json(&["context", "0199-a", "--format", format])[field].to_string(),
            &["RSS feed"],
        );
    }
}

#[test]
fn completions_name_the_commands() {
    assert_contains(&Scratch::new().text(&["completions", "bash"]), &["audit", "--policy"]);
}

#[test]
fn log_puts_runs_processes_and_questions_in_words() {
    let scratch = Scratch::new();
    let event = |kind, payload| json!({"type": kind, "turn_id": "t", "payload": payload});
    let process = |kind, mut payload: serde_json::Value| {
        (payload["execution_id"], payload["tool_call_id"], payload["tool_name"]) =
            ("x1".into(), "c1".into(), "bash".into());
        event(kind, payload)
    };
    let events = [
        event("session_configured", json!({})),
        event("run_started", json!({"run_id": "r1", "request": "Serve it", "worker": "w1"})),
        process(
            "execution_declared",
            json!({"kind": "shell", "command": ["npm", "a b"], "working_directory": "/w"}),
        ),
        process("execution_background_exited", json!({"exit_code": 3})),
        event(
            "question_requested",
            json!({"question_id": "q1", "question": "Retry?", "free_text": true, "options": ["yes", "no"]}),
        ),
    ];
    scratch.append("s", jsonl(events)).expect(0);
    assert_contains(
        &scratch.text(&["log", "s"]),
        &["Run started", "r1 · on w1", "npm 'a b'", "Process exited", "x1 · exit 3", "Retry?", "yes / no"],
    );
}

#[test]
fn log_and_why_show_what_widens_or_limits_the_agent() {
    let scratch = Scratch::new();
    let event =
        |kind, payload| json!({"type": kind, "turn_id": "t", "actor": {"kind": "user"}, "payload": payload});
    let request = json!({
        "request_id": "p", "kind": "path", "tool_call_id": "c", "tool_name": "read", "access": "read", "path": "/etc/hosts",
    });
    let answer = json!({"request_id": "p", "decision": "approved", "scope": "session", "grant_path": "/", "recursive": true});
    let events = [
        event("session_configured", json!({"workspace_root": "/w", "additional_workspace_roots": ["/srv"]})),
        event("goal_set", json!({"goal_id": "g", "objective": "Ship", "turn_budget": 3})),
        event("task_created", json!({"task_id": "a", "title": "Build"})),
        event("task_reviewed", json!({"task_id": "a", "review_status": "fail", "review_summary": "No"})),
        event("assistant_reply", json!({"reply_id": "r"})),
        event("permission_requested", request),
        event("permission_resolved", answer),
    ];
    scratch.append("s", jsonl(events)).expect(0);
    let log = scratch.text(&["log", "s"]);
    assert_contains(&log, &["/w, /srv", "3 turns", "reviewed: fail", "granting everything under /"]);
    assert!(!log.contains("encrypted"), "{log}");
    assert_contains(&scratch.text(&["why", "s", "c"]), &["granting everything under /"]);
}

#[test]
fn a_text_is_found_wherever_the_same_regular_expression_is() {
    use sessionlog_audit::search::Query;

    let store =
        sessionlog::Store::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/golden/format-2/store"))
            .unwrap();
    let scope = sessionlog_audit::Scope::session(&store, "Every-Kind").unwrap();
    let hits = |query: Query| {
        let mut hits = Vec::new();
        query
            .run(&scope, &mut (), |hit| {
                hits.push((hit.sequence, hit.excerpt));
                Ok(())
            })
            .unwrap();
        hits
    };
    // The words that rows add to what is stored.
    let words = [
        "[attachment: ",
        "encrypted",
        "exit 1",
        "image",
        "document",
        "opaque",
        "continuation",
        "mode",
        "bash c",
    ];
    let found = words.map(|word| {
        let by_text = hits(Query::text(word).unwrap());
        assert_eq!(by_text, hits(Query::regex(&word.replace('[', "\\[")).unwrap()), "{word}");
        !by_text.is_empty()
    });
    assert_eq!(found[..2], [true; 2]);
}
