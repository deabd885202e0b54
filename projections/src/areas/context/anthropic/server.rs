//! What Anthropic's server does across replies: its own tool calls, pauses and compaction.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::wire_ids::{IdStyle, WireIds};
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

/// A signed compaction block takes the place of the messages that it summarises, and must come first.
pub(in crate::areas::context) fn start_at_signed_compaction(items: &mut Vec<Item>) {
    let is_start = |item: &Item| matches!(item, Item::Assistant(exchange) if is_signed_compaction(exchange));
    let Some(start) = items.iter().rposition(is_start) else { return };
    let summarised: Vec<_> = items.drain(..start).collect();

    // A summary must not be trusted with the host's instructions, or with the latest word on the goal and tasks.
    let last_notice = summarised.iter().rposition(|item| matches!(item, Item::Notice(_)));
    let survives =
        |(index, item): &(usize, Item)| matches!(item, Item::System(_)) || Some(*index) == last_notice;
    items.splice(1..1, summarised.into_iter().enumerate().filter(survives).map(|(_, item)| item));
}

/// Takes out each reply that said nothing while the server's work was under way, so that the request before it is
/// sent again as it was. Asking the model to continue would end that work.
pub(in crate::areas::context) fn drop_empty_replies_to_server_work(items: &mut Vec<Item>) {
    let (mut running, mut is_under_way) = (BTreeSet::new(), false);
    items.retain(|item| {
        let Item::Assistant(exchange) = item else {
            if !matches!(item, Item::Notice(_)) {
                running.clear();
                is_under_way = false;
            }
            return true;
        };
        let says_nothing = |step: &Step| {
            matches!(step.block.kind, BlockKind::Text | BlockKind::Reasoning)
                && (step.block.kind == BlockKind::Reasoning || is_blank(&step.block.text))
                || step.native.get("container").is_some()
        };
        if is_under_way && exchange.steps.iter().all(says_nothing) {
            return false;
        }
        for Step { native, .. } in &exchange.steps {
            running.remove(&native.text("tool_use_id"));
            running.extend(is_server_call(native).then(|| native.text("id")));
        }
        is_under_way = is_paused(exchange) || exchange.has_calls() && !running.is_empty();
        true
    });
}

/// A block's place in the context: the index of its item, and of its step in that.
pub(super) type Position = (usize, usize);

/// The server's calls and results that can be sent: the pairs, and the calls that are still running.
///
/// A call outlives its reply only if the server paused, or waits for the host's calls. Until its result arrives
/// the API takes nothing from the user but results, so a call that cannot be waited for is left out.
pub(super) fn sendable_server_blocks(items: &[Item]) -> BTreeSet<Position> {
    let (mut sendable, mut running) = (BTreeSet::new(), BTreeMap::new());
    let mut ids = WireIds::new(IdStyle::Plain(usize::MAX));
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
    sendable.extend(running.into_values());
    sendable
}
