//! Editing the model's last message.

use super::{Piece, Reply};
use crate::calls::CallPhase;
use crate::refusal::{ensure, refusal};
use crate::replies::{Block, BlockKind};
use crate::rules::{Admission, Admit, Rules};
use crate::schema::marks::is_blank;
use crate::schema::{choices, records};
use crate::{CallId, Refusal, Seq};

choices! {
    /// What an [`Edit`] does.
    pub enum EditOp {
        /// Replaces the text with `content`.
        SetContent = "set_content",
        /// Adds `content`, after a blank line if there is text.
        AppendContent = "append_content",
        /// Changes a call's `name` or `arguments`.
        RewriteCall = "rewrite_call",
        /// Removes a call that has not started.
        RemoveCall = "remove_call",
    }
}

records! {
    /// Edits the last assistant message, all or nothing, and drops its native form and signed reasoning. The
    /// turn's records keep the original. A call that has not started loses its approvals and runs as rewritten,
    /// or not at all if removed.
    ///
    /// Refused if there is no assistant message or no such call (`not_found`), another is the last (`stale`), or
    /// a call to be removed has started (`conflict`).
    pub struct AssistantMessageEdited {
        /// The message.
        message_id: Seq,
        /// The changes, in order.
        ops: Vec<Edit> => not_empty,
        ..
    }

    /// One change to a message.
    pub struct Edit {
        /// What it does.
        op: EditOp,
        ..
        /// The text to set or add.
        content: String,
        /// The call to rewrite or remove.
        call_id: Option<CallId>,
        /// The call's new tool.
        name: Option<String>,
        /// The call's new arguments.
        arguments: Option<String>,
    }
    valid |it| {
        let on_call = matches!(it.op, EditOp::RewriteCall | EditOp::RemoveCall);
        ensure!(on_call == it.call_id.is_some(), Invalid, "call_id: goes with rewrite_call and remove_call");
        ensure!(!it.name.as_deref().is_some_and(is_blank), Invalid, "name: must not be blank");
    }
}

impl Reply {
    pub(super) fn edit(&mut self, edit: &Edit, sequence: Seq) -> Result<(), Refusal> {
        self.edited_at_seq = Some(sequence);
        let Some(call_id) = &edit.call_id else {
            self.edit_text(edit, sequence);
            return Ok(());
        };
        let index = self
            .call_index(call_id)
            .ok_or_else(|| refusal!(NotFound, "the message has no call {call_id}"))?;
        let call = &mut self.pieces[index];
        if edit.op == EditOp::RemoveCall {
            let untouched = call.phase == CallPhase::NotStarted && call.result_id.is_none();
            ensure!(untouched, Conflict, "the call {call_id} has started");
            self.pieces.remove(index);
        } else {
            edit.name.iter().for_each(|name| call.block.tool_name.clone_from(name));
            edit.arguments.iter().for_each(|arguments| call.block.input.clone_from(arguments));
            call.block.native = None;
        }
        Ok(())
    }

    /// Leaves one block of text, where the first was or else before the calls.
    fn edit_text(&mut self, edit: &Edit, sequence: Seq) {
        let is_text = |piece: &Piece| piece.block.kind == BlockKind::Text;
        let place =
            self.pieces.iter().position(|piece| is_text(piece) || piece.block.kind == BlockKind::ToolCall);
        let place = place.unwrap_or(self.pieces.len());
        let old = self.pieces.extract_if(.., |piece| is_text(piece)).filter(|piece| !piece.excluded);
        let old: String = old.map(|piece| piece.block.text).collect();
        let text = match edit.op {
            EditOp::AppendContent if !old.is_empty() => format!("{old}\n\n{}", edit.content),
            _ => edit.content.clone(),
        };
        self.pieces.insert(place, Piece::new(sequence, Block::of_text(text)));
    }
}

impl Rules for AssistantMessageEdited {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        let mut replies = cx.history()?.messages().rev().filter_map(|it| Some((it.id, it.reply()?)));
        let (id, reply) =
            replies.next().ok_or_else(|| refusal!(NotFound, "the history has no assistant message"))?;
        ensure!(id == self.message_id, Stale, "the last assistant message is {id}");
        let mut trial = reply.clone();
        Ok(self.ops.iter().try_for_each(|edit| trial.edit(edit, cx.sequence()))?)
    }
}
