//! Replies, the calls in them, and what became of those.

use sessionlog::calls::{Disposition, ToolExecEnd};
use sessionlog::delegation::AgentHandoff;
use sessionlog::imports::{CallObserved, FileAction, FileChange, ObservedStatus};
use sessionlog::permissions::{Basis, CallAuthorized, Verdict};
use sessionlog::replies::{AssistantReply, BlockKind};
use sessionlog::turns::Part;
use sessionlog::{Actor, CallId, ReplyId, SessionId, TurnId};

use super::{Recorder, UNKNOWN, or_unknown, todos};
use crate::import::batch::OUTPUTS_FOLDER;
use crate::loose::{self, Text, first_of, shapes};

/// Besides the todo tools, those whose input is needed again when their result comes.
const REMEMBERED_TOOLS: [&str; 6] = ["Task", "task", "Agent", "spawn_agent", "create_goal", "update_goal"];

pub(super) struct OpenCall {
    turn_id: TurnId,
    tool: String,
    input: String,
}

/// A call, for what the file says of it after its result.
#[derive(Clone)]
pub(in crate::import) struct CallRef {
    turn_id: TurnId,
    call_id: CallId,
}

impl CallRef {
    /// Starts an event about it.
    pub(in crate::import) fn observed(&self) -> CallObserved {
        CallObserved::new(&self.turn_id, &self.call_id)
    }

    pub(in crate::import) fn is_in_turn_of(&self, other: &Self) -> bool {
        self.turn_id == other.turn_id
    }
}

/// How a call ended, as far as the file shows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::import) enum Outcome {
    #[default]
    Succeeded,
    Failed,
    /// The tool answered while its command was still running.
    Running,
    Denied,
    /// It was canceled, and may have had its effect.
    Stopped,
    /// It was canceled before it started.
    NeverStarted,
}

/// Who allowed or refused a call, as far as the file says.
#[derive(Debug, PartialEq)]
pub(in crate::import) struct Ruling {
    pub(in crate::import) verdict: Verdict,
    pub(in crate::import) actor: Actor,
    /// The agent's own word for what decided.
    pub(in crate::import) source: String,
    pub(in crate::import) reason: String,
}

impl Ruling {
    pub(in crate::import) fn new(verdict: Verdict, actor: Actor, source: &str, reason: &str) -> Self {
        Self { verdict, actor, source: source.into(), reason: reason.into() }
    }

    /// A person's "no", with what they said, if anything.
    pub(in crate::import) fn refused_by_user(source: &str, feedback: &str) -> Self {
        let reason = match feedback.trim() {
            "" => "the user refused it".into(),
            feedback => format!("the user said: {feedback}"),
        };
        Self::new(Verdict::Deny, Actor::user(), source, &reason)
    }

    pub(in crate::import) fn refused_by_system(source: &str, reason: &str) -> Self {
        Self::new(Verdict::Deny, Actor::system(), source, reason)
    }
}

/// What a tool answered.
#[derive(Default)]
pub(in crate::import) struct CallResult<'a> {
    pub(in crate::import) call_id: &'a str,
    pub(in crate::import) outcome: Outcome,
    pub(in crate::import) ruling: Option<Ruling>,
    pub(in crate::import) text: String,
    /// All of the output, if `text` is only its start.
    pub(in crate::import) whole_text: Option<Vec<u8>>,
    pub(in crate::import) parts: Vec<Part>,
    pub(in crate::import) exit_code: Option<i64>,
    pub(in crate::import) changes: Vec<FileChange>,
    /// The id that `TaskCreate` gave out, if the file has it apart from the text.
    pub(in crate::import) created_task: &'a str,
}

/// A change to a file, with the hunks of a unified diff but not its heading. `None` if no file is named.
pub(in crate::import) fn file_change(path: &str, action: FileAction, diff: &str) -> Option<FileChange> {
    let hunks =
        if diff.starts_with("@@") { diff } else { diff.find("\n@@").map_or(diff, |at| &diff[at + 1..]) };
    (!path.trim().is_empty()).then(|| FileChange::new(path, action).diff(hunks))
}

shapes! {
    struct Input<'a> {
        "prompt" => prompt: Text<'a>,
        "message" => message: Text<'a>,
        "description" => description: Text<'a>,
        "subagent_type" => subagent_type: Text<'a>,
        "agent_type" => agent_type: Text<'a>,
        "model" => model: Text<'a>,
        "objective" => objective: Text<'a>,
        "token_budget" => token_budget: u64,
        "status" => status: Text<'a>,
    }
}

impl Recorder {
    /// Records a reply, or a part of one. A reply without blocks is left out.
    pub(in crate::import) fn reply(&mut self, reply: AssistantReply) {
        if reply.blocks.is_empty() {
            return;
        }
        let turn_id = self.turn().id.clone();
        let mut elsewhere = Vec::new();
        for block in reply.blocks.iter().filter(|block| block.kind == BlockKind::ToolCall) {
            let Some(call_id) = block.call_id.clone() else { continue };
            let tool = block.tool_name.clone();
            let is_needed = todos::TOOLS.contains(&&*tool) || REMEMBERED_TOOLS.contains(&&*tool);
            let input = if is_needed { block.input.clone() } else { String::new() };
            if !self.directory.is_empty() {
                elsewhere.push(CallObserved::new(&turn_id, &call_id).directory(&self.directory));
            }
            self.open_calls.insert(call_id, OpenCall { turn_id: turn_id.clone(), tool, input });
        }
        self.turn().has_reply = true;
        self.has_history = true;
        self.push_in_turn(reply, Actor::agent());
        for observed in elsewhere {
            self.push(observed, None);
        }
    }

    /// The other agent's id for a call, or a new one if it gave none.
    pub(in crate::import) fn call_id(&mut self, given: &str) -> CallId {
        self.given_or_new(given, "call").into()
    }

    /// The same for a reply.
    pub(in crate::import) fn reply_id(&mut self, given: &str) -> ReplyId {
        self.given_or_new(given, "reply").into()
    }

    fn given_or_new(&mut self, given: &str, noun: &str) -> String {
        if given.trim().is_empty() {
            self.new_id_count += 1;
            return format!("imported-{noun}-{}", self.new_id_count);
        }
        given.trim().into()
    }

    /// The tool of a call that has no result yet.
    pub(in crate::import) fn open_tool(&self, call_id: &str) -> Option<&str> {
        self.open_calls.get(call_id.trim()).map(|call| &*call.tool)
    }

    /// A call that has no result yet.
    pub(in crate::import) fn open_call(&self, call_id: &str) -> Option<CallRef> {
        let (call_id, call) = self.open_calls.get_key_value(call_id.trim())?;
        Some(CallRef { turn_id: call.turn_id.clone(), call_id: call_id.clone() })
    }

    /// Records whether a call that has no result yet is held back or under way.
    pub(in crate::import) fn note_progress(&mut self, call_id: &str, has_started: bool) {
        let status = if has_started { ObservedStatus::Running } else { ObservedStatus::NeverStarted };
        if let Some(call) = self.open_call(call_id) {
            self.push(call.observed().status(status), None);
        }
    }

    /// Records who decided about a call.
    pub(in crate::import) fn rule(&mut self, call: &CallRef, ruling: Ruling) {
        let verdict = CallAuthorized::new(&call.call_id, ruling.verdict, Basis::Reported);
        self.push_into(
            call.turn_id.clone(),
            verdict.basis_id(ruling.source).reason(ruling.reason),
            ruling.actor,
        );
    }

    /// The open call that gave a sub-agent this prompt.
    pub(in crate::import) fn call_with_prompt(&self, prompt: &str) -> Option<CallId> {
        let has_prompt = |call: &OpenCall| loose::parse::<Input>(&call.input).prompt == prompt;
        self.open_calls
            .iter()
            .filter(|(_, call)| !prompt.is_empty() && has_prompt(call))
            .map(|(id, _)| id)
            .min()
            .cloned()
    }

    /// Links a sub-agent's session. It has to come before the result of the call that started it.
    pub(in crate::import) fn hand_off(&mut self, call_id: Option<&str>, child: &SessionId) {
        let call = call_id.and_then(|id| self.open_calls.get(id.trim()));
        let (turn_id, input) = match call {
            Some(call) => (call.turn_id.clone(), call.input.clone()),
            None => (self.turn().id.clone(), String::new()),
        };
        let input: Input = loose::parse(&input);
        let task = first_of([&input.description, &input.prompt, &input.message]);
        let task = if task.trim().is_empty() { "(task not recorded)" } else { task };
        let agent = or_unknown(first_of([&input.subagent_type, &input.agent_type]));
        let handoff = AgentHandoff::new(
            child.as_str(),
            child,
            "t1",
            agent,
            &self.session_id,
            &turn_id,
            "main",
            task,
            UNKNOWN,
            or_unknown(&input.model),
        );
        self.push_into(
            turn_id,
            handoff.tool_call_id(call_id.map(|id| CallId::from(id.trim()))),
            Actor::agent(),
        );
    }

    pub(in crate::import) fn result(&mut self, result: CallResult<'_>) {
        let CallResult {
            call_id,
            outcome,
            ruling,
            text,
            whole_text,
            parts,
            exit_code,
            changes,
            created_task,
        } = result;
        let call_id = self.call_id(call_id);
        let call = self.open_calls.remove(&call_id).unwrap_or_else(|| OpenCall {
            turn_id: self.turn().id.clone(),
            tool: UNKNOWN.into(),
            input: String::new(),
        });
        let succeeded = matches!(outcome, Outcome::Succeeded | Outcome::Running);
        let created = match text.strip_prefix("Task #").and_then(|rest| rest.split_once(" created")) {
            Some((number, _)) if created_task.is_empty() => number.to_owned(),
            _ => created_task.to_owned(),
        };
        let (disposition, status) = match outcome {
            Outcome::Succeeded | Outcome::Failed => (Disposition::Ran, None),
            Outcome::Running => (Disposition::Ran, Some(ObservedStatus::Running)),
            Outcome::Denied => (Disposition::Denied, None),
            Outcome::Stopped => (Disposition::Canceled, None),
            Outcome::NeverStarted => (Disposition::Canceled, Some(ObservedStatus::NeverStarted)),
        };
        let named = CallRef { turn_id: call.turn_id.clone(), call_id: call_id.clone() };
        if let Some(ruling) = ruling {
            self.rule(&named, ruling);
        }
        let end = ToolExecEnd::new(call_id, &call.tool).succeeded(succeeded).disposition(disposition);
        let blob = whole_text.map(|bytes| self.blob(OUTPUTS_FOLDER, "text/plain", bytes));
        let end = if succeeded {
            end.output(text).output_truncated(blob.is_some()).output_blob(blob)
        } else {
            end.error(text).error_truncated(blob.is_some()).error_blob(blob)
        };
        self.push_into(call.turn_id.clone(), end.parts(parts).exit_code(exit_code), None);
        if status.is_some() || !changes.is_empty() {
            self.push(named.observed().status(status).changes(changes), None);
        }
        if succeeded {
            self.take_effect(&call, &created);
        }
    }

    fn take_effect(&mut self, call: &OpenCall, created_id: &str) {
        let input = || loose::parse::<Input>(&call.input);
        match &*call.tool {
            "create_goal" => self.set_goal(&input().objective, input().token_budget, Actor::agent()),
            "update_goal" => {
                if let Ok(status) = input().status.parse() {
                    self.goal_status(status, "", Actor::agent());
                }
            }
            tool if todos::TOOLS.contains(&tool) => {
                for event in self.todos.apply(tool, &call.input, created_id) {
                    self.push(event, Actor::agent());
                }
            }
            _ => {}
        }
    }
}
