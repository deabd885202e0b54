//! Several drafts at once.

use crate::{Draft, Seq};

/// Drafts that are stored together or not at all. Each is admitted as if those before it had happened.
///
/// ```
/// # use sessionlog_projections::{Batch, Draft, Seq, tasks::TaskCreated};
/// let batch = Batch::new([TaskCreated::new("Build"), TaskCreated::new("Test")])
///     .expected_sequence(Seq(1))
///     .idempotency_key("plan-1");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batch {
    pub(crate) drafts: Vec<Draft>,
    pub(crate) expected_sequence: Option<Seq>,
    pub(crate) idempotency_key: Option<String>,
}

impl Batch {
    /// A batch of these drafts or payloads.
    pub fn new(drafts: impl IntoIterator<Item: Into<Draft>>) -> Self {
        Self { drafts: drafts.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Refuses the batch as `stale` unless its first event would get this sequence.
    #[must_use]
    pub fn expected_sequence(self, sequence: Seq) -> Self {
        Self { expected_sequence: Some(sequence), ..self }
    }

    /// Makes a retry safe, across restarts too: if one of the session's last 256 keyed batches had this
    /// key, nothing is appended and the earlier sequences are returned. A key has at most 256 bytes.
    #[must_use]
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// The drafts, in order.
    pub fn drafts(&self) -> &[Draft] {
        &self.drafts
    }
}

impl<D: Into<Draft>> Extend<D> for Batch {
    fn extend<I: IntoIterator<Item = D>>(&mut self, drafts: I) {
        self.drafts.extend(drafts.into_iter().map(Into::into));
    }
}

impl<D: Into<Draft>> From<Vec<D>> for Batch {
    fn from(drafts: Vec<D>) -> Self {
        Self::new(drafts)
    }
}

impl<D: Into<Draft>, const N: usize> From<[D; N]> for Batch {
    fn from(drafts: [D; N]) -> Self {
        Self::new(drafts)
    }
}
