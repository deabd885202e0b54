//! The stored form of events and of projections' snapshots.
//!
//! A record's body is the envelope followed by the payload, each in bincode's standard encoding, which
//! `SPEC.md` spells out. Nothing outside this module knows of bincode.

mod body;
mod decoder;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::body::Body;
pub(crate) use self::decoder::Decoder;
use crate::event::BatchKey;
use crate::{Actor, Event, Kind, Payload, Scope, Seq, Timestamp, TurnId, UnknownEvent};

/// What the log stores about an event beside its body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordHeader {
    /// The kind's number.
    pub kind: u16,
    /// The payload's version.
    pub version: u8,
    /// Whether a release that does not know the kind may still write to the log.
    pub ignorable: bool,
}

/// A value could not be encoded, or bytes could not be decoded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
#[expect(clippy::box_collection, reason = "keeps the decoder's results in registers")]
pub struct CodecError(Box<String>);

impl serde::de::Error for CodecError {
    #[cold]
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Box::new(message.to_string()))
    }
}

type Envelope = (Option<TurnId>, Option<Scope>, Option<Actor>, bool, Option<BatchKey>);

/// Adds the event's body to `out`.
pub fn encode(event: &Event, out: &mut Vec<u8>) -> RecordHeader {
    let envelope = (&event.turn_id, &event.scope, &event.actor, event.inherited, &event.batch_key);
    // Neither fails: events hold only types that bincode encodes, and a `Vec` takes every write.
    let written = write(&envelope, out).and_then(|()| event.payload.encode(out));
    debug_assert!(written.is_ok(), "{written:?}");
    match &event.payload {
        Payload::Unknown(unknown) => {
            RecordHeader { kind: unknown.kind, version: unknown.version, ignorable: unknown.ignorable }
        }
        known => {
            let kind = known.kind();
            RecordHeader {
                kind: kind.number(),
                version: written.unwrap_or(kind.version()),
                ignorable: kind.is_ignorable(),
            }
        }
    }
}

/// Reads an event. A kind or version of a newer release becomes [`Payload::Unknown`].
///
/// # Errors
///
/// If the body is not an event of that kind.
pub fn decode(
    sequence: Seq,
    time: Timestamp,
    header: RecordHeader,
    body: &[u8],
) -> Result<Event, CodecError> {
    decode_for(true, sequence, time, header, body)
}

/// Reads an event for a projection, with empty bodies unless it [reads them](crate::Projection::READS_BODIES).
///
/// # Errors
///
/// As for [`decode`].
#[inline]
pub fn decode_for(
    reads_bodies: bool,
    sequence: Seq,
    time: Timestamp,
    header: RecordHeader,
    bytes: &[u8],
) -> Result<Event, CodecError> {
    let mut decoder = Decoder::new(bytes);
    decoder.skips_bodies = !reads_bodies;
    let (turn_id, scope, actor, inherited, batch_key) = Envelope::deserialize(&mut decoder)?;
    let payload = match Payload::decode(kind_of(header), header.version, &mut decoder)? {
        Some(payload) => decoder.finish().map(|()| payload)?,
        None => Payload::Unknown(Box::new(UnknownEvent {
            kind: header.kind,
            version: header.version,
            ignorable: header.ignorable,
            bytes: crate::Bytes(decoder.rest().to_vec()),
        })),
    };
    Ok(Event { sequence, time, turn_id, scope, actor, inherited, payload, batch_key, live_index: None })
}

/// The kind of event that [`decode`] would give, so that a reader can skip a record undecoded.
pub fn kind_of(header: RecordHeader) -> Kind {
    let kind = Kind::from_number(header.kind);
    if header.version > kind.version() { Kind::Unknown } else { kind }
}

/// Encodes a projection for a snapshot.
///
/// # Errors
///
/// If the type needs a self-describing format, as `#[serde(flatten)]` does.
pub fn encode_state<P: Serialize>(state: &P) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    write(state, &mut bytes).map(|()| bytes)
}

/// Decodes a projection from a snapshot.
///
/// # Errors
///
/// If the bytes are not exactly one `P`.
pub fn decode_state<P: DeserializeOwned>(bytes: &[u8]) -> Result<P, CodecError> {
    let mut decoder = Decoder::new(bytes);
    let state = P::deserialize(&mut decoder)?;
    decoder.finish().map(|()| state)
}

pub(crate) fn write(value: &impl Serialize, out: &mut Vec<u8>) -> Result<(), CodecError> {
    let written = bincode::serde::encode_into_std_write(value, out, bincode::config::standard());
    written.map(drop).map_err(serde::de::Error::custom)
}

/// Reads a payload that was stored as `Old`, and upcasts it.
pub(crate) fn read<Old, New>(decoder: &mut Decoder<'_>) -> Result<Box<New>, CodecError>
where
    Old: DeserializeOwned + Into<New>,
{
    Old::deserialize(decoder).map(|old| Box::new(old.into()))
}
