//! Real recordings, which are too large for the repository and are kept beside it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use sessionlog_tests::provider_rules::{check_anthropic, check_openai_chat, check_openai_responses};

use crate::export::assert_round_trip;
use crate::support::{Scratch, assert_contains, counts};

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/transcripts")
}

/// Imports a file or a folder of the recordings, and gives the sessions' ids.
pub fn import(path: &str) -> (Scratch, Vec<String>) {
    let scratch = Scratch::new();
    let sessions = scratch.lines(&["import", recordings().join(path).to_str().unwrap()]);
    (scratch, sessions.iter().map(|session| session["session_id"].as_str().unwrap().into()).collect())
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout.into()
}

#[test]
#[ignore = "needs the recordings and python3"]
fn every_recording_matches_the_reference_counts() {
    let report = succeed(
        Command::new("python3").arg(recordings().join("compare.py")).arg(env!("CARGO_BIN_EXE_sessionlog")),
    );
    assert_contains(&report, &["42 of 42"]);
}

#[test]
#[ignore = "needs the recordings"]
fn the_other_agents_recordings_match_their_counts() {
    let mut file_count = 0;
    for agent in ["pi", "gemini-cli", "copilot-cli", "opencode"] {
        let folder = format!("../other-agents/{agent}");
        let expected = std::fs::read(recordings().join(&folder).join("counts.json")).unwrap();
        for (name, expected) in serde_json::from_slice::<Value>(&expected).unwrap().as_object().unwrap() {
            let (scratch, ids) = import(&format!("{folder}/{name}"));
            assert_eq!(scratch.total(), counts(expected), "{agent}/{name}");
            ids.iter().for_each(|id| assert_round_trip(&scratch, id));
            file_count += 1;
        }
    }
    assert_eq!(file_count, 16);
}

#[test]
#[ignore = "needs the recordings"]
fn tasks_goals_and_denials_show() {
    let cases = [
        ("task-list", "state", "completed  read README"),
        ("goal", "state", "both odd and even"),
        ("denial-and-escape", "log", "Bash denied"),
    ];
    for (name, command, expected) in cases {
        let (scratch, ids) = import(&format!("claude-code/{name}.jsonl"));
        assert_contains(&scratch.text(&[command, &ids[0]]), &[expected]);
    }
}

#[test]
#[ignore = "needs the recordings"]
fn every_recordings_context_obeys_each_providers_rules() {
    type Checker = fn(&Value) -> Result<(), String>;
    let formats: [(&str, Checker); 3] = [
        ("anthropic", check_anthropic),
        ("openai-chat", check_openai_chat),
        ("openai-responses", check_openai_responses),
    ];
    let (scratch, ids) = import("");
    assert!(ids.len() >= 42);
    for id in &ids {
        let last = scratch.json(&["state", id])["last_sequence"].as_u64().unwrap();
        for at in [last / 3, last / 2, last].map(|at| at.to_string()) {
            for (format, check) in formats {
                let context = scratch.json(&["context", id, "--format", format, "--at", &at]);
                assert_eq!(check(&context), Ok(()), "{id} at {at} for {format}");
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings"]
fn every_recording_survives_an_atif_round_trip() {
    let (scratch, ids) = import("");
    ids.iter().for_each(|id| assert_round_trip(&scratch, id));
}

#[test]
#[ignore = "needs the recordings"]
fn the_gate_can_judge_nearly_every_recorded_command() {
    let (scratch, _) = import("");
    scratch.write("policy.toml", "mode = 'full_access'\ndeny.commands = ['nothing-runs-this']");
    let report = scratch.json(&["audit", "--policy", "policy.toml"]);
    let shells = ["Bash", "bash_command", "exec_command", "shell", "shell_command", "terminal"];
    let commands =
        report["calls"].as_array().unwrap().iter().filter(|call| shells.iter().any(|it| call["tool"] == *it));
    let (judged, others): (Vec<_>, Vec<_>) = commands.partition(|call| call["verdict"] == "allow");
    println!("{} of {}", judged.len(), judged.len() + others.len());
    assert!(judged.len() > 500 && others.len() * 19 <= judged.len(), "{others:#?}");
}
