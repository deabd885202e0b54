//! What an agent under test talks to, and a plain account of what that has seen.
//!
//! The account knows nothing of the engine's state. It follows only what was said to the model and acknowledged to
//! the person. Each message, response and call gets a number from one counter, and carries it in its text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use fastrand::Rng;

use crate::agent::{Call, Failure};
use crate::context::{Context, ModelReply};
use crate::replies::{AssistantReply, Block};
use crate::usage::TurnProviderUsageReported;
use crate::{Session, SessionId, Timestamp};

pub(super) const MESSAGE: &str = "message #";
/// Starts a message that the session takes in later than it is typed.
pub(super) const DEFERRED_MESSAGE: &str = "message ~";
pub(super) const REPLY: &str = "reply #";

/// Response number `n` costs this many tokens and `n` more, so a charge shows whose it is.
pub(super) const BASE_TOKENS: u64 = 100;

/// Makes the tool and the input of call number `n`.
pub(super) type MakeCall = fn(u64) -> (String, String);

/// The model and the tools of one [schedule](super::Schedules).
pub struct World {
    pub(super) seed: u64,
    pub(super) rng: Rng,
    pub(super) clock: Arc<AtomicI64>,
    make_call: MakeCall,
    last_number: u64,
    /// How many reply ids the server has, which it uses in turn.
    id_count: u64,
    /// Whether the trouble is over, so that the model simply answers.
    pub(super) is_calm: bool,
    /// How many times the agent has been killed.
    pub(super) life: u64,

    pub(super) messages: BTreeMap<u64, Timestamp>,
    pub(super) responses: BTreeMap<u64, Response>,
    pub(super) calls: BTreeMap<(String, String), KnownCall>,
    pub(super) denied_tool: Option<String>,
    pub(super) is_paused: bool,
    /// The sub-agents that a cancel was meant for.
    pub(super) canceled_sessions: BTreeSet<SessionId>,

    pub(super) story: Vec<String>,
    pub(super) violation: Option<String>,
}

pub(super) struct Response {
    pub session: SessionId,
    pub asked_at: Timestamp,
    pub life: u64,
    /// The messages that its request held.
    pub saw: BTreeSet<u64>,
}

pub(super) struct KnownCall {
    pub session: SessionId,
    pub has_run: bool,
    /// Why it may not start.
    pub forbidden: Option<&'static str>,
}

impl World {
    pub(super) fn new(seed: u64, make_call: MakeCall) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            seed,
            id_count: [1, 3, u64::MAX][rng.usize(..3)],
            rng,
            clock: Arc::default(),
            make_call,
            last_number: 0,
            is_calm: false,
            life: 0,
            messages: BTreeMap::new(),
            responses: BTreeMap::new(),
            calls: BTreeMap::new(),
            denied_tool: None,
            is_paused: false,
            canceled_sessions: BTreeSet::new(),
            story: Vec::new(),
            violation: None,
        }
    }

    /// The seed of this schedule.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// A number below `count`, chosen by the seed. Use it to pick which of several waiting jobs comes next.
    pub fn pick(&mut self, count: usize) -> usize {
        self.rng.usize(..count.max(1))
    }

    /// Asks the model. Do that in the step in which `session` gave the request, and record the outcome in any later one.
    ///
    /// The model repeats its ids, is cut off, pauses and refuses.
    ///
    /// # Errors
    ///
    /// It also fails, at a cost.
    pub fn ask_model(&mut self, session: &Session, request: &Context) -> Result<ModelReply, Failure> {
        let (number, asked_at) = (self.next_number(), self.tick());
        let saw = self.read(request);
        self.tell(format_args!("{} asks the model: response {number}, to messages {saw:?}", session.id()));
        self.responses
            .insert(number, Response { session: session.id().clone(), asked_at, life: self.life, saw });

        let id = format!("id-{}", number % self.id_count);
        let usage = TurnProviderUsageReported::new(1, 1).request_id(&id).input_tokens(BASE_TOKENS + number);
        let stop_reason = match if self.is_calm { 99 } else { self.rng.u8(..100) } {
            0..2 => return Err(Failure::fatal("The key is wrong.").usage(usage)),
            2..9 => return Err(Failure::retry("The server is busy.").usage(usage)),
            9..16 => "max_tokens",
            16..19 => "pause_turn",
            19..21 => "refusal",
            _ => "",
        };
        let mut blocks = vec![Block::of_text(format!("{REPLY}{number}."))];
        for index in 0..if self.is_calm { 0 } else { self.rng.u64(..4) } {
            let (tool, input) = (self.make_call)(self.next_number());
            blocks.push(Block::of_call(format!("{id}-{index}"), &tool, &input));
            let forbidden =
                ["max_tokens", "refusal"].contains(&stop_reason).then_some("its reply was not whole");
            self.calls.insert(
                (tool, input),
                KnownCall { session: session.id().clone(), has_run: false, forbidden },
            );
        }
        Ok(ModelReply::from(AssistantReply::new(id, blocks).stop_reason(stop_reason)).usage(usage))
    }

    /// Says that a tool begins to have its effect. Call it in the step in which `start` returned.
    pub fn run_tool(&mut self, call: &Call) {
        let key = (call.tool_name().to_owned(), call.input().to_owned());
        self.tell(format_args!("{} {} runs", key.0, key.1));
        let fault = match self.calls.get_mut(&key) {
            None => Some("the model never made that call"),
            Some(known) if known.has_run => Some("it had run before"),
            Some(known) => {
                known.has_run = true;
                (known.forbidden)
                    .or(self
                        .canceled_sessions
                        .contains(&known.session)
                        .then_some("its sub-agent was canceled"))
                    .or((self.denied_tool.as_ref() == Some(&key.0)).then_some("a deny rule names its tool"))
                    .or(self.is_paused.then_some("the goal is paused"))
            }
        };
        if let Some(fault) = fault {
            self.fail(format!("{} {} ran, although {fault}", key.0, key.1));
        }
    }

    /// Checks that a request tells the conversation in order, and gives the messages in it.
    fn read(&mut self, request: &Context) -> BTreeSet<u64> {
        let (mut messages, mut in_order) = (BTreeSet::new(), Vec::new());
        for message in request.to_anthropic() {
            let text = message.as_str();
            // A summary and a sub-agent's answer quote replies too, but in the user's role.
            if text.contains(r#""role":"assistant""#) {
                in_order.extend(numbers_after(REPLY, text));
            } else {
                in_order.extend(numbers_after(MESSAGE, text));
                messages.extend(numbers_after(MESSAGE, text).chain(numbers_after(DEFERRED_MESSAGE, text)));
            }
        }
        if !in_order.is_sorted() {
            self.fail(format!("the model was told the conversation out of order: {in_order:?}"));
        }
        messages
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Moves the store's clock on, so that the events so far are earlier than the time given.
    pub(super) fn tick(&self) -> Timestamp {
        const MILLISECOND: i64 = 1_000_000;
        Timestamp(self.clock.fetch_add(MILLISECOND, Ordering::Relaxed) + MILLISECOND)
    }

    pub(super) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub(super) fn tell(&mut self, line: impl fmt::Display) {
        self.story.push(line.to_string());
    }

    fn fail(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }
}

pub(super) fn numbers_after<'a>(mark: &'a str, text: &'a str) -> impl Iterator<Item = u64> + 'a {
    text.split(mark).skip(1).filter_map(|rest| rest.split_once('.')?.0.parse().ok())
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("seed", &self.seed).finish_non_exhaustive()
    }
}
