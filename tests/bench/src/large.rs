//! Sessions of hundreds of megabytes.

use std::fs::File;

use rustix::fs::{Advice, fadvise};
use sessionlog::Durability;

use crate::measure::{bytes_in, files_in, megabytes, store};
use crate::workload::{Row, fill, rows};
use crate::{Result, child};

pub fn resume() -> Result {
    let folder = tempfile::tempdir()?;
    fill(&store(folder.path(), Durability::Written)?, "s", rows(0).take(640_000).map(Row::into_draft))?;
    println!("\nResuming a session of {}, with a cold cache", megabytes(bytes_in(folder.path())?));
    for after in ["a close", "a kill"] {
        for file in files_in(folder.path())? {
            fadvise(File::open(file.path())?, 0, None, Advice::DontNeed)?;
        }
        let child::Footprint { peak_bytes, read_bytes, elapsed, .. } = child::resume(folder.path())?;
        let share = read_bytes as f64 * 100.0 / bytes_in(folder.path())? as f64;
        println!(
            "  after {after:<36}{elapsed:>12.1?}   peak memory {}, read {share:.2}%",
            megabytes(peak_bytes)
        );
        child::append_and_die(folder.path())?;
    }
    Ok(())
}

pub fn memory() -> Result {
    let folder = tempfile::tempdir()?;
    fill(&store(folder.path(), Durability::Written)?, "s", rows(0).take(121_000).map(Row::into_draft))?;
    println!("\nPeak memory, for a session of {}", megabytes(bytes_in(folder.path())?));
    for arguments in
        [["export", "markdown"], ["export", "atif"], ["export", "html"], ["context", "anthropic"]]
    {
        let used = child::command(folder.path(), &[arguments[0], "s", "--format", arguments[1]])?;
        let share = used.peak_bytes as f64 / used.output_bytes as f64;
        println!(
            "  {:<42}{:>12}{share:>9.2}× its output{:>10.1?}",
            arguments.join(" "),
            megabytes(used.peak_bytes),
            used.elapsed
        );
    }
    Ok(())
}
