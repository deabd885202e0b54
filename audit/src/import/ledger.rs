//! How a session keeps track of the records that it holds.

use std::collections::HashSet;

use sessionlog::imports::{ImportCovered, ImportProgressed};
use sessionlog::{Filter, Kind, Payload, Store};

use super::agent::Growth;
use super::header::fingerprint;
use super::input::{Input, Prefix};
use super::target::Target;
use crate::Result;

/// What tells a record from the others of its file.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// The input through its end.
    Through(&'a Prefix),
    /// A key that survives a rewrite. It is stored, so it is made of ids and never of content.
    Key(&'a str),
}

/// Which records a session has stored, and which are on their way.
pub(super) struct Ledger {
    /// How much of the input an earlier import has stored.
    pub(super) stored_offset: u64,
    stored_keys: HashSet<u64>,
    /// The input through the last record that is wholly in the pending batch.
    read: Option<Prefix>,
    pending_keys: Vec<String>,
    /// A rewritten file as it was before any of it was read.
    whole: Option<Prefix>,
    /// Whether the end of a rewritten file is worth recording: it gave new records, or was never read before.
    is_new_reading: bool,
}

impl Ledger {
    pub(super) fn open(store: &Store, growth: Growth, target: &Target, input: &Input) -> Result<Self> {
        let mut ledger = Self {
            stored_offset: target.offset,
            stored_keys: HashSet::new(),
            read: None,
            pending_keys: Vec::new(),
            whole: None,
            is_new_reading: false,
        };
        if growth != Growth::Rewritten || target.offset > 0 {
            return Ok(ledger);
        }
        ledger.whole = Some(input.prefix(u64::MAX)?);
        ledger.is_new_reading = target.next_sequence.0 == 0 || target.is_placeholder;
        if target.next_sequence.0 > 0 {
            for event in store.reader(&target.id)?.replay(Filter::new().only([Kind::ImportCovered]))? {
                if let Payload::ImportCovered(covered) = event?.payload {
                    ledger.stored_keys.extend(covered.keys.iter().map(|key| fingerprint(key.as_str())));
                }
            }
        }
        Ok(ledger)
    }

    pub(super) fn holds(&self, place: Place<'_>) -> bool {
        match place {
            Place::Through(prefix) => prefix.len_bytes <= self.stored_offset,
            Place::Key(key) => self.stored_keys.contains(&fingerprint(key)),
        }
    }

    /// Notes a record as read. One that gave no event needs no key, and may give some once it is rewritten.
    pub(super) fn note(&mut self, place: Place<'_>, has_events: bool) {
        match place {
            Place::Through(prefix) => self.read = Some(prefix.clone()),
            Place::Key(key) if has_events => {
                self.pending_keys.push(key.into());
                self.is_new_reading = true;
                // Until the end, no part of a rewritten file is vouched for by its hash.
                self.read = Some(Prefix::default());
            }
            Place::Key(_) => {}
        }
    }

    /// Notes that a rewritten file has been read to its end, so that the next import need not, if it is unchanged.
    pub(super) fn note_end(&mut self) {
        if self.is_new_reading {
            self.read = self.whole.take();
        }
    }

    /// The events that say what the pending batch holds.
    pub(super) fn take_entries(&mut self, source: &str) -> Vec<Payload> {
        let mut entries = Vec::new();
        if !self.pending_keys.is_empty() {
            entries.push(ImportCovered::new(std::mem::take(&mut self.pending_keys)).into());
        }
        if let Some(read) = self.read.take() {
            entries.push(ImportProgressed::new(source, read.len_bytes, read.sha256()).into());
        }
        entries
    }
}
