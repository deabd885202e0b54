//! Runs the crash simulation: `simulate CRASH_STATES [FIRST_SEED]`.

use std::process::ExitCode;

use sessionlog_tests::simulation::{Counts, explore};

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (crash_states, first_seed) = match numbers.as_deref() {
        Ok(&[crash_states]) => (crash_states, 0),
        Ok(&[crash_states, first_seed]) => (crash_states, first_seed),
        _ => {
            eprintln!("usage: simulate CRASH_STATES [FIRST_SEED]");
            return ExitCode::from(2);
        }
    };
    match explore(first_seed, crash_states) {
        Ok(Counts { seeds, faults, crash_states, on_windows, in_erasures }) => {
            println!(
                "no violation in {crash_states} crash states, with {faults} faults, from {seeds} seeds starting at {first_seed}"
            );
            println!(
                "{on_windows} had the rules of Windows, and {in_erasures} were in the middle of an erasure"
            );
            ExitCode::SUCCESS
        }
        Err(violation) => {
            eprintln!("{violation}");
            ExitCode::FAILURE
        }
    }
}
