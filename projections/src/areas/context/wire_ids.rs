//! Ids and names that a provider accepts.

use std::collections::BTreeSet;

use crate::{Seq, Sha256};

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The ids that one request has used.
pub(super) struct WireIds {
    used: BTreeSet<String>,
    max_len: usize,
}

impl WireIds {
    pub(super) fn new(max_len: usize) -> Self {
        Self { used: BTreeSet::new(), max_len }
    }

    /// Takes the id if it is acceptable and unused.
    pub(super) fn claim(&mut self, id: &str) -> bool {
        (1..=self.max_len).contains(&id.len()) && id.chars().all(is_safe) && self.used.insert(id.into())
    }

    /// The call's own id if it will do, or else one that is the same in every request.
    pub(super) fn for_call(&mut self, message: Seq, call_id: &str) -> String {
        let mut id = call_id.to_owned();
        while !self.claim(&id) {
            id = format!("call_{:.24}", Sha256::of(format!("{message}:{id}")));
        }
        id
    }
}

/// A tool's name within the strictest provider's rule: 1 to 64 of `A-Z a-z 0-9 _ -`.
pub(super) fn tool_name(name: &str) -> String {
    let name: String = name.chars().take(64).map(|c| if is_safe(c) { c } else { '_' }).collect();
    if name.is_empty() { "tool".into() } else { name }
}
