//! Work that needs a process of its own: to be killed, or to have its memory measured.

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use sessionlog::turns::UserMessage;
use sessionlog::{Draft, Store};

use crate::Result;
use crate::workload::Prose;

const ROLE: &str = "BENCH_ROLE";
const STORE: &str = "SESSIONLOG_STORE";

/// What a child used.
pub struct Footprint {
    pub elapsed: Duration,
    pub peak_bytes: u64,
    /// From the disk or through `read`, whichever is more, so that mapped pages count when the cache is cold.
    pub read_bytes: u64,
    pub output_bytes: u64,
}

/// If this process is a child, plays its role.
pub fn play_role() -> Result<Option<ExitCode>> {
    let Ok(role) = env::var(ROLE) else { return Ok(None) };
    let resume = || Result::Ok(Store::open(env::var(STORE)?)?.open_session("s")?);
    let status = match role.as_str() {
        "bare command" => return Ok(Some(sessionlog_cli::main())),
        "command" => sessionlog_cli::main(),
        "resume" => resume().map(|_| ExitCode::SUCCESS)?,
        _ => {
            let (mut session, mut prose) = (resume()?, Prose::new(0));
            // About 2.7 MB, so that successive kills land all over a segment.
            for _ in 0..600 {
                session.append(Draft::new(UserMessage::new(prose.body())).turn("late"))?;
            }
            std::mem::forget(session);
            ExitCode::SUCCESS
        }
    };
    let read = counter("io", "read_bytes:")?.max(counter("io", "rchar:")?);
    eprintln!("\n{} {read}", counter("status", "VmHWM:")? * 1024);
    Ok(Some(status))
}

fn counter(file: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(Path::new("/proc/self").join(file))?;
    let line =
        text.lines().find_map(|line| line.strip_prefix(label)).ok_or("the kernel has no such counter")?;
    Ok(line.trim().trim_end_matches(" kB").parse()?)
}

fn run(role: &str, store: &Path, arguments: &[&str]) -> Result<Footprint> {
    let printed = tempfile::tempfile()?;
    let start = Instant::now();
    let output = Command::new(env::current_exe()?)
        .env(ROLE, role)
        .env(STORE, store)
        .args(arguments)
        .stdout(printed.try_clone()?)
        .output()?;
    let (elapsed, said) = (start.elapsed(), String::from_utf8_lossy(&output.stderr));
    let figures =
        said.lines().last().and_then(|line| line.split_once(' ')).filter(|_| output.status.success());
    let (peak, read) = figures.ok_or_else(|| format!("{role} failed: {said}"))?;
    Ok(Footprint {
        elapsed,
        peak_bytes: peak.parse()?,
        read_bytes: read.parse()?,
        output_bytes: printed.metadata()?.len(),
    })
}

/// Appends to the session `s` and ends without closing it, as a killed process does.
pub fn append_and_die(store: &Path) -> Result {
    run("die", store, &[]).map(drop)
}

/// Opens the session `s` for writing.
pub fn resume(store: &Path) -> Result<Footprint> {
    run("resume", store, &[])
}

/// Runs the `sessionlog` command.
pub fn command(store: &Path, arguments: &[&str]) -> Result<Footprint> {
    run("command", store, arguments)
}

/// How long the `sessionlog` command takes with a file as its input.
pub fn time_command(store: &Path, arguments: &[&str], input: &Path) -> Result<Duration> {
    let mut command = Command::new(env::current_exe()?);
    command.env(ROLE, "bare command").env(STORE, store).args(arguments);
    command.stdin(fs::File::open(input)?).stdout(Stdio::null());
    let start = Instant::now();
    if command.status()?.success() {
        Ok(start.elapsed())
    } else {
        Err(format!("{arguments:?} failed").into())
    }
}
