//! Commands that the person typed.

use serde::{Deserialize, Serialize};

use crate::rules::Rules;
use crate::schema::records;
use crate::{Event, Kind, Payload, Projection};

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
}

impl TerminalHistory {
    /// The commands, newest first.
    pub fn recent(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().rev().map(String::as_str)
    }
}

impl Projection for TerminalHistory {
    const NAME: &str = "sessionlog-terminal";
    const VERSION: u32 = 1;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if let Payload::TerminalCommandRecorded(typed) = &event.payload {
            self.commands.push(typed.command.clone());
        }
    }

    fn wants(kind: Kind) -> bool {
        kind == Kind::TerminalCommandRecorded
    }
}
