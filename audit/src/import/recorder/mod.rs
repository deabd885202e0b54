//! Turns what the formats have in common into drafts. It does no I/O, so reading the same
//! records again brings it back to the same state, which is how a grown file is resumed.

mod calls;
mod goal;
mod media;
mod todos;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::value::RawValue;
use sessionlog::compaction::Continuation;
use sessionlog::permissions::{PermissionMode, SessionPermissionModeUpdated};
use sessionlog::session::{
    SessionCleared, SessionModelRouteUpdated, SessionTitleUpdated, SessionVcsUpdated, TitleSource,
    clean_title, fallback_title,
};
use sessionlog::turns::{Origin, Part, TurnDone, UserMessage};
use sessionlog::usage::TurnProviderUsageReported;
use sessionlog::{Actor, CallId, Cost, Draft, IntoField, Payload, SessionId, Timestamp, TurnId};

use self::calls::OpenCall;
pub(super) use self::calls::{CallRef, CallResult, Outcome, Ruling, file_change};
use self::goal::Goal;
pub(super) use self::media::Blob;
use self::todos::Todos;
use super::header::{Header, fingerprint};
use crate::loose::{Count, Members, Raw};
use crate::view::{UNKNOWN_TIME, slash_command};

/// Fills a field that our events require and the file does not give.
const UNKNOWN: &str = "unknown";
const FALLBACK_TITLE_CHARS: usize = 80;
const MAX_TITLE_CHARS: usize = 200;

pub(super) fn or_unknown(text: &str) -> &str {
    if text.trim().is_empty() { UNKNOWN } else { text }
}

/// What one record comes to. With no drafts and no wish to be kept, it is a duplicate.
#[derive(Default)]
pub(super) struct Mapped {
    pub(super) drafts: Vec<Draft>,
    /// Whether the record says more than its drafts do.
    pub(super) keep: bool,
    /// Whether it is kept because the mapper has no rule for its type.
    pub(super) is_unknown: bool,
    /// The fields that the mapper has no rule for, by their paths.
    pub(super) unknown_fields: Vec<(String, Box<RawValue>)>,
    /// What the drafts name and the session does not have yet.
    pub(super) blobs: Vec<Blob>,
    /// The request that it is a part of the response to.
    pub(super) request_id: String,
    /// If it opens a turn, the turn before that.
    pub(super) follows: Option<TurnId>,
    /// If it opens a turn, how many of its drafts belong to the time before.
    pub(super) opens_turn_at: Option<usize>,
    /// The conversation was wound back to the end of this turn.
    pub(super) rewind_to: Option<TurnId>,
    pub(super) time: Timestamp,
    /// Whether the time is the record's own, and not that of the one before.
    pub(super) is_timed: bool,
    /// Whether the file marks it as a copy of another session's history.
    pub(super) inherited: bool,
    pub(super) has_malformed_count: bool,
}

impl Mapped {
    pub(super) fn unknown_fields_as_json(&self) -> Option<String> {
        let fields: BTreeMap<_, _> = self.unknown_fields.iter().map(|(name, value)| (name, value)).collect();
        serde_json::to_string(&fields).ok().filter(|_| !fields.is_empty())
    }
}

/// The tokens of one model call. The four figures are disjoint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tokens {
    pub(super) uncached_input: u64,
    pub(super) output: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
}

impl Tokens {
    /// From figures whose input includes both of the cache's.
    pub(super) fn of_inclusive(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let uncached_input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { uncached_input, output, cache_read, cache_write }
    }

    pub(super) fn input(self) -> u64 {
        self.uncached_input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// Combines each figure with the other's.
    pub(super) fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            uncached_input: combine(self.uncached_input, other.uncached_input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
        }
    }
}

struct Turn {
    id: TurnId,
    previous: Option<TurnId>,
    has_prompt: bool,
    has_reply: bool,
    is_over: bool,
    model_calls: u64,
}

/// The mapping of one session.
pub(super) struct Recorder {
    session_id: SessionId,
    workspace: String,
    /// Where the agent works now, if that is not the workspace.
    directory: String,
    /// The refs of the blobs that the session has.
    blob_refs: HashSet<u64>,
    mapped: Mapped,
    turn: Option<Turn>,
    turn_ids: HashSet<u64>,
    /// For each turn with a prompt that is still in the history, the turn before it.
    turns_before_prompts: Vec<Option<TurnId>>,
    /// After a rollback, the turn that the next one follows.
    rolled_back_to: Option<Option<TurnId>>,
    has_history: bool,
    open_calls: HashMap<CallId, OpenCall>,
    new_id_count: u64,
    todos: Todos,
    goal: Option<Goal>,
    goal_count: u64,
    title: String,
    model: String,
    source_mode: String,
    branch: String,
}

/// Notes a setting, and says whether that is news.
fn changes(setting: &mut String, value: &str) -> bool {
    let is_new = !value.trim().is_empty() && setting != value;
    if is_new {
        value.clone_into(setting);
    }
    is_new
}

impl Recorder {
    pub(super) fn new(header: &Header) -> Self {
        Self {
            session_id: header.id.clone(),
            workspace: header.workspace.clone(),
            directory: String::new(),
            blob_refs: HashSet::new(),
            mapped: Mapped { time: header.started.unwrap_or(UNKNOWN_TIME), ..Mapped::default() },
            turn: None,
            turn_ids: HashSet::new(),
            turns_before_prompts: Vec::new(),
            rolled_back_to: None,
            has_history: false,
            open_calls: HashMap::new(),
            new_id_count: 0,
            todos: Todos::default(),
            goal: None,
            goal_count: 0,
            title: String::new(),
            model: String::new(),
            source_mode: String::new(),
            branch: String::new(),
        }
    }

    /// Starts on a record. One without a time takes that of the record before it.
    pub(super) fn begin(&mut self, time: Option<Timestamp>, inherited: bool) {
        self.mapped.is_timed = time.is_some();
        self.mapped.time = time.unwrap_or(self.mapped.time);
        self.mapped.inherited = inherited;
    }

    /// Ends the record.
    pub(super) fn take(&mut self) -> Mapped {
        let next = Mapped { time: self.mapped.time, ..Mapped::default() };
        std::mem::replace(&mut self.mapped, next)
    }

    /// Has the record stored as it is, beside whatever it was mapped to.
    pub(super) fn keep(&mut self) {
        self.mapped.keep = true;
    }

    /// Keeps a record of a type that the mapper has no rule for.
    pub(super) fn keep_unknown(&mut self) {
        self.mapped.keep = true;
        self.mapped.is_unknown = true;
    }

    /// Keeps the fields that a shape has no place for, unless they are empty. `path` is the shape's, with a dot.
    pub(super) fn keep_fields(&mut self, path: &str, fields: &Members<'_>) {
        for (name, value) in &fields.0 {
            if !matches!(value.get(), "null" | "\"\"" | "[]" | "{}") {
                self.mapped.unknown_fields.push((format!("{path}{name}"), (*value).to_owned()));
            }
        }
    }

    /// Marks the record as a copy of another session's history.
    pub(super) fn inherit(&mut self) {
        self.mapped.inherited = true;
    }

    /// Says which request the record answers, so that a copy of it is known by that.
    pub(super) fn answers_request(&mut self, request_id: &str) {
        request_id.clone_into(&mut self.mapped.request_id);
    }

    /// Adds an event that needs no turn.
    pub(super) fn push(&mut self, payload: impl Into<Payload>, actor: impl Into<Option<Actor>>) {
        self.push_into(self.turn_id(), payload, actor);
    }

    pub(super) fn push_in_turn(&mut self, payload: impl Into<Payload>, actor: impl Into<Option<Actor>>) {
        self.turn();
        self.push(payload, actor);
    }

    fn push_into(
        &mut self,
        turn_id: impl IntoField<Option<TurnId>>,
        payload: impl Into<Payload>,
        actor: impl Into<Option<Actor>>,
    ) {
        self.mapped.drafts.push(Draft::new(payload).turn(turn_id).actor(actor).time(self.mapped.time));
    }

    pub(super) fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    pub(super) fn time(&self) -> Timestamp {
        self.mapped.time
    }

    pub(super) fn turn_id(&self) -> Option<TurnId> {
        self.turn.as_ref().map(|turn| turn.id.clone())
    }

    fn turn(&mut self) -> &mut Turn {
        match self.turn {
            Some(ref mut turn) => turn,
            None => self.open_turn(""),
        }
    }

    fn open_turn(&mut self, given_id: &str) -> &mut Turn {
        self.mapped.opens_turn_at.get_or_insert(self.mapped.drafts.len());
        let mut id = given_id.trim().to_owned();
        let mut number = self.turn_ids.len();
        while id.is_empty() || !self.turn_ids.insert(fingerprint(&id)) {
            number += 1;
            id = format!("t{number}");
        }
        let previous = self.rolled_back_to.take().unwrap_or_else(|| self.turn_id());
        self.mapped.follows.clone_from(&previous);
        self.turn.insert(Turn {
            id: id.into(),
            previous,
            has_prompt: false,
            has_reply: false,
            is_over: false,
            model_calls: 0,
        })
    }

    /// Starts a turn under the other agent's id for it, or the next of ours if that is blank or taken.
    pub(super) fn start_turn(&mut self, given_id: &str) {
        self.complete_turn();
        self.open_turn(given_id);
    }

    /// Starts a turn for a prompt, unless the current one holds nothing yet but context for it.
    pub(super) fn start_turn_unless_fresh(&mut self) {
        if self.turn.as_ref().is_none_or(|turn| turn.has_prompt || turn.has_reply || turn.is_over) {
            self.start_turn("");
        }
    }

    pub(super) fn start_turn_if_over(&mut self) {
        if self.turn.as_ref().is_none_or(|turn| turn.is_over) {
            self.start_turn("");
        }
    }

    pub(super) fn complete_turn(&mut self) {
        if self.turn.as_ref().is_some_and(|turn| !turn.is_over) {
            self.end_turn(TurnDone::new(), None);
        }
    }

    pub(super) fn end_turn(&mut self, ending: impl Into<Payload>, actor: impl Into<Option<Actor>>) {
        self.turn().is_over = true;
        self.push(ending, actor);
    }

    pub(super) fn rewind_to(&mut self, turn_id: TurnId) {
        self.mapped.rewind_to = Some(turn_id);
    }

    /// How many prompts the history has.
    pub(super) fn prompt_count(&self) -> usize {
        self.turns_before_prompts.len()
    }

    /// Takes all but the first `count` prompts, with what followed them, out of the history.
    pub(super) fn keep_prompts(&mut self, count: usize) {
        let Some(turn_before) = self.turns_before_prompts.get(count).cloned() else { return };
        self.turns_before_prompts.truncate(count);
        self.complete_turn();
        match &turn_before {
            Some(turn_id) => self.rewind_to(turn_id.clone()),
            // A rewind needs a message that stays.
            None => self.push(SessionCleared::new(), Actor::user()),
        }
        self.rolled_back_to = Some(turn_before);
    }

    /// Starts a turn under the id of the prompt that opens it, so that it is the same after a rewrite.
    pub(super) fn prompt(&mut self, id: &str, text: String, parts: Vec<Part>) {
        self.start_turn(id);
        self.user_message(Origin::Human, text, parts);
    }

    pub(super) fn user_message(&mut self, origin: Origin, text: String, parts: Vec<Part>) {
        if text.trim().is_empty() && parts.is_empty() {
            return self.keep();
        }
        let is_human = origin == Origin::Human;
        let turn = self.turn();
        if is_human && !std::mem::replace(&mut turn.has_prompt, true) {
            let previous = turn.previous.clone();
            self.turns_before_prompts.push(previous);
        }
        self.has_history = true;
        let actor = if is_human { Actor::user() } else { Actor::system() };
        let title =
            (self.title.is_empty() && !self.mapped.inherited).then(|| title_of(origin, &text)).flatten();
        self.push(UserMessage::new(text).origin(origin).parts(parts), actor);
        if let Some(title) = title {
            self.set_title(&title, TitleSource::Fallback);
        }
    }

    /// A count that is not a whole number is taken as 0, and its record kept.
    pub(super) fn counts<const N: usize>(&mut self, counts: [Count; N]) -> [u64; N] {
        self.mapped.has_malformed_count |= counts.iter().any(|count| count.is_malformed);
        self.mapped.keep |= self.mapped.has_malformed_count;
        counts.map(|count| count.value)
    }

    /// Starts a usage report for this turn's next model call, or again for its last.
    pub(super) fn usage_report(&mut self, model: &str, is_next_call: bool) -> TurnProviderUsageReported {
        let turn = self.turn();
        turn.model_calls += u64::from(is_next_call);
        TurnProviderUsageReported::new(turn.model_calls.max(1), 1).model(model)
    }

    /// The same with its tokens.
    pub(super) fn tokens_report(
        &mut self,
        model: &str,
        is_next_call: bool,
        tokens: Tokens,
    ) -> TurnProviderUsageReported {
        self.usage_report(model, is_next_call)
            .input_tokens(tokens.input())
            .output_tokens(tokens.output)
            .cache_read_input_tokens(tokens.cache_read)
            .cache_write_input_tokens(tokens.cache_write)
    }

    /// Replaces the history up to a prompt, which stays with all after it. The first is number 0.
    pub(super) fn compact_before(&mut self, prompt: usize, turn_id: &str, continuation: Continuation) {
        let Some(turn_before) = self.turns_before_prompts.get(prompt).cloned() else {
            return self.compact(turn_id, continuation);
        };
        // A frontier that is no turn of the session cuts nothing.
        self.compact_through(turn_before.unwrap_or_else(|| "none".into()), turn_id, continuation);
    }

    /// Replaces the history so far. Without any, as at the top of a resumed file, a summary is only
    /// the first message.
    pub(super) fn compact(&mut self, turn_id: &str, continuation: Continuation) {
        if !self.has_history {
            self.keep();
            return self.user_message(Origin::Injected, continuation.rendered_summary, Vec::new());
        }
        let frontier = self.turn().id.clone();
        self.compact_through(frontier, turn_id, continuation);
    }

    fn compact_through(&mut self, frontier: TurnId, turn_id: &str, continuation: Continuation) {
        let turn_count = self.turn_ids.len() as u64;
        // The frontier covers a whole turn, so what follows the summary needs a turn of its own.
        self.start_turn(turn_id);
        self.push(
            continuation.frontier_turn_id(frontier).consolidated_turn_count(turn_count),
            Actor::system(),
        );
    }

    pub(super) fn set_title(&mut self, text: &str, source: TitleSource) {
        let title = clean_title(text, MAX_TITLE_CHARS);
        self.mapped.keep |= text.chars().count() > MAX_TITLE_CHARS;
        if changes(&mut self.title, &title) {
            self.push(SessionTitleUpdated::new(title).source(source), None);
        }
    }

    pub(super) fn set_model(&mut self, model: &str, provider: &str) {
        if changes(&mut self.model, model) {
            self.push(SessionModelRouteUpdated::new(model).provider(provider), Actor::system());
        }
    }

    pub(super) fn model(&self) -> &str {
        &self.model
    }

    /// The files do not say who chose a mode, so the program that recorded it is the actor.
    pub(super) fn set_mode(&mut self, mode: PermissionMode, source_mode: &str) {
        if changes(&mut self.source_mode, source_mode) {
            self.push(SessionPermissionModeUpdated::new(mode).source_mode(source_mode), Actor::system());
        }
    }

    /// Notes where the agent works, which is the base of the relative paths in its next calls.
    pub(super) fn set_directory(&mut self, directory: &str) {
        if directory == self.workspace {
            self.directory.clear();
        } else if !directory.is_empty() {
            directory.clone_into(&mut self.directory);
        }
    }

    pub(super) fn set_branch(&mut self, branch: &str) {
        if changes(&mut self.branch, branch) {
            self.push(SessionVcsUpdated::new(true).branch(branch), Actor::system());
        }
    }
}

/// A prompt says what a session is about, and so does a slash command that has arguments.
fn title_of(origin: Origin, text: &str) -> Option<String> {
    let topic = if origin == Origin::Human { text } else { slash_command(text)?.1 };
    (!topic.trim().is_empty()).then(|| fallback_title(topic, FALLBACK_TITLE_CHARS, None))
}

/// RFC 3339. Python writes times without an offset, and those are taken as UTC.
pub(super) fn parse_time(text: &str) -> Option<Timestamp> {
    if text.is_empty() { None } else { text.parse().or_else(|_| format!("{text}Z").parse()).ok() }
}

/// A time in milliseconds since 1970, of which 0 is none.
pub(super) fn time_of_millis(millis: Count) -> Option<Timestamp> {
    let nanos = i64::try_from(millis.value).ok()?.checked_mul(1_000_000)?;
    (nanos > 0).then_some(Timestamp(nanos))
}

/// A cost in dollars. Agents write 0 for a model whose price they do not know.
pub(super) fn known_cost(dollars: Raw<'_>) -> Option<Cost> {
    dollars?.get().trim_matches('"').parse().ok().filter(|cost: &Cost| cost.0 > 0)
}

/// Adds a block's text to a message's.
pub(super) fn join_text(text: &mut String, more: impl Into<String> + AsRef<str>) {
    if text.is_empty() {
        *text = more.into();
    } else if !more.as_ref().is_empty() {
        text.extend([if text.ends_with('\n') { "" } else { "\n" }, more.as_ref()]);
    }
}
