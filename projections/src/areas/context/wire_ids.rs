//! Ids and names that a provider accepts.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Seq, Sha256};

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// What a server takes as a call's id.
#[derive(Debug, Clone, Copy)]
pub(super) enum IdStyle {
    /// Up to so many of `A-Z a-z 0-9 _ -`.
    Plain(usize),
    /// Kimi's `functions.NAME:N`. The model sees these ids, and miscalls its tools after seeing others.
    Numbered,
    /// For servers that may be running Kimi.
    PlainOrNumbered,
    NineAlphanumerics,
}

impl IdStyle {
    fn accepts(self, id: &str) -> bool {
        match self {
            Self::Plain(max_len) => (1..=max_len).contains(&id.len()) && id.chars().all(is_safe),
            // Kimi's own servers leave out `functions.`.
            Self::Numbered => id.rsplit_once(':').is_some_and(|(name, number)| {
                Self::Plain(128).accepts(name.strip_prefix("functions.").unwrap_or(name))
                    && number.bytes().all(|digit| digit.is_ascii_digit())
                    && !number.is_empty()
            }),
            Self::PlainOrNumbered => {
                Self::Plain(40).accepts(id)
                    || id.len() <= 40 && id.starts_with("functions.") && Self::Numbered.accepts(id)
            }
            Self::NineAlphanumerics => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        }
    }
}

/// The ids that one request has used.
#[derive(Clone)]
pub(super) struct WireIds {
    /// Clones share this set, so that a clone costs little. While they do, new ids go into `own`.
    shared: Arc<BTreeSet<String>>,
    own: BTreeSet<String>,
    style: IdStyle,
}

impl WireIds {
    pub(super) fn new(style: IdStyle) -> Self {
        Self { shared: Arc::default(), own: BTreeSet::new(), style }
    }

    /// Says whether the id was unused.
    fn insert(&mut self, id: &str) -> bool {
        if self.shared.contains(id) || self.own.contains(id) {
            return false;
        }
        Arc::get_mut(&mut self.shared).unwrap_or(&mut self.own).insert(id.into())
    }

    /// Takes the id if it is acceptable and unused.
    pub(super) fn claim(&mut self, id: &str) -> bool {
        self.style.accepts(id) && self.insert(id)
    }

    /// Takes an unused id of any length, because this very server gave it and its reasoning may name it.
    pub(super) fn claim_own(&mut self, id: &str) -> bool {
        matches!(self.style, IdStyle::Plain(_) | IdStyle::PlainOrNumbered)
            && IdStyle::Plain(usize::MAX).accepts(id)
            && self.insert(id)
    }

    /// The call's own id if it will do, or else one that is the same in every request.
    pub(super) fn for_call(&mut self, message: Seq, call_id: &str, tool: &str) -> String {
        let (mut id, mut number) = (call_id.to_owned(), self.shared.len() + self.own.len());
        while !self.claim(&id) {
            let hash = Sha256::of(format!("{message}:{id}"));
            id = match self.style {
                IdStyle::Plain(_) | IdStyle::PlainOrNumbered => format!("call_{hash:.24}"),
                IdStyle::Numbered => format!("functions.{}:{number}", tool_name(tool, 128)),
                IdStyle::NineAlphanumerics => format!("{hash:.9}"),
            };
            number += 1;
        }
        id
    }
}

/// A tool's name as 1 to `max_len` of `A-Z a-z 0-9 _ -`.
pub(super) fn tool_name(name: &str, max_len: usize) -> String {
    let name: String = name.chars().take(max_len).map(|c| if is_safe(c) { c } else { '_' }).collect();
    if name.is_empty() { "tool".into() } else { name }
}
