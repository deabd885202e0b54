//! Measures sessionlog and its peers, interleaved in one run, and prints medians and ratios. It needs Linux.
//!
//! ```text
//! cargo run --release --manifest-path tests/bench/Cargo.toml [CASE…]
//! ```
//!
//! It works in `TMPDIR`, which must be on a real disk with 5 GB free.

mod appends;
mod child;
mod every_kind;
mod growth;
mod hook;
mod imports;
mod large;
mod measure;
mod peers;
mod reads;
mod steps;
mod stores;
mod workload;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Case = fn() -> Result;

const CASES: &[(&str, Case)] = &[
    ("synced", appends::synced),
    ("writers", appends::sixteen_writers),
    ("written", appends::written),
    ("reads", reads::replay_rebuild_and_resume),
    ("gigabyte", large::resume),
    ("request", steps::request),
    ("tool", steps::tool),
    ("listing", stores::ten_thousand),
    ("open", stores::open_sessions),
    ("import", imports::one_large_file),
    ("transcripts", imports::many_files),
    ("memory", large::memory),
    ("growth", growth::appends_and_replay),
    ("kinds", every_kind::growth),
    ("commands", growth::commands),
    ("hook", hook::call),
    ("log", growth::memory_of_log),
];

fn main() -> Result<ExitCode> {
    if let Some(status) = child::play_role()? {
        return Ok(status);
    }
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|name| CASES.iter().all(|(case, _)| case != name)) {
        return Err(format!(
            "there is no case {unknown}: choose from {:?}",
            Vec::from_iter(CASES.iter().map(|(name, _)| name))
        )
        .into());
    }
    let mut chosen = CASES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name));
    chosen.try_for_each(|(_, case)| case())?;
    Ok(ExitCode::SUCCESS)
}
