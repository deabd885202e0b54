//! What a hook adds to each call of another agent.

use std::fs::{self, File};
use std::io::Write;

use sessionlog::calls::{HookResultRecorded, HookVerdictRecorded};
use sessionlog::{Draft, Durability};

use crate::measure::{entrant, race, store, timed};
use crate::workload::Prose;
use crate::{Result, child};

const EVENT_COUNT: usize = 100_000;

/// Opening a session syncs twice. Closing it syncs the log, its head and its folder.
const SYNC_COUNT: usize = 5;

const POLICY: &str = r#"
[allow]
commands = ["cargo test", "git status", "git diff", "tail", "ls", "cat"]
[ask]
commands = ["git push"]
[deny]
commands = ["git push --force", "rm -rf"]
read = [".env", "~/.ssh", "*.pem"]
"#;

pub fn call() -> Result {
    let folder = tempfile::tempdir()?;
    let [store_path, policy, message] =
        ["store", "policy.toml", "message"].map(|name| folder.path().join(name));
    let mut session = store(&store_path, Durability::Written)?.open_or_create("s", folder.path())?;
    let mut prose = Prose::new(0);
    for number in 0..EVENT_COUNT / 4 {
        let (id, turn) = (format!("call-{number}"), format!("turn-{}", number / 25));
        let call = sessionlog::replies::Block::of_call(&*id, "Bash", "{}");
        session.append(HookVerdictRecorded::new("Bash").call_id(&*id))?;
        session.append(HookResultRecorded::new(&*id))?;
        session.append(Draft::new(sessionlog::replies::AssistantReply::new(&*id, [call])).turn(&*turn))?;
        session.append(
            Draft::new(sessionlog::calls::ToolExecEnd::new(&*id, "Bash").output(prose.body())).turn(&*turn),
        )?;
    }
    session.close()?;

    fs::write(&policy, POLICY)?;
    let input = serde_json::json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": folder.path(), "tool_use_id": "call",
        "tool_name": "Bash", "tool_input": {"command": "cargo test -q 2>&1 | tail -20"},
    });
    fs::write(&message, input.to_string())?;
    let arguments = ["hook", "claude-code", "--policy", policy.to_str().ok_or("the path is not Unicode")?];
    let mut file = File::create(folder.path().join("synced"))?;
    let mut sync =
        || (0..SYNC_COUNT).try_for_each(|_| file.write_all(&[1; 400]).and_then(|()| file.sync_data()));

    let entrants = vec![
        entrant("hook claude-code", || child::time_command(&store_path, &arguments, &message)),
        entrant("--version", || child::time_command(&store_path, &["--version"], &message)),
        entrant("as many plain writes and syncs", || timed(|| Ok(sync()?))),
    ];
    let medians = race("One call of the hook, in a session of 100,000 events", 201, 1, entrants)?;
    let ratio = medians[0].saturating_sub(medians[2]).div_duration_f64(medians[1]);
    println!("  Beside its syncs, the hook takes {ratio:.2}× as long as --version.");
    Ok(())
}
