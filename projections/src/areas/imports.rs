//! What an importer leaves beside the events that it maps.

use crate::rules::Rules;
use crate::schema::records;
use crate::{Event, SessionState, Sha256};

records! {
    /// Keeps a record of another agent's file that was not fully mapped. It has no effect.
    pub struct SourceRecord {
        /// The file's format.
        format: String => not_blank,
        /// The record's own type.
        #[read(or_default)] kind: String,
        /// The record.
        #[read(or_default body)] raw: String,
        ..
    }

    /// Sets how far the source has been read. It shares a batch with the events that it covers, so that an
    /// interrupted import goes on from the right place. A recording does not say when a call began, so the
    /// outcome of every open call becomes unknown.
    pub struct ImportProgressed {
        /// The file.
        source: String => not_blank,
        /// How much of it has been read.
        #[read(or_default)] offset: u64,
        /// The hash of that much, by which a rewritten file is told from a grown one.
        prefix_sha256: Sha256,
        ..
    }
}

impl Rules for SourceRecord {}

impl Rules for ImportProgressed {
    fn apply(&self, state: &mut SessionState, _: &Event) {
        state.import = Some(self.clone());
    }
}
