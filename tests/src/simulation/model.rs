//! What the store should hold, as plain lists.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sessionlog::{Event, Payload};

/// A list that grows by whole items.
#[derive(Clone, Debug)]
pub struct Track<T> {
    /// All that may be there, including what the current operation is adding.
    pub items: Vec<T>,
    /// How many any reader must see.
    pub written: usize,
    /// How many must survive a power cut.
    pub synced: usize,
}

impl<T> Track<T> {
    /// Items that appear together or not at all.
    pub fn of(items: Vec<T>) -> Self {
        Self { written: items.len(), synced: items.len(), items }
    }

    pub fn acknowledge(&mut self, synced: bool) {
        self.written = self.items.len();
        if synced {
            self.synced = self.written;
        }
    }

    /// Accepts that a failed operation left this many.
    pub fn settle(&mut self, count: usize) {
        self.items.truncate(count);
        self.written = count;
    }
}

/// The part of an event that the model cares about. Every text is used once in a run, and is held [`masked`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Configured,
    Message(String),
    /// A blob, whose bytes are made from its ref, or a background log.
    Artifact(String),
    Purged(Vec<String>),
    Forked,
    Lost,
    Repaired,
    Erased,
    Unexpected,
}

impl Item {
    pub fn message(text: &str) -> Self {
        Self::Message(masked(text))
    }
}

impl From<&Event> for Item {
    fn from(event: &Event) -> Self {
        match &event.payload {
            Payload::SessionConfigured(_) => Self::Configured,
            Payload::UserMessage(message) => Self::message(&message.content),
            Payload::ArtifactSaved(saved) => Self::Artifact(saved.r#ref.clone()),
            Payload::ArtifactsPurged(purged) => {
                let mut refs = purged.refs.clone();
                refs.sort();
                Self::Purged(refs)
            }
            Payload::SessionForked(_) => Self::Forked,
            Payload::Lost(_) => Self::Lost,
            Payload::LogRepaired(_) => Self::Repaired,
            Payload::TextErased(_) => Self::Erased,
            _ => Self::Unexpected,
        }
    }
}

pub type Batch = Vec<Item>;

/// The refs of the artifacts that these batches leave, sorted.
pub fn live_refs(batches: &[Batch]) -> Vec<String> {
    let mut refs = Vec::new();
    for item in batches.iter().flatten() {
        match item {
            Item::Artifact(r#ref) => refs.push(r#ref.clone()),
            Item::Purged(purged) => refs.retain(|r#ref| !purged.contains(r#ref)),
            _ => {}
        }
    }
    refs.sort();
    refs
}

/// The text that erasures look for. About half of all messages, blobs and chunks hold it.
pub const SECRET: &str = "Q7Z2LK9ZP4VB8NMW";

/// Text as it is once the secret has been erased from it. An erasure may be half done, so texts are compared this way.
pub fn masked(text: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(text.as_ref()).replace(SECRET, &"*".repeat(SECRET.len()))
}

/// The same text, with the secret after it if its length is odd.
pub fn planted(text: &str) -> String {
    if text.len() % 2 == 1 { format!("{text} {SECRET}.") } else { text.to_owned() }
}

pub fn blob_bytes(r#ref: &str) -> Vec<u8> {
    planted(r#ref).repeat(20).into_bytes()
}

/// One session. Its life is a track too: nothing, then created, then deleted.
#[derive(Clone, Debug)]
pub struct Session {
    pub life: Track<()>,
    pub batches: Track<Batch>,
    /// How many batches the head must cover, so that losing one would be reported.
    pub proven: usize,
    pub logs: BTreeMap<String, Track<String>>,
    /// Blobs whose bytes must be gone for good.
    pub purged: Vec<String>,
    /// Torn tails and damaged files, which must stay where they were said to be kept.
    pub kept_aside: Vec<(PathBuf, Vec<u8>)>,
    /// The bytes of a segment that was damaged, until a repair has returned.
    pub damaged: Option<Vec<u8>>,
    /// Whether a sync may have failed since the last writer recovered. Only that makes its events durable again.
    pub doubtful: bool,
}

/// The length of the life of a session that exists.
pub const CREATED: usize = 1;

impl Session {
    /// A session that is about to appear.
    pub fn new(batches: Vec<Batch>) -> Self {
        Self {
            life: Track { items: vec![()], written: 0, synced: 0 },
            proven: batches.len(),
            batches: Track::of(batches),
            logs: BTreeMap::new(),
            purged: Vec::new(),
            kept_aside: Vec::new(),
            damaged: None,
            doubtful: false,
        }
    }

    pub fn exists(&self) -> bool {
        self.life.written == CREATED
    }

    /// Notes that a writer has synced all of the session, and its head.
    pub fn prove(&mut self) {
        self.life.acknowledge(true);
        self.batches.acknowledge(true);
        (self.proven, self.doubtful) = (self.batches.synced, false);
    }
}

/// The whole store.
#[derive(Clone, Debug)]
pub struct Model {
    pub sessions: Vec<Session>,
    /// The models that one route was set to.
    pub route: Track<String>,
    pub secret: Secret,
    /// Whether an erasure has ever started, so that files which were kept aside may have been masked.
    pub was_ever_erased: bool,
}

/// Whether the store may hold [`SECRET`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    /// It was never written, or an erasure has returned since. No file may hold it.
    Absent,
    Written,
    /// An erasure has started and not yet returned. Running it again must finish it.
    BeingErased,
}

pub const ROUTE: &str = "chat";

/// Two of the ids are ones whose folders Windows would take for something else.
pub fn session_id(index: usize) -> String {
    match index {
        1 => "nul".to_owned(),
        2 => "Main".to_owned(),
        _ => format!("s{index}"),
    }
}
