//! The gate through which drafts become events: validate, admit, and once they are written, apply.
//!
//! This is the engine's interface to the rules. Embedders use a session handle instead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::calls::{Finished, concerns_calls};
use crate::event::{BatchKey, Class};
use crate::history::History;
use crate::inbox::{Others, PromptResolved};
use crate::refusal::ensure;
use crate::rules::{Admission, Stop};
use crate::{
    AttachmentId, Batch, Draft, Event, Kind, Payload, Projection, Refusal, RequestId, Seq, SessionId,
    SessionState, Timestamp,
};

const MAX_KEY_BYTES: usize = 256;

/// Who is appending.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// The embedding program.
    Host,
    /// The engine, which alone records artifacts, forks and repairs.
    Engine,
}

/// What a batch comes to.
#[derive(Debug)]
pub enum Staged {
    /// The events to write and then [commit](Ledger::commit). None, if every draft was a no-op.
    Events(Vec<Event>),
    /// The batch was stored before, at these sequences.
    Repeat(Range<Seq>),
}

/// The little that admission rules need of the past, without its bodies.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outline {
    /// Left out of the ledger's second copy until a rule asks for it there.
    pub(crate) history: Option<History>,
    pub(crate) finished: Finished,
    pub(crate) prompts: BTreeMap<RequestId, Option<PromptResolved>>,
    pub(crate) attachments: BTreeSet<AttachmentId>,
}

impl Default for Outline {
    fn default() -> Self {
        let (finished, prompts, attachments) = Default::default();
        Self { history: Some(History::without_bodies()), finished, prompts, attachments }
    }
}

impl Projection for Outline {
    const NAME: &str = "sessionlog-outline";
    const VERSION: u32 = 2;
    const SNAPSHOT: bool = false;

    fn apply(&mut self, event: &Event) {
        if let Some(history) = &mut self.history {
            history.apply(event);
        }
        self.finished.apply(event);
        match &event.payload {
            Payload::PromptOpened(prompt) => _ = self.prompts.insert(prompt.prompt_id.clone(), None),
            Payload::PromptResolved(resolution) => {
                self.prompts.insert(resolution.prompt_id.clone(), Some((**resolution).clone()));
            }
            Payload::AttachmentStaged(staged) => _ = self.attachments.insert(staged.attachment_id.clone()),
            _ => {}
        }
    }
}

#[derive(Debug)]
struct Books {
    state: SessionState,
    outline: Option<Outline>,
}

impl Books {
    fn copy(&self, with_history: bool) -> Self {
        let outline = self.outline.as_ref().map(|outline| Outline {
            history: outline.history.as_ref().filter(|_| with_history).cloned(),
            finished: outline.finished.clone(),
            prompts: outline.prompts.clone(),
            attachments: outline.attachments.clone(),
        });
        Self { state: self.state.clone(), outline }
    }

    /// Applies the events that these books have not seen.
    fn catch_up(&mut self, events: &[Event]) {
        let next = self.state.next_sequence();
        for event in &events[events.partition_point(|event| event.sequence < next)..] {
            self.state.apply(event);
            if let Some(outline) = &mut self.outline {
                outline.apply(event);
            }
        }
    }
}

/// A session's state, and the rules that guard it.
///
/// A batch's later drafts must see its earlier ones, yet a refused or unwritten batch must leave no
/// trace. Copying the state for each batch would cost as much as the state is large, so the ledger
/// keeps a second copy that runs ahead, and copies anew only after a batch was abandoned halfway.
#[derive(Debug)]
pub struct Ledger {
    session_id: SessionId,
    committed: Books,
    /// Only admission rules read it, so it need not know idempotency keys.
    ahead: Option<Books>,
    ahead_has_history: bool,
}

impl Ledger {
    /// A ledger that goes on from `state`.
    pub fn new(session_id: SessionId, state: SessionState) -> Self {
        Self { session_id, committed: Books { state, outline: None }, ahead: None, ahead_has_history: false }
    }

    /// The state after the last committed event.
    pub fn state(&self) -> &SessionState {
        &self.committed.state
    }

    /// Validates and admits a batch, and numbers its events. The state does not change.
    ///
    /// `load_outline` folds the committed events. It is called at most once in the ledger's life.
    ///
    /// # Errors
    ///
    /// The first refusal, or the error of `load_outline`.
    pub fn stage<E: From<Refusal>>(
        &mut self,
        batch: Batch,
        author: Author,
        now: Timestamp,
        mut load_outline: impl FnMut() -> Result<Outline, E>,
    ) -> Result<Staged, E> {
        if let Some(sequences) = self.check_batch(&batch)? {
            return Ok(Staged::Repeat(sequences));
        }
        self.ahead.take_if(|ahead| ahead.state.last_sequence != self.committed.state.last_sequence);
        let count = batch.drafts.len();
        let mut events = Vec::with_capacity(count);
        // Each draft keeps the index of the author's draft that it is, or that it follows from.
        let mut queue: VecDeque<(usize, Draft)> = batch.drafts.into_iter().enumerate().collect();
        while let Some((index, mut draft)) = queue.pop_front() {
            if let Some(request) = self.request_to_put_back(&draft, &events) {
                queue.push_front((index, std::mem::replace(&mut draft, request)));
            }
            match self.admit(&mut draft, author, &Others { earlier: &events, later: &queue }) {
                Ok((sequence, mut followers)) => {
                    events.push(draft.into_event(sequence, now));
                    followers.extend(self.withdrawals(&Others { earlier: &events, later: &queue }));
                    for follower in followers.into_iter().rev() {
                        queue.push_front((index, follower));
                    }
                }
                Err(Stop::NoOp) => {}
                Err(Stop::Refused(refusal)) => return Err(locate(refusal, &draft, index, count).into()),
                Err(Stop::NeedsOutline) => {
                    match self.committed.outline {
                        None => self.committed.outline = Some(load_outline()?),
                        Some(_) => self.ahead_has_history = true,
                    }
                    self.ahead = None;
                    queue.push_front((index, draft));
                }
            }
        }
        let event_count = events.len() as u64;
        if let Some(last) = events.last_mut() {
            last.batch_key = batch.idempotency_key.map(|key| BatchKey { key, event_count });
        }
        Ok(Staged::Events(events))
    }

    /// Applies the events of the last [`stage`](Self::stage), now that they are written.
    pub fn commit(&mut self, events: &[Event]) {
        self.committed.catch_up(events);
        if let Some(ahead) = &mut self.ahead {
            ahead.catch_up(events);
        }
    }

    /// Checks what concerns the batch as a whole, and finds it if it was stored before.
    fn check_batch(&self, batch: &Batch) -> Result<Option<Range<Seq>>, Refusal> {
        let state = self.state();
        state.ensure_readable()?;
        if let Some(key) = &batch.idempotency_key {
            let fits = (1..=MAX_KEY_BYTES).contains(&key.len());
            ensure!(fits, Invalid, "an idempotency key has 1 to {MAX_KEY_BYTES} bytes");
            if let Some(sequences) = state.batch_with_key(key) {
                return Ok(Some(sequences));
            }
        }
        let next = state.next_sequence();
        let expected = batch.expected_sequence.unwrap_or(next);
        ensure!(expected == next, Stale, "expected to append at sequence {expected}, but the next is {next}");
        Ok(None)
    }

    /// The state and outline as they would be after the batch's events so far.
    fn after(&mut self, earlier: &[Event]) -> (&SessionId, &Books) {
        if earlier.is_empty() {
            return (&self.session_id, &self.committed);
        }
        let ahead = self.ahead.get_or_insert_with(|| self.committed.copy(self.ahead_has_history));
        ahead.catch_up(earlier);
        (&self.session_id, ahead)
    }

    /// Gives the draft's sequence, and the drafts that must follow it.
    fn admit(
        &mut self,
        draft: &mut Draft,
        author: Author,
        others: &Others<'_>,
    ) -> Result<(Seq, Vec<Draft>), Stop> {
        let kind = draft.payload.kind();
        match kind.class() {
            Class::Ephemeral => Err(Refusal::invalid("it is ephemeral: publish it")),
            Class::Engine if author == Author::Host => Err(Refusal::invalid("only the engine writes it")),
            Class::Route | Class::Store | Class::Mail => {
                Err(Refusal::invalid("it does not belong in a session's log"))
            }
            _ => draft.validate(),
        }?;
        let (session_id, books) = self.after(others.earlier);
        let begun = books.state.last_sequence.is_some() || kind == Kind::SessionConfigured;
        ensure!(begun, NotFound, "a session's first event must be session_configured");
        let cx = Admission {
            session_id,
            state: &books.state,
            outline: books.outline.as_ref(),
            turn_id: draft.turn_id.as_ref(),
            actor: draft.actor.as_ref(),
            scope: draft.scope.as_ref(),
        };
        draft.payload.rules_mut().admit(&cx)?;
        let next_kind = others.later.front().map(|(_, next)| next.payload.kind());
        let followers = match &draft.payload {
            // A batch that is copied from a log has them already.
            Payload::Continuation(_) if next_kind == Some(Kind::SystemMessageKept) => Vec::new(),
            Payload::Continuation(compaction) => compaction.followers(&cx)?,
            _ => books.state.consequences(draft, others),
        };
        Ok((books.state.next_sequence(), followers.into_iter().map(|it| it.time(draft.time)).collect()))
    }

    fn request_to_put_back(&mut self, draft: &Draft, earlier: &[Event]) -> Option<Draft> {
        let is_answer =
            matches!(draft.payload.kind(), Kind::PermissionResolved | Kind::ExecutionApprovalResolved);
        is_answer.then(|| self.after(earlier).1.state.request_to_put_back(draft)).flatten()
    }

    /// The withdrawals that the batch's latest event calls for.
    fn withdrawals(&mut self, others: &Others<'_>) -> Vec<Draft> {
        let Some((cause, before)) = others.earlier.split_last() else { return Vec::new() };
        let kind = cause.kind();
        // Looking at the state after the event needs the second copy, which most appends do without.
        let may_matter = kind == Kind::GrantAdded || concerns_calls(kind) && kind != Kind::PromptWithdrawn;
        if !may_matter || self.after(before).1.state.pending.is_empty() {
            return Vec::new();
        }
        let withdrawals = self.after(others.earlier).1.state.withdrawals(kind, others);
        withdrawals.into_iter().map(|draft| draft.time(cause.time)).collect()
    }
}

/// Validates an ephemeral draft, and makes the event that watchers get: the `live_index`th that a handle publishes,
/// after the stored event `after`.
///
/// # Errors
///
/// `invalid` if the draft is not valid or not ephemeral.
pub fn ephemeral(mut draft: Draft, after: Seq, live_index: u64, now: Timestamp) -> Result<Event, Refusal> {
    let kind = draft.payload.kind();
    ensure!(kind.is_ephemeral(), Invalid, "{kind} is durable: append it");
    draft.validate().map_err(|refusal| refusal.within(kind))?;
    Ok(Event { live_index: Some(live_index), ..draft.into_event(after, now) })
}

fn locate(refusal: Refusal, draft: &Draft, index: usize, count: usize) -> Refusal {
    let refusal = Refusal { draft_index: Some(index), ..refusal.within(draft.payload.kind()) };
    if count == 1 { refusal } else { refusal.within(format_args!("event {} of the batch", index + 1)) }
}
