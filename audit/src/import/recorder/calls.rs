//! Replies, the calls in them, and what became of those.

use sessionlog::calls::{Disposition, ToolExecEnd};
use sessionlog::delegation::AgentHandoff;
use sessionlog::permissions::{Basis, CallAuthorized, Verdict};
use sessionlog::replies::{AssistantReply, BlockKind};
use sessionlog::turns::Part;
use sessionlog::{Actor, CallId, ReplyId, SessionId, TurnId};

use super::{Recorder, UNKNOWN, or_unknown, todos};
use crate::loose::{self, Text, first_of, shapes};

/// Besides the todo tools, those whose input is needed again when their result comes.
const REMEMBERED_TOOLS: [&str; 5] = ["Task", "Agent", "spawn_agent", "create_goal", "update_goal"];

pub(super) struct OpenCall {
    turn_id: TurnId,
    tool: String,
    input: String,
}

/// How a call ended, as far as the file shows.
#[derive(Debug, PartialEq)]
pub(in crate::import) enum Outcome {
    Succeeded,
    /// It succeeded, and the file says that a person agreed to it.
    Approved,
    Failed,
    Denied(Actor),
    Canceled,
}

/// What a tool answered.
pub(in crate::import) struct CallResult<'a> {
    pub(in crate::import) call_id: &'a str,
    pub(in crate::import) outcome: Outcome,
    pub(in crate::import) text: String,
    pub(in crate::import) parts: Vec<Part>,
    pub(in crate::import) exit_code: Option<i64>,
    /// The id that `TaskCreate` gave out, if the file has it apart from the text.
    pub(in crate::import) created_task: &'a str,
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
        for block in reply.blocks.iter().filter(|block| block.kind == BlockKind::ToolCall) {
            let Some(call_id) = block.call_id.clone() else { continue };
            let tool = block.tool_name.clone();
            let is_needed = todos::TOOLS.contains(&&*tool) || REMEMBERED_TOOLS.contains(&&*tool);
            let input = if is_needed { block.input.clone() } else { String::new() };
            self.open_calls.insert(call_id, OpenCall { turn_id: turn_id.clone(), tool, input });
        }
        self.turn().has_reply = true;
        self.has_history = true;
        self.push_in_turn(reply, Actor::agent());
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
        let CallResult { call_id, outcome, text, parts, exit_code, created_task } = result;
        let call_id = self.call_id(call_id);
        let call = self.open_calls.remove(&call_id).unwrap_or_else(|| OpenCall {
            turn_id: self.turn().id.clone(),
            tool: UNKNOWN.into(),
            input: String::new(),
        });
        let succeeded = matches!(outcome, Outcome::Succeeded | Outcome::Approved);
        let created = match text.strip_prefix("Task #").and_then(|rest| rest.split_once(" created")) {
            Some((number, _)) if created_task.is_empty() => number.to_owned(),
            _ => created_task.to_owned(),
        };
        let (decision, disposition) = match outcome {
            Outcome::Succeeded | Outcome::Failed => (None, Disposition::Ran),
            Outcome::Approved => (Some((Verdict::Allow, Actor::user())), Disposition::Ran),
            Outcome::Denied(actor) => (Some((Verdict::Deny, actor)), Disposition::Denied),
            Outcome::Canceled => (None, Disposition::Canceled),
        };
        if let Some((verdict, actor)) = decision {
            self.push_into(
                call.turn_id.clone(),
                CallAuthorized::new(&call_id, verdict, Basis::Reported),
                actor,
            );
        }
        let end = ToolExecEnd::new(call_id, &call.tool).succeeded(succeeded).disposition(disposition);
        let end = if succeeded { end.output(text) } else { end.error(text) };
        self.push_into(call.turn_id.clone(), end.parts(parts).exit_code(exit_code), None);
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
