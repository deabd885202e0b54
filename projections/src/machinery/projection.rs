//! Read models, ours and the embedder's.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Event, Kind};

/// A read model: a value that is folded from a log's events, the same way every time.
///
/// The engine replays it, to now or to any earlier event, and checkpoints it in snapshots. So
/// [`apply`](Self::apply) must use no clock, randomness, I/O or hash order, and the value must
/// survive a binary round trip: avoid `skip_serializing_if`, `flatten`, internally tagged or
/// untagged enums, and `serde_json::Value` (hold a [`Json`](crate::Json) instead). The test kit
/// checks all of this.
///
/// ```
/// # use sessionlog_projections::{Event, Payload, Projection};
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct Failures(u64);
///
/// impl Projection for Failures {
///     const NAME: &str = "failures";
///     const VERSION: u32 = 1;
///
///     fn apply(&mut self, event: &Event) {
///         if let Payload::ToolExecEnd(result) = &event.payload {
///             self.0 += u64::from(!result.is_success());
///         }
///     }
/// }
/// ```
pub trait Projection: Default + Serialize + DeserializeOwned + Send + 'static {
    /// Tells this projection's snapshots from those of others. Names that start with `sessionlog` are ours.
    const NAME: &str;

    /// Raise it whenever the fold or the type changes: snapshots of any other version are ignored.
    const VERSION: u32;

    /// Whether [`apply`](Self::apply) looks at the text of messages, reasoning, calls' input and output, or imported
    /// records. If not, replay may leave those fields empty, which is quicker.
    const READS_BODIES: bool = true;

    /// Whether the engine saves snapshots of it. Say no if it keeps most of what it reads, such as every message:
    /// its snapshot would be a second copy of the log.
    const SNAPSHOT: bool = true;

    /// Takes in the next event.
    fn apply(&mut self, event: &Event);

    /// Whether [`apply`](Self::apply) does anything with this kind. Replay skips the others undecoded.
    fn wants(_kind: Kind) -> bool {
        true
    }
}
