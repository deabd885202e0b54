//! The example coding agent, as a real process, against a scripted server on loopback.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// One request that the agent has made, which waits for the test to answer it.
struct Exchange {
    body: Value,
    connection: TcpStream,
}

struct Agent {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    server: TcpListener,
}

impl Agent {
    fn start(scratch: &Scratch, path: &str) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        // `cargo test` builds the examples beside the command.
        let program =
            Path::new(env!("CARGO_BIN_EXE_sessionlog")).with_file_name("examples").join("coding_agent");
        let mut process = Command::new(program)
            .args(["--url", &format!("http://{}/v1/{path}", server.local_addr().unwrap()), "--model", "m"])
            .args(["--store", "store", "--max-context-tokens", "1000"])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(scratch.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the example is not built: run `cargo test` without naming a target");
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process, server }
    }

    fn type_line(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    fn see(&mut self, text: &str) {
        assert!(
            self.output.any(|line| line.unwrap().contains(text)),
            "the agent ended without saying {text:?}"
        );
    }

    fn request(&mut self) -> Exchange {
        let connection = self.server.accept().unwrap().0;
        let (mut reader, mut length) = (BufReader::new(&connection), 0);
        for line in reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
            if let Some(value) = line.to_lowercase().strip_prefix("content-length: ") {
                length = value.parse().unwrap();
            }
        }
        Exchange { body: serde_json::from_reader(reader.take(length)).unwrap(), connection }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

impl Exchange {
    #[track_caller]
    fn holding(self, pieces: &[&str]) -> Self {
        assert_contains(&self.body["messages"].to_string(), pieces);
        self
    }

    fn stream(mut self, events: impl IntoIterator<Item = Value>) {
        write!(self.connection, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").unwrap();
        for event in events {
            write!(self.connection, "data: {event}\n\n").unwrap();
        }
    }

    /// Answers as Chat Completions do, always with the same id.
    fn reply(self, text: &str, calls: &[(&str, Value)], prompt_tokens: u64) {
        let call = |(index, (name, input)): (usize, &(&str, Value))| json!({"index": index, "id": format!("c{index}"), "function": {"name": name, "arguments": input.to_string()}});
        let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
        let reason = if calls.is_empty() { "stop" } else { "tool_calls" };
        let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 5});
        self.stream([
            json!({"id": "same", "choices": [{"index": 0, "delta": {"content": text}}]}),
            json!({"id": "same", "choices": [{"index": 0, "delta": {"tool_calls": calls}, "finish_reason": reason}], "usage": usage}),
        ]);
    }
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}

/// Waits until another process has written what `is_there` looks for.
fn await_that(is_there: impl Fn() -> bool) {
    while !is_there() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[test]
fn it_edits_runs_calls_side_by_side_takes_typing_delegates_and_compacts() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "one");
    assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    let mut agent = Agent::start(&scratch, "chat/completions");
    agent.type_line("Change it");
    let first = agent.request().holding(&["Change it", "coding agent"]);
    agent.type_line("And be quick");
    await_that(|| scratch.payloads("main", "user_message").len() == 2);

    // Neither of the two commands can end unless the other is running.
    let todos = ("set_todos", json!({"todos": [{"title": "Rename", "status": "in_progress"}]}));
    let edit = ("edit", json!({"path": "a.txt", "old": "one", "new": "two"}));
    first.reply("On it.", &[todos, edit, shell("cat pipe"), shell("cp a.txt pipe")], 10);
    for _ in 0..2 {
        agent.see("May it");
        agent.type_line("y");
    }
    let delegate = ("delegate", json!({"task": "Count the files"}));
    agent.request().holding(&["Edited.", r#""two""#, "And be quick", "Rename"]).reply("", &[delegate], 10);
    agent.see("May it");
    let id = scratch.json(&["inbox"])["id"].as_str().unwrap().to_owned();
    scratch.text(&["approve", "main", &id]);

    agent.request().holding(&["Count the files"]).reply("There are three.", &[], 10);
    let read = ("read", json!({"path": "a.txt"}));
    agent.request().holding(&["There are three."]).reply(&"So. ".repeat(300), &[read], 2000);
    agent.request().holding(&["Summarise"]).reply("It was renamed.", &[], 10);
    let last = agent.request().holding(&["It was renamed.", "Rename"]);
    assert!(!last.body.to_string().contains("Change it"));
    last.reply("All done.", &[], 10);
    agent.see("All done.");
    drop(agent.process.stdin.take());
    assert!(agent.process.wait().unwrap().success());
    assert_eq!(scratch.json(&["audit"])["calls"], json!([]));
}

#[test]
fn ctrl_c_stops_a_command_and_a_kill_does_not_repeat_one() {
    let scratch = Scratch::new();
    let mut agent = Agent::start(&scratch, "chat/completions");
    agent.type_line("Wait");
    agent.request().reply("", &[shell("exec sleep 600")], 10);
    agent.see("May it");
    agent.type_line("y");
    agent.see("> shell");
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", agent.process.id())])
            .status()
            .unwrap()
            .success()
    );
    agent.see("[canceled]");

    agent.type_line("Deploy");
    agent.request().reply("", &[shell("echo once >> deployed; kill -9 $PPID")], 10);
    agent.see("May it");
    agent.type_line("y");
    await_that(|| scratch.path("deployed").exists());
    assert_eq!(agent.process.wait().unwrap().code(), None);

    // It goes on with another provider, whose first stream is dropped.
    let mut agent = Agent::start(&scratch, "messages");
    let begun = || {
        [
            json!({"type": "message_start", "message": {"id": "m", "content": [], "usage": {"input_tokens": 9}}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "I will check."}}),
        ]
    };
    agent.request().holding(&["outcome is unknown", "cache_control"]).stream(begun());
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ];
    agent.request().holding(&["I will check."]).stream(begun().into_iter().chain(end));
    agent.see("[answered]");
    assert_eq!(std::fs::read_to_string(scratch.path("deployed")).unwrap(), "once\n");
}
