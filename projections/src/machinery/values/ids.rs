//! Sequence numbers and ids.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize};

use crate::refusal::ensure;
use crate::schema::{Field, plain_fields, read};
use crate::{IntoField, Refusal};

/// An event's place in its log. Sequences start at 0 and have no gaps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seq(pub u64);

plain_fields!(Seq: "sequence");

impl Seq {
    /// The sequence after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What every id has: its text, shown and compared as a string.
macro_rules! textual {
    ($name:ident) => {
        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }
    };
}

macro_rules! ids {
    ($($(#[$doc:meta])+ $name:ident,)+) => {$(
        $(#[$doc])+
        ///
        /// A draft is refused if the id is blank or has white space around it.
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
        #[serde(transparent)]
        pub struct $name(#[cfg_attr(test, schemars(with = "String"))] CompactString);

        textual!($name);
        ids!(@from $name: &str, String, &String, &$name);

        impl Field for $name {
            fn validate(&mut self) -> Result<(), Refusal> {
                validate_id(&self.0)
            }

            fn means_none(&self) -> bool {
                self.0.trim().is_empty()
            }

            #[cfg(test)]
            fn describe(_: &mut crate::schema::reference::Page) -> String {
                "id".into()
            }
        }

        #[cfg(feature = "testkit")]
        impl crate::testkit::Arbitrary for $name {
            fn arbitrary(dice: &mut crate::testkit::Dice<'_>) -> Self {
                dice.id(stringify!($name)).into()
            }
        }
    )+};
    (@from $name:ident: $($source:ty),+) => {$(
        impl From<$source> for $name {
            fn from(text: $source) -> Self {
                Self(CompactString::new(text))
            }
        }

        impl IntoField<$name> for $source {
            fn into_field(self) -> $name {
                self.into()
            }
        }

        impl IntoField<Option<$name>> for $source {
            fn into_field(self) -> Option<$name> {
                Some(self.into())
            }
        }
    )+};
}

fn validate_id(id: &str) -> Result<(), Refusal> {
    let trimmed = id.trim();
    ensure!(!trimmed.is_empty(), Invalid, "must not be blank");
    ensure!(trimmed.len() == id.len(), Invalid, "the id {id:?} has white space around it");
    Ok(())
}

ids! {
    /// Names a turn: one user message and the work that answers it.
    TurnId,
    /// Names a tool call within its turn.
    CallId,
    /// Names a model response.
    ReplyId,
    /// Names a goal within its session or route.
    GoalId,
    /// Names a task.
    TaskId,
    /// Names a plan.
    PlanId,
    /// Names a review.
    ReviewId,
    /// Names a run.
    RunId,
    /// Names one instance of the host program.
    WorkerId,
    /// Names a grant or a deny rule.
    GrantId,
    /// Names something that waits for a person: a permission request, a question or a prompt.
    RequestId,
    /// Names the execution of a process.
    ExecutionId,
    /// Names a delegation to a sub-agent.
    HandoffId,
    /// Names an attachment.
    AttachmentId,
    /// Names a work directory.
    DirId,
    /// Names a queued input.
    InputId,
    /// Names a project: a group of sessions.
    ProjectId,
    /// Names one charge, so that repeating it counts once.
    UsageId,
    /// Names a route: a conversation outside the store, such as a chat.
    RouteKey,
    /// Names a period of a route.
    EpochId,
}

/// Names a session: 1 to 128 of `A-Z a-z 0-9 . _ -`, starting with a letter or digit.
///
/// ```
/// # use sessionlog_projections::SessionId;
/// assert!(SessionId::new("fix-ci").is_ok());
/// assert!(SessionId::new("../x").is_err());
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

textual!(SessionId);

impl SessionId {
    /// Checks an id. It is never rewritten.
    ///
    /// # Errors
    ///
    /// `invalid` if it has the wrong length or characters.
    pub fn new(id: impl Into<String>) -> Result<Self, Refusal> {
        let id = id.into();
        let well_formed = id.len() <= 128
            && id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
        ensure!(
            well_formed,
            Invalid,
            "{id:?} is no session id: use 1 to 128 of A-Z a-z 0-9 . _ -, starting with a letter or digit"
        );
        Ok(Self(id))
    }

    /// The id that stands for any text, such as a thread's name or a user's address. Text that is a valid id is
    /// its own. Other text gets a readable start and a hash, so two keys never share an id.
    ///
    /// ```
    /// # use sessionlog_projections::SessionId;
    /// assert_eq!(SessionId::for_key("fix-ci"), "fix-ci");
    /// assert!(SessionId::for_key("chat:7/ünï").as_str().starts_with("chat-7-n-"));
    /// ```
    pub fn for_key(key: &str) -> Self {
        const MARK: &str = "-key.";
        // An id that looks like one of ours is hashed too, or it could stand for two keys.
        if let Some(id) = Self::new(key).ok().filter(|_| !key.contains(MARK)) {
            return id;
        }
        let words = key.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let start = words.take(8).collect::<Vec<_>>().join("-");
        let start = if start.is_empty() { "session" } else { &start };
        Self(format!("{start:.48}{MARK}{:.32}", crate::Sha256::of(key)))
    }

    pub(crate) fn of_route(hash: crate::Sha256) -> Self {
        Self(format!("rt-{hash:.32}"))
    }
}

impl TryFrom<String> for SessionId {
    type Error = Refusal;

    fn try_from(id: String) -> Result<Self, Refusal> {
        Self::new(id)
    }
}

impl FromStr for SessionId {
    type Err = Refusal;

    fn from_str(id: &str) -> Result<Self, Refusal> {
        Self::new(id)
    }
}

impl IntoField<SessionId> for &SessionId {
    fn into_field(self) -> SessionId {
        self.clone()
    }
}

impl Field for SessionId {
    fn optional_from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        read::unless_empty(json)
    }

    #[cfg(test)]
    fn describe(_: &mut crate::schema::reference::Page) -> String {
        "session id".into()
    }
}
