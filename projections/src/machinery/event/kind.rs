//! What the table of kinds expands to.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::Kind;
use crate::refusal::refusal;
use crate::rules::Rules;
use crate::{Bytes, Event, Refusal, SessionState};

/// Where a kind of event goes, and how it relates to turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Concerns the session. A turn id is dropped.
    Session,
    /// Concerns the session, and may name the turn that it came from.
    Attributed,
    /// Concerns the session, and must name the turn that asked.
    Request,
    /// Belongs to a turn, which it creates if need be.
    Turn,
    /// Belongs to a turn, and is published to watchers but never stored.
    Ephemeral,
    /// Concerns the session, and a release that does not know it may pass over it and still write safely.
    Ignorable,
    /// Concerns the session, and only the engine writes it.
    Engine,
    /// Goes to a route's log.
    Route,
    /// Goes to the store's log.
    Store,
    /// Goes to a session's mail.
    Mail,
}

impl Class {
    pub(crate) fn needs_turn(self) -> bool {
        matches!(self, Self::Request | Self::Turn | Self::Ephemeral)
    }

    pub(crate) fn keeps_turn(self) -> bool {
        self == Self::Attributed || self.needs_turn()
    }
}

/// An event that a newer release wrote, kept as its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UnknownEvent {
    /// Its kind number.
    pub kind: u16,
    /// Its payload version.
    pub version: u8,
    /// Whether this release may still write to the log and answer permission checks.
    pub ignorable: bool,
    /// Its payload.
    pub bytes: Bytes,
}

impl Rules for UnknownEvent {
    fn apply(&self, state: &mut SessionState, event: &Event) {
        state.unknown_events = state.unknown_events.saturating_add(1);
        if !self.ignorable {
            state.unreadable_at_seq.get_or_insert(event.sequence);
        }
    }
}

impl Kind {
    /// Whether events of this kind are published to watchers rather than stored.
    pub fn is_ephemeral(self) -> bool {
        self.class() == Class::Ephemeral
    }

    /// Whether only the engine writes events of this kind, such as those of a fork or a repair.
    pub fn is_engine_only(self) -> bool {
        self.class() == Class::Engine
    }

    pub(crate) fn is_ignorable(self) -> bool {
        self.class() == Class::Ignorable
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        Self::from_name(name).ok_or_else(|| refusal!(Invalid, "unknown event type `{name}`"))
    }
}

/// An earlier version of a payload. The earliest that can hold a payload is written, so that older releases read it.
pub(crate) trait Earlier<Payload>: Sized {
    /// The same payload in this version, if it needs nothing newer.
    fn of(payload: &Payload) -> Option<Self>;
}

/// Expands rows of `number name area::Payload Class;` into `Kind`, `Payload` and their dispatch.
///
/// A payload that has changed ends its row with its version and the types that the earlier ones were
/// stored as, each of which converts into it and is [`Earlier`]: `… Class, version 3 after 1 OldV1, 2 OldV2;`.
macro_rules! kinds {
    ($(
        $number:literal $name:ident $area:ident::$type:ident $class:ident
        $(, version $version:literal after $($old_version:literal $old:ty),+)?;
    )+) => {
        /// The kinds of event. The reference page in `docs/events.md` describes each.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("`", stringify!($name), "`.")] $type,)+
            /// A kind that a newer release wrote.
            Unknown,
        }

        /// What an event says.
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Payload {
            $(#[doc = concat!("`", stringify!($name), "`.")] $type(Box<$area::$type>),)+
            /// An event that a newer release wrote.
            Unknown(Box<$crate::UnknownEvent>),
        }

        $(impl From<$area::$type> for Payload {
            fn from(payload: $area::$type) -> Self {
                Self::$type(Box::new(payload))
            }
        })+

        impl Kind {
            /// Every kind that this release knows.
            pub const ALL: &[Self] = &[$(Self::$type),+];

            /// The event's `type` in JSON.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$type => stringify!($name),)+
                    Self::Unknown => "unknown",
                }
            }

            pub(crate) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($name) => Some(Self::$type),)+
                    _ => None,
                }
            }

            pub(crate) fn number(self) -> u16 {
                match self {
                    $(Self::$type => $number,)+
                    Self::Unknown => 0,
                }
            }

            pub(crate) fn from_number(number: u16) -> Self {
                match number {
                    $($number => Self::$type,)+
                    _ => Self::Unknown,
                }
            }

            pub(crate) fn version(self) -> u8 {
                match self {
                    $($(Self::$type => $version,)?)+
                    _ => 1,
                }
            }

            pub(crate) fn class(self) -> $crate::event::Class {
                match self {
                    $(Self::$type => $crate::event::Class::$class,)+
                    Self::Unknown => $crate::event::Class::Engine,
                }
            }

            /// Adds the payload to the page, and names its module.
            #[cfg(test)]
            pub(crate) fn describe(self, page: &mut $crate::schema::reference::Page) -> &'static str {
                match self {
                    $(Self::$type => {
                        <$area::$type as $crate::schema::Field>::describe(page);
                        stringify!($area)
                    })+
                    Self::Unknown => "",
                }
            }

            #[cfg(test)]
            pub(crate) fn json_schema(self, generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                match self {
                    $(Self::$type => generator.subschema_for::<$area::$type>(),)+
                    Self::Unknown => false.into(),
                }
            }
        }

        impl Payload {
            /// Which kind of payload this is.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$type(_) => Kind::$type,)+
                    Self::Unknown(_) => Kind::Unknown,
                }
            }

            #[cfg(feature = "testkit")]
            pub(crate) fn arbitrary(kind: Kind, dice: &mut $crate::testkit::Dice<'_>) -> Option<Self> {
                match kind {
                    $(Kind::$type => Some(<$area::$type as $crate::testkit::Arbitrary>::arbitrary(dice).into()),)+
                    Kind::Unknown => None,
                }
            }

            pub(crate) fn rules(&self) -> &dyn $crate::rules::Rules {
                match self {
                    $(Self::$type(payload) => &**payload,)+
                    Self::Unknown(payload) => &**payload,
                }
            }

            pub(crate) fn rules_mut(&mut self) -> &mut dyn $crate::rules::Rules {
                match self {
                    $(Self::$type(payload) => &mut **payload,)+
                    Self::Unknown(payload) => &mut **payload,
                }
            }

            pub(crate) fn edit_texts(&mut self, edit: $crate::schema::TextEditor<'_>) {
                match self {
                    $(Self::$type(payload) => $crate::schema::Field::edit_texts(&mut **payload, "", edit),)+
                    Self::Unknown(_) => {}
                }
            }

            pub(crate) fn validate(&mut self) -> Result<(), $crate::Refusal> {
                match self {
                    $(Self::$type(payload) => $crate::schema::Field::validate(&mut **payload),)+
                    Self::Unknown(_) => Err($crate::Refusal::invalid("this release cannot write it")),
                }
            }

            pub(crate) fn from_json(kind: Kind, json: &str) -> Result<Self, $crate::Refusal> {
                match kind {
                    $(Kind::$type => $crate::event::json::read_payload(kind.name(), json).map(Self::$type),)+
                    Kind::Unknown => Err($crate::Refusal::invalid("this release cannot write it")),
                }
            }

            pub(crate) fn to_raw_json(&self) -> serde_json::Result<Box<serde_json::value::RawValue>> {
                match self {
                    $(Self::$type(payload) => serde_json::value::to_raw_value(&**payload),)+
                    Self::Unknown(payload) => serde_json::value::to_raw_value(&**payload),
                }
            }

            /// Gives the version that it wrote.
            pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<u8, $crate::codec::CodecError> {
                match self {
                    $(Self::$type(payload) => {
                        $($(if let Some(old) = <$old as $crate::event::kind::Earlier<_>>::of(&**payload) {
                            return $crate::codec::write(&old, out).map(|()| $old_version);
                        })+)?
                        $crate::codec::write(&**payload, out).map(|()| Kind::$type.version())
                    })+
                    Self::Unknown(payload) => {
                        out.extend(&payload.bytes.0);
                        Ok(payload.version)
                    }
                }
            }

            /// Gives `None` for an unknown kind.
            pub(crate) fn decode(
                kind: Kind,
                version: u8,
                decoder: &mut $crate::codec::Decoder<'_>,
            ) -> Result<Option<Self>, $crate::codec::CodecError> {
                use $crate::codec::read;
                Ok(Some(match (kind, version) {
                    $(
                        $($((Kind::$type, $old_version) => Self::$type(read::<$old, _>(decoder)?),)+)?
                        (Kind::$type, _) => Self::$type(read::<$area::$type, _>(decoder)?),
                    )+
                    (Kind::Unknown, _) => return Ok(None),
                }))
            }
        }
    };
}
pub(super) use kinds;
