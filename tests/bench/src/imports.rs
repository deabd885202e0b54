//! Other agents' transcripts: importing them, and asking about them afterwards.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::measure::{Entrant, entrant, megabytes, race, timed};
use crate::peers::each_line;
use crate::workload::Prose;
use crate::{Result, child};

const GIGABYTE: u64 = 1_000_000_000;

pub fn one_large_file() -> Result {
    let folder = tempfile::tempdir()?;
    let transcript = folder.path().join("big.jsonl");
    write_transcript(&transcript, 0, GIGABYTE)?;
    let mut peak = 0;
    let import = || {
        let used = child::command(tempfile::tempdir()?.path(), &["import", &transcript.to_string_lossy()])?;
        peak = used.peak_bytes.max(peak);
        Ok(used.elapsed)
    };
    let parse = || {
        timed(|| each_line(&transcript, |line| Ok(black_box(serde_json::from_str::<Value>(line)).map(drop)?)))
    };
    race(
        "Importing a Claude Code transcript of 1 GB",
        3,
        1,
        vec![entrant("sessionlog import", import), entrant("parsing it into serde_json::Values", parse)],
    )?;
    println!("  peak memory {}", megabytes(peak));
    Ok(())
}

pub fn many_files() -> Result {
    const FILES: u64 = 600;
    const RARE: &str = "heliotrope";
    let (home, store) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let projects = home.path().join("projects");
    fs::create_dir_all(projects.join("-work-project"))?;
    for seed in 0..FILES {
        let path = projects.join(format!("-work-project/{seed:08x}-0000-4000-8000-000000000000.jsonl"));
        write_transcript(&path, seed, GIGABYTE / 2 / FILES * 19 / 20)?;
        if seed % 100 == 0 {
            fs::write(&path, fs::read_to_string(&path)?.replacen("parser", RARE, 5))?;
        }
    }
    let source = projects.to_string_lossy();
    let ccusage = || {
        let mut command = Command::new("ccusage");
        command
            .args(["daily", "--offline", "--json"])
            .env("CLAUDE_CONFIG_DIR", home.path())
            .env("HOME", home.path());
        peer("ccusage", command)
    };
    let import = || Ok(child::command(tempfile::tempdir()?.path(), &["import", &source])?.elapsed);
    let title =
        format!("A first import of {} in {FILES} files", megabytes(crate::measure::bytes_in(&projects)?));
    race(&title, 3, 1, [entrant("sessionlog import", import)].into_iter().chain(ccusage()).collect())?;

    child::command(store.path(), &["import", &source])?;
    let ask = |name, arguments: &'static [&str]| {
        let store = store.path();
        entrant(name, move || Ok(child::command(store, arguments)?.elapsed))
    };
    race(
        "Cost by day, after that",
        3,
        1,
        [ask("sessionlog stats", &["stats", "--by", "day"])].into_iter().chain(ccusage()).collect(),
    )?;
    let mut ripgrep = Command::new("rg");
    ripgrep.args(["--ignore-case", "--fixed-strings", RARE, &source]);
    race(
        "A search for a rare word",
        9,
        1,
        [ask("sessionlog search", &["search", RARE])].into_iter().chain(peer("ripgrep", ripgrep)).collect(),
    )?;
    Ok(())
}

/// Another program as an entrant, if it is installed.
fn peer<'a>(name: &'static str, mut command: Command) -> Option<Entrant<'a>> {
    // Not the null device, for which ripgrep could stop at the first match.
    command.stdout(Stdio::piped());
    if command.output().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        println!("\n{name} is not on the PATH, and is left out");
        return None;
    }
    Some(entrant(name, move || {
        timed(
            || if command.output()?.status.success() { Ok(()) } else { Err(format!("{name} failed").into()) },
        )
    }))
}

/// Turns of eight calls. As in real files, each block has a line, and a result is there twice.
pub fn write_transcript(path: &Path, seed: u64, bytes: u64) -> Result {
    let (mut out, mut prose, mut line) = (BufWriter::new(File::create(path)?), Prose::new(seed), 0_u64);
    let uuid = |line: u64| format!("{seed:08x}-0000-4000-8000-{line:012x}");
    for step in 0_u64.. {
        let (call, output) = (format!("toolu_{seed:08}{step:016}"), prose.body());
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 40_000, "cache_creation_input_tokens": 900, "output_tokens": 310});
        let assistant = |block: Value| {
            let message = json!({"id": format!("msg_{seed:08}{step:016}"), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": [block], "usage": usage});
            json!({"type": "assistant", "requestId": format!("req_{seed:08}{step:016}"), "message": message})
        };
        let user = |content: Value| json!({"type": "user", "message": {"role": "user", "content": content}});
        let mut records = Vec::from_iter((step % 8 == 0).then(|| user(prose.body().into())));
        records.push(assistant(json!({"type": "text", "text": prose.body()})));
        records.push(assistant(
            json!({"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "cargo test"}}),
        ));
        let result =
            records.push_mut(user(json!([{"type": "tool_result", "tool_use_id": call, "content": output}])));
        result["toolUseResult"] = json!({"stdout": output, "stderr": "", "interrupted": false});
        for mut record in records {
            line += 1;
            let shared = json!({
                "uuid": uuid(line), "parentUuid": uuid(line - 1), "sessionId": uuid(0), "isSidechain": false, "cwd": "/work/project",
                "version": "2.1.0", "gitBranch": "main", "userType": "external", "timestamp": "2026-01-01T00:00:00.000Z",
            });
            shared.as_object().into_iter().flatten().for_each(|(key, value)| record[key] = value.clone());
            writeln!(out, "{record}")?;
        }
        if step % 8 == 7 && out.get_ref().metadata()?.len() >= bytes {
            break;
        }
    }
    Ok(out.flush()?)
}
