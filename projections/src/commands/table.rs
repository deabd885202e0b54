//! Every command by name, for callers that have it as data.

use serde::{Deserialize, Serialize};

use super::*;
use crate::refusal::refusal;
use crate::{Json, Refusal};

macro_rules! table {
    ($($name:literal $type:ident;)+) => {
        /// Any command. In JSON it is an object with one key, the command's name.
        #[derive(Debug, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[allow(missing_docs, clippy::large_enum_variant)]
        pub enum AnyCommand {
            $(#[serde(rename = $name)] $type($type),)+
        }

        #[derive(Debug, Serialize)]
        #[serde(untagged)]
        #[allow(clippy::large_enum_variant)]
        enum AnyAnswer {
            $($type(<$type as Decide>::Answer),)+
        }

        $(impl From<$type> for Command {
            fn from(command: $type) -> Self {
                Self(AnyCommand::$type(command))
            }
        })+

        impl Decide for AnyCommand {
            type Answer = Answer;

            fn looks_around(&self) -> bool {
                match self {
                    $(Self::$type(command) => command.looks_around(),)+
                }
            }

            fn mail(&self) -> Mail {
                match self {
                    $(Self::$type(command) => command.mail(),)+
                }
            }

            fn prepare(&self, desk: &mut Desk<'_>) -> Result<(), Refusal> {
                match self {
                    $(Self::$type(command) => command.prepare(desk),)+
                }
            }

            fn decide(self, desk: &mut Desk<'_>) -> Result<Answer, Refusal> {
                desk.memory.answers_as_data = true;
                let answer = match self {
                    $(Self::$type(command) => command.decide(desk).map(AnyAnswer::$type),)+
                };
                desk.memory.answers_as_data = false;
                answer.map(Answer)
            }
        }

        /// The schema of each command's answer.
        #[cfg(test)]
        pub(crate) fn answer_schemas(generator: &mut schemars::SchemaGenerator) -> Vec<(&'static str, schemars::Schema)> {
            vec![$(($name, generator.subschema_for::<<$type as Decide>::Answer>()),)+]
        }
    };
}

table! {
    "next_step" NextStep;
    "reply" RecordReply;
    "fail_request" FailRequest;
    "authorize" Authorize;
    "start" Start;
    "finish" Finish;
    "apply_tool" ApplyTool;
    "answer" AnswerRequest;
    "wait" AwaitNews;
    "take_over" TakeOver;

    "send" SendMessage;
    "send_queued_input" SendQueuedInput;
    "cancel" Cancel;
    "rewind" Rewind;
    "plan_compaction" PlanCompaction;

    "ensure_goal" EnsureGoal;
    "pause" Pause;
    "resume" Resume;
    "abandon_goal" AbandonGoal;

    "start_child" StartChild;
    "hand_back" HandBack;
    "supersede_run" SupersedeRun;
    "record_task_result" RecordTaskResult;

    "next_call" NextCall;
    "settle_calls" SettleCalls;
    "context" GetContext;
    "append" Append;
    "state" GetState;
}

/// Something that a session can be told to do, as data. `docs/drive.md` lists the commands.
///
/// Each does what the session's method for it does, through the same code.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Command(pub(super) AnyCommand);

/// What a [`Command`] gives. Serialise it to read it.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Answer(AnyAnswer);

impl Command {
    /// Reads a command: `{"send": {"message": {"content": "Hello"}}}`.
    ///
    /// # Errors
    ///
    /// `invalid`, naming the command or field that is unknown, missing or of the wrong shape.
    pub fn from_json(json: &str) -> Result<Self, Refusal> {
        let mut json = json.trim_start_matches('\u{feff}').into();
        // JavaScript and Python write these for text that was cut inside a character.
        Json::replace_lone_surrogates(&mut json);
        serde_json::from_str(&json).map_err(|error| refusal!(Invalid, "this is no command: {error}"))
    }
}

impl From<Command> for AnyCommand {
    fn from(command: Command) -> Self {
        command.0
    }
}
