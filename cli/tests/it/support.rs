//! A scratch store, and ways to run the command on it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const CLAUDE_CODE: &str = include_str!("../fixtures/claude-code.jsonl");
pub const CODEX: &str = include_str!("../fixtures/codex.jsonl");
pub const ATIF: &str = include_str!("../fixtures/atif.json");

/// Tool calls, then uncached input, output, cache read and cache write tokens.
pub type Counts = [u64; 5];
pub const CLAUDE_CODE_COUNTS: Counts = [5, 50, 90, 500, 100];
pub const CODEX_COUNTS: Counts = [4, 600, 80, 600, 0];
pub const ATIF_COUNTS: Counts = [2, 190, 30, 100, 50];

/// A session of an agent that embeds the engine. `c1` is allowed by a grant, `c2` by a person, `c3` is
/// denied by a rule, `c4` runs with no decision and never ends, and `c5` waits for an answer.
pub const GATED: &str = include_str!("../fixtures/gated.jsonl");

pub fn counts(tally: &Value) -> Counts {
    ["tool_calls", "uncached_input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
        .map(|key| tally[key].as_u64().unwrap())
}

/// One key of each object.
pub fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    rows.into_iter().map(|row| row[key].clone()).collect()
}

pub fn jsonl(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// A record of Claude Code's conversation tree in the session `s`.
pub fn claude(kind: &str, uuid: &str, parent: &str, message: Value) -> Value {
    json!({
        "type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "cwd": "/w",
        "timestamp": "2026-03-02T09:00:00Z", "message": message,
    })
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
pub fn assert_contains(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in:\n{text}");
    }
}

/// A temporary folder that is the home, the working directory and, under `store`, the store.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With one file imported.
    pub fn importing(content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.import(content);
        scratch
    }

    /// With [`GATED`] as the session `s`.
    pub fn gated() -> Self {
        let scratch = Self::new();
        scratch.append("s", GATED).expect(0);
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Every file of the store, with its bytes.
    pub fn stored_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let entries =
            walkdir::WalkDir::new(self.path("store")).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        files.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        Command::new(env!("CARGO_BIN_EXE_sessionlog"))
            .args(args)
            .env_clear()
            // Without it, Windows' own libraries for networking do not load.
            .envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)))
            .env(if cfg!(windows) { "USERPROFILE" } else { "HOME" }, self.path(""))
            .env("SESSIONLOG_STORE", self.path("store"))
            .current_dir(self.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut child = self.spawn(args);
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // The command may refuse its input before it has read all of it.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), stdout, stderr }
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, b"")
    }

    pub fn append(&self, session: &str, lines: impl AsRef<[u8]>) -> Ran {
        self.run_with_input(&["append", session], lines.as_ref())
    }

    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        self.run(args).expect(0).stdout
    }

    #[track_caller]
    pub fn lines(&self, args: &[&str]) -> Vec<Value> {
        self.run(&[args, &["--json"]].concat()).expect(0).lines()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let [value] = self.lines(args).try_into().unwrap();
        value
    }

    #[track_caller]
    pub fn import(&self, content: impl AsRef<[u8]>) -> Ran {
        self.write("input.jsonl", content);
        self.run(&["import", "input.jsonl", "--json"]).expect(0)
    }

    /// The payloads of a session's events of one type.
    pub fn payloads(&self, session: &str, kind: &str) -> Vec<Value> {
        self.lines(&["log", session, "--type", kind]).iter().map(|event| event["payload"].clone()).collect()
    }

    pub fn total(&self) -> Counts {
        counts(&self.json(&["stats"])["total"])
    }

    pub fn session_ids(&self) -> Value {
        column(self.json(&["stats"])["sessions"].as_array().unwrap(), "session_id")
    }
}
