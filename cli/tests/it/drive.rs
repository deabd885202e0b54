//! The loop as JSON lines.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command};

use serde_json::{Value, json};

use crate::support::*;

pub struct Drive {
    pub process: Child,
    answers: BufReader<ChildStdout>,
    /// Each command's name, the command, and the line that answered it.
    transcript: Vec<(String, Value, Value)>,
}

impl Drive {
    pub fn start(scratch: &Scratch, session: &str) -> Self {
        let mut process = scratch.spawn(&["drive", session, "--workspace", "."]);
        Self { answers: BufReader::new(process.stdout.take().unwrap()), process, transcript: Vec::new() }
    }

    fn line(&mut self, line: &[u8]) -> Value {
        self.process.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.parse().unwrap()
    }

    pub fn attempt(&mut self, name: &str, fields: Value) -> Value {
        let command = json!({name: fields});
        let answer = self.line(command.to_string().as_bytes());
        self.transcript.push((name.into(), command, answer.clone()));
        answer
    }

    #[track_caller]
    pub fn ok(&mut self, name: &str, fields: Value) -> Value {
        let answer = self.attempt(name, fields);
        answer.get("ok").unwrap_or_else(|| panic!("{name}: {answer}")).clone()
    }

    pub fn step(&mut self) -> Value {
        self.ok("next_step", json!({"api": {"format": "anthropic"}}))
    }

    /// Has the model call a tool, and gives that call.
    pub fn call(&mut self, tool: &str, input: Value) -> Value {
        let response = json!({"content": [{"type": "tool_use", "id": "c", "name": tool, "input": input}]});
        let ticket = self.step()["model"]["ticket"].take();
        self.ok("reply", json!({"ticket": ticket, "api": {"format": "anthropic"}, "response": response}));
        self.step()["call"].take()
    }

    fn run(&mut self, call: &Value) -> Value {
        let permit = self.ok("authorize", json!({"call": call}))["allow"].take();
        self.ok("start", json!({"permit": permit}))
    }
}

impl Drop for Drive {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        self.process.wait().unwrap();
    }
}

/// Uses every command, and gives the transcript.
fn tour(scratch: &Scratch) -> Vec<(String, Value, Value)> {
    let (mut drive, user) = (Drive::start(scratch, "s"), json!({"kind": "user"}));
    drive.ok("ensure_goal", json!({"objective": "Ship", "budget": {"tokens": 900}}));
    drive.ok("send", json!({"message": {"content": "Go"}}));
    let ticket = drive.step()["model"]["ticket"].take();
    assert_eq!(drive.step(), json!({"wait": "model"}));
    drive.ok("fail_request", json!({"ticket": ticket, "failure": {"message": "Busy"}}));

    let call = drive.call("sh", json!({}));
    assert_eq!(drive.ok("next_call", json!({})), call);
    let asked = drive.ok("authorize", json!({"call": call}));
    assert_eq!(drive.step()["ask"]["id"], asked["ask"]["request_id"]);
    drive.ok("answer", json!({"id": asked["ask"]["request_id"], "response": "always", "actor": user}));
    let running = drive.run(&call);
    drive.ok("finish", json!({"running": running, "output": "x".repeat(70_000)}));

    let call = drive.call("sh", json!({}));
    let running = drive.run(&call);
    let child = drive.ok("start_child", json!({"running": running, "prompt": "A part"}));
    assert!(
        Drive::start(scratch, child.as_str().unwrap()).step()["model"]["body"].to_string().contains("A part")
    );
    drive.ok("hand_back", json!({"running": running}));
    let call = drive.call("set_todos", json!({"todos": [{"title": "Test", "status": "pending"}]}));
    assert_eq!(drive.ok("apply_tool", json!({"call": call})), true);

    let plan = drive.ok("plan_compaction", json!({"keep": {"messages": 0}, "api": {"format": "gemini"}}));
    let summary = json!({"reply": {"reply_id": "r", "blocks": [{"kind": "text", "text": "Summary"}]}});
    assert_eq!(drive.ok("reply", json!({"ticket": plan["ticket"], "reply": summary})), "added");
    assert!(drive.ok("context", json!({"api": {"format": "openai-chat"}})).to_string().contains("Summary"));

    let events = json!([
        {"type": "input_queued", "payload": {"input_id": "i", "content": "Later"}},
        {"type": "task_created", "payload": {"task_id": "t", "title": "Build"}},
    ]);
    drive.ok("append", json!({"events": events}));
    drive.ok("send_queued_input", json!({"input_id": "i"}));
    drive.ok("record_task_result", json!({"result": {"task_id": "t", "outcome": "completed"}}));
    drive.ok("supersede_run", json!({"run": {"run_id": "r", "request": "Go", "worker": "w"}, "actor": user}));
    drive.ok("pause", json!({"actor": user}));
    assert_eq!(drive.step(), json!({"idle": "paused"}));
    drive.ok("resume", json!({"actor": user}));
    assert_eq!(drive.ok("cancel", json!({"actor": user})), true);
    assert_eq!(drive.attempt("rewind", json!({"before": 9999, "actor": user}))["error"]["kind"], "not_found");
    drive.ok("abandon_goal", json!({"actor": user}));
    drive.ok("wait", json!({"timeout_ms": 0}));
    drive.ok("take_over", json!({}));
    assert_eq!(drive.ok("settle_calls", json!({})), json!([]));
    assert_eq!(drive.ok("state", json!({}))["goals"]["current"]["status"], "canceled");
    std::mem::take(&mut drive.transcript)
}

#[test]
fn every_command_of_the_schema_works_and_is_in_the_manual() {
    let scratch = Scratch::new();
    let used: BTreeSet<String> = tour(&scratch).into_iter().map(|(name, ..)| name).collect();
    let schema: Value = scratch.text(&["drive", "--schema"]).parse().unwrap();
    let definitions = schema["$defs"].as_object().unwrap().keys();
    assert_eq!(
        used,
        definitions.filter_map(|name| Some(name.strip_prefix("answer_to_")?.to_owned())).collect()
    );
    for name in used {
        assert_contains(include_str!("../../../docs/drive.md"), &[&format!("`{name}`")]);
    }
    scratch.run(&["verify"]).expect(0);
}

#[test]
fn a_bad_line_is_answered_with_its_cause_and_the_next_is_read() {
    let scratch = Scratch::new();
    let mut drive = Drive::start(&scratch, "s");
    for (line, cause) in [
        (&b"{"[..], "no command"),
        (br#"{"dance": {}}"#, "dance"),
        (br#"{"send": {"mesage": {}}}"#, "mesage"),
        (b"{\"send\": \"\xff\"}", "UTF-8"),
    ] {
        let error = &drive.line(line)["error"];
        assert!(error["kind"] == "invalid" && error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    drive.line("\u{feff}{\"send\": {\"message\": {\"content\": \"Half \\ud83d\"}}}\r".as_bytes());
    assert_eq!(scratch.payloads("s", "user_message")[0]["content"], "Half \u{fffd}");
}

#[test]
#[ignore = "needs node, and `npm ci` in cli/tests/browser"]
fn commands_answers_and_events_fit_the_schema() {
    let scratch = Scratch::new();
    let mut cases = vec![
        json!(["AnyCommand", {"send": {}}, false]),
        json!(["Event", {"type": "goal_set", "payload": {}}, false]),
    ];
    for (name, command, answer) in tour(&scratch) {
        cases.extend([
            json!(["AnyCommand", command, true]),
            json!([format!("answer_to_{name}"), answer, true]),
        ]);
    }
    cases.extend(scratch.lines(&["log", "s"]).into_iter().map(|event| json!(["Event", event, true])));
    // As text, since they have numbers that a `Value` cannot hold.
    let released = include_str!("../../../tests/golden/format-1/Every-Kind.events.jsonl").lines();
    let released: String = released.map(|event| format!("[\"Event\", {event}, true]\n")).collect();
    scratch.write("cases", format!("{released}{}", jsonl(cases)));
    let mut node = Command::new("node");
    node.args(["tests/browser/validate.js", "schema.json"]).arg(scratch.path("cases"));
    assert!(node.status().unwrap().success());
}

#[test]
#[ignore = "needs node"]
fn the_script_in_javascript_runs_its_tool_once() {
    let scratch = Scratch::new();
    let run = || {
        let mut node = Command::new("node");
        node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/drive.mjs"))
            .arg(env!("CARGO_BIN_EXE_sessionlog"));
        let output = node
            .env("SESSIONLOG_STORE", scratch.path("store"))
            .current_dir(scratch.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    assert_contains(&run(), &["approved request-", "ran version", "idle: answered"]);
    assert_eq!(run(), "idle: answered\n");
    assert_contains(&scratch.text(&["log", "node-demo"]), &["This is Node v"]);
}
