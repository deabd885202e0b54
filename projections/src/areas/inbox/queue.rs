//! What the user types while the agent is busy.

use crate::refusal::ensure;
use crate::rules::{Admission, Admit, Rules, only_if};
use crate::schema::records;
use crate::values::keyed;
use crate::{Event, InputId, SessionState};

records! {
    /// Keeps what the user typed until the agent is ready for it.
    ///
    /// Refused if the id is queued (`exists`).
    pub struct InputQueued {
        /// Its id.
        input_id: InputId,
        /// The text.
        content: String => not_blank,
        ..
    }

    /// Takes input off the queue, or is a no-op.
    pub struct InputDequeued {
        /// The input.
        input_id: InputId,
        ..
    }
}

keyed!(InputQueued, input_id: InputId);

impl Rules for InputQueued {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        ensure!(
            !cx.state.queued_input.contains(&self.input_id),
            Exists,
            "{} is queued already",
            self.input_id
        );
        Ok(())
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.queued_input.upsert(self.clone());
    }
}

impl Rules for InputDequeued {
    fn admit(&mut self, cx: &Admission<'_>) -> Admit {
        only_if(cx.state.queued_input.contains(&self.input_id))
    }

    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.queued_input.remove(&self.input_id);
    }
}
