//! Planning a compaction, and recording its summary.

use serde::{Deserialize, Serialize};

use super::requests::Errand;
use super::{Decide, Desk, ModelRequest, Recorded, Ticket};
use crate::compaction::Continuation;
use crate::context::{Api, ModelReply};
use crate::history::{Body, History, Message};
use crate::replies::{BlockKind, Ending};
use crate::schema::marks::is_blank;
use crate::{Actor, Draft, Refusal, Seq};

const ASK_FOR_SUMMARY: &str = "\
Summarise the conversation so far. Your summary will replace it, so keep all that is needed to go on: what the user \
asked for and in which words, what was decided and why, what was done, the files and names involved, and what is \
still open. Call no tool, and write nothing but the summary.";

/// A rough size for planning. The provider's count after the next request replaces it.
const BYTES_PER_TOKEN: u64 = 4;

/// How much of the latest conversation a compaction leaves as it is. It leaves more where a call and its result, or a
/// question with no answer yet, need that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Keep {
    /// This many messages.
    Messages(usize),
    /// As many messages as fit in this many tokens, at about four bytes each.
    Tokens(u64),
}

command! {
    /// Gives the request that summarises all but the latest messages, if there is anything to summarise. Recording
    /// its reply compacts the history. The loop goes on meanwhile.
    pub struct PlanCompaction {
        /// What to leave as it is.
        pub keep: Keep,
        /// The API for which the request gets its `body`.
        pub api: Option<Api>,
    }
}

impl Decide for PlanCompaction {
    type Answer = Option<ModelRequest>;

    fn decide(self, desk: &mut Desk<'_>) -> Result<Self::Answer, Refusal> {
        let Some(mut request) = desk.plan_compaction(self.keep)? else { return Ok(None) };
        request.render_for(self.api.as_ref());
        Ok(Some(request))
    }
}

impl Desk<'_> {
    pub(super) fn compaction_if_due(&mut self) -> Result<Option<ModelRequest>, Refusal> {
        let (limits, progress) = (&self.state.settings.limits, &self.state.progress);
        let Some(max) = limits.max_context_tokens else { return Ok(None) };
        let is_full = self.state.usage.fill.as_ref().is_some_and(|fill| fill.used_tokens >= max);
        // One try between two requests, so that a summary which fails or does not help cannot make the loop spin.
        if !is_full || progress.compaction_tried_at > progress.last_reply_at.max(progress.last_request_point)
        {
            return Ok(None);
        }
        self.plan_compaction(Keep::Tokens(limits.keep_tokens.unwrap_or(max / 4)))
    }

    fn plan_compaction(&mut self, keep: Keep) -> Result<Option<ModelRequest>, Refusal> {
        let needed = self.state.first_needed_message();
        let history = self.past.history()?;
        let is_spare =
            |message: &&Message| is_summary(message) || needed.is_none_or(|needed| message.id < needed);
        let spare = history.messages().take_while(is_spare).count();
        let count = history.safe_cut(spare.min(history.messages().count() - count_to_keep(history, keep)));
        let covered = || history.messages().take(count);
        let gains = covered().any(|message| !matches!(message.body, Body::Summary(_) | Body::System(_)));
        let Some(through) = covered().last().filter(|_| gains).map(|message| message.id) else {
            return Ok(None);
        };

        let context = self.context(Some(count))?.with_question(ASK_FOR_SUMMARY);
        Ok(Some(ModelRequest::new(self.ticket(Errand::Summary { through }), context)))
    }

    /// Compacts with a reply's text if that can still be done, and charges the reply either way.
    pub(super) fn record_summary(
        &mut self,
        ticket: &Ticket,
        through: Seq,
        model_reply: ModelReply,
        key: &str,
    ) -> Result<Recorded, Refusal> {
        let state = self.state;
        let turn_id = state.turns.last().map_or_else(|| state.current_turn(), |turn| turn.turn_id.clone());
        let blocks = model_reply.reply.blocks.iter().filter(|block| block.kind == BlockKind::Text);
        let text: String = blocks.map(|block| block.text.as_str()).collect();
        let history = self.past.history()?;
        let is_outdated = state.conversation.reshaped_at_seq > Some(ticket.point)
            || history.cut_through(through).is_err()
            || history.was_edited(Some(through), ticket.point);
        let fault = if is_blank(&text) || model_reply.reply.ending() != Ending::Whole {
            Some("The summary was empty or not whole.")
        } else {
            is_outdated.then_some("The history changed while it was being summarised.")
        };

        if let Some(fault) = fault {
            self.write_failed_attempt(ticket, &turn_id, fault, true);
        } else {
            let kept = history.messages().skip_while(|message| message.id != through).skip(1);
            let tokens = kept.map(tokens_of).fold(text.len() as u64 / BYTES_PER_TOKEN, u64::saturating_add);
            let compaction = Continuation::new(text.trim())
                .through_message(through)
                .basis_seq(ticket.point)
                .before_tokens(state.usage.fill.as_ref().map(|fill| fill.used_tokens))
                .after_tokens(tokens);
            self.write(Draft::new(compaction).turn(&turn_id).actor(Actor::system()));
        }
        self.write_usage(ticket, &turn_id, model_reply.usage, model_reply.itemized, key, 0);
        Ok(if fault.is_some() { Recorded::Unused } else { Recorded::Added })
    }
}

fn is_summary(message: &Message) -> bool {
    matches!(message.body, Body::Summary(_))
}

fn count_to_keep(history: &History, keep: Keep) -> usize {
    let latest_first = history.messages().rev();
    match keep {
        Keep::Messages(count) => latest_first.take(count).count(),
        Keep::Tokens(mut room) => {
            let fits =
                |message: &&Message| room.checked_sub(tokens_of(message)).map(|left| room = left).is_some();
            latest_first.take_while(fits).count()
        }
    }
}

fn tokens_of(message: &Message) -> u64 {
    let bytes = match &message.body {
        Body::Assistant(reply) => {
            reply.pieces.iter().map(|it| it.block.text.len() + it.block.input.len()).sum()
        }
        _ => message.content().len(),
    };
    let blobs = match &message.body {
        Body::Tool(result) => result
            .output_blob
            .iter()
            .chain(&result.error_blob)
            .map(|blob| blob.bytes)
            .fold(0, u64::saturating_add),
        _ => 0,
    };
    (bytes as u64).saturating_add(blobs).div_ceil(BYTES_PER_TOKEN)
}
