//! Commands that the person typed.

use serde::{Deserialize, Serialize};

use crate::rules::Rules;
use crate::schema::records;
use crate::{Event, Kind, Payload, Projection, Seq, Timestamp};

records! {
    /// Adds a command to the terminal history, verbatim. Repeats are kept.
    pub struct TerminalCommandRecorded {
        /// What the person typed.
        command: String => not_blank,
        ..
    }
}

impl Rules for TerminalCommandRecorded {}

/// The commands that the person typed. Folded on demand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalHistory {
    commands: Vec<String>,
    /// The sequence and time of each.
    #[serde(default)]
    recorded: Vec<(Seq, Timestamp)>,
}

/// A command that the person typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TerminalCommand<'a> {
    /// The event that recorded it, which tells repeats apart.
    pub id: Seq,
    /// When it was typed.
    pub at: Timestamp,
    /// What was typed.
    pub command: &'a str,
}

impl TerminalHistory {
    /// The commands, newest first.
    pub fn recent(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().rev().map(String::as_str)
    }

    /// The same, each with its id and time.
    pub fn entries(&self) -> impl Iterator<Item = TerminalCommand<'_>> {
        let recorded = self.recorded.iter().rev();
        self.recent().zip(recorded).map(|(command, &(id, at))| TerminalCommand { id, at, command })
    }
}

impl Projection for TerminalHistory {
    const NAME: &str = "sessionlog-terminal";
    const VERSION: u32 = 2;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if let Payload::TerminalCommandRecorded(typed) = &event.payload {
            self.commands.push(typed.command.clone());
            self.recorded.push((event.sequence, event.time));
        }
    }

    fn wants(kind: Kind) -> bool {
        kind == Kind::TerminalCommandRecorded
    }
}
