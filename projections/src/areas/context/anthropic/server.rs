//! What Anthropic's server does across replies: its own tool calls, pauses and compaction.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::wire_ids::WireIds;
use crate::context::{Exchange, Item, Object, Step};
use crate::replies::{BlockKind, Ending};
use crate::schema::marks::is_blank;

pub(super) fn is_server_call(block: &Object) -> bool {
    block.tag().ends_with("_tool_use")
}

pub(super) fn is_server_result(block: &Object) -> bool {
    block.tag().ends_with("_tool_result")
}

/// Whether the server paused its own tool loop, and resumes when a request ends with this reply.
pub(in crate::areas::context) fn is_paused(exchange: &Exchange) -> bool {
    let is_the_servers = |step: &Step| is_server_call(&step.native) || is_server_result(&step.native);
    exchange.ending == Ending::Paused && exchange.steps.iter().any(is_the_servers)
}

pub(in crate::areas::context) fn is_signed_compaction(exchange: &Exchange) -> bool {
    let first = exchange.steps.first().map(|step| &step.native);
    first.is_some_and(|block| block.tag() == "compaction" && !is_blank(&block.text("signature")))
}

/// The items that would outlive a signed compaction. A summary must not be trusted with the host's instructions, or
/// with the latest word on the goal and tasks.
#[derive(Clone, Default)]
pub(in crate::areas::context) struct Survivors(Vec<Item>);

impl Survivors {
    /// A signed compaction block takes the place of the messages that it summarises, and must come first. If these
    /// next items hold one, they are made to start there, and this returns true.
    pub(in crate::areas::context) fn start_at_signed_compaction(&mut self, items: &mut Vec<Item>) -> bool {
        let is_start =
            |item: &Item| matches!(item, Item::Assistant(exchange) if is_signed_compaction(exchange));
        let Some(start) = items.iter().rposition(is_start) else {
            self.note(items);
            return false;
        };
        self.note(&items[..start]);
        let survivors = self.0.clone();
        items.drain(..start);
        self.note(items);
        items.splice(1..1, survivors);
        true
    }

    fn note(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::System(_) => {}
                Item::Notice(_) => self.0.retain(|earlier| !matches!(earlier, Item::Notice(_))),
                _ => continue,
            }
            self.0.push(item.clone());
        }
    }
}

/// Follows the server's own work from one reply to the next.
#[derive(Clone, Default)]
pub(in crate::areas::context) struct ServerWork {
    running: BTreeSet<String>,
    is_under_way: bool,
}

impl ServerWork {
    /// False for a reply that said nothing while the server's work was under way. It is left out, so that the request
    /// before it is sent again as it was. Asking the model to continue would end that work.
    pub(in crate::areas::context) fn keeps(&mut self, item: &Item) -> bool {
        let Item::Assistant(exchange) = item else {
            if !matches!(item, Item::Notice(_)) {
                *self = Self::default();
            }
            return true;
        };
        let says_nothing = |step: &Step| {
            matches!(step.block.kind, BlockKind::Text | BlockKind::Reasoning)
                && (step.block.kind == BlockKind::Reasoning || is_blank(&step.block.text))
                || step.native.get("container").is_some()
        };
        if self.is_under_way && exchange.steps.iter().all(says_nothing) {
            return false;
        }
        for Step { native, .. } in &exchange.steps {
            self.running.remove(&native.text("tool_use_id"));
            self.running.extend(is_server_call(native).then(|| native.text("id")));
        }
        self.is_under_way = is_paused(exchange) || exchange.has_calls() && !self.running.is_empty();
        true
    }
}

/// A block's place among some items: the index of its item, and of its step in that.
pub(super) type Position = (usize, usize);

/// The server's calls and results that can be sent.
pub(super) struct Sendable {
    /// The pairs, and the calls that are still running.
    pub(super) positions: BTreeSet<Position>,
    /// False while a call is running, since a later item may yet take it out.
    pub(super) is_final: bool,
    /// The ids of the server's calls up to the end of these items.
    pub(super) ids: WireIds,
}

/// Judges the server's blocks in items before which none of its calls was running.
///
/// A call outlives its reply only if the server paused, or waits for the host's calls. Until its result arrives
/// the API takes nothing from the user but results, so a call that cannot be waited for is left out.
pub(super) fn sendable_server_blocks(items: &[Item], mut ids: WireIds) -> Sendable {
    let (mut sendable, mut running) = (BTreeSet::new(), BTreeMap::new());
    for (item_index, item) in items.iter().enumerate() {
        let exchange = match item {
            Item::Assistant(exchange) => exchange,
            // The renderer holds a notice back. A person's message cannot wait.
            Item::Notice(_) => continue,
            _ => {
                running.clear();
                continue;
            }
        };
        for (step_index, Step { native, .. }) in exchange.steps.iter().enumerate() {
            let position = (item_index, step_index);
            if is_server_call(native) {
                // A stream can end inside the input.
                if native.get("input").is_some_and(|input| input.is_object()) && ids.claim(&native.text("id"))
                {
                    running.insert(native.text("id"), position);
                }
            } else if is_server_result(native) {
                if let Some(call) = running.remove(&native.text("tool_use_id")) {
                    sendable.extend([call, position]);
                }
            } else if native.tag() == "fallback" {
                running.clear();
            }
        }
        let waits_for_host = exchange.ending == Ending::Whole && exchange.has_calls();
        if !waits_for_host && !is_paused(exchange) {
            running.clear();
        }
    }
    let is_final = running.is_empty();
    sendable.extend(running.into_values());
    Sendable { positions: sendable, is_final, ids }
}
