//! Events as JSON.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Actor, Draft, Event, Payload, Scope};
use crate::refusal::refusal;
use crate::{Refusal, Seq, SessionId, Timestamp, TurnId};

/// The members stay raw, so that an error can name its own and the payload can come before the type.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an event: an object with `type` and `payload`")]
struct Incoming<'a> {
    #[serde(borrow)]
    r#type: &'a RawValue,
    payload: Option<&'a RawValue>,
    turn_id: Option<&'a RawValue>,
    scope: Option<&'a RawValue>,
    actor: Option<&'a RawValue>,
    time: Option<&'a RawValue>,
    inherited: Option<&'a RawValue>,
    #[serde(rename = "session_id")]
    _session_id: Option<IgnoredAny>,
    #[serde(rename = "sequence")]
    _sequence: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct Outgoing<'a> {
    session_id: &'a SessionId,
    sequence: Seq,
    time: Timestamp,
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: &'a Option<TurnId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: &'a Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: &'a Option<Actor>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inherited: bool,
    payload: &'a RawValue,
}

impl Draft {
    /// Reads one event from a JSON object, or several from an array. The `session_id` and `sequence` of a
    /// stored event are ignored.
    ///
    /// ```
    /// # use sessionlog_projections::Draft;
    /// let drafts = Draft::batch_from_json(r#"{"type":"turn_done","turn_id":"t1"}"#)?;
    /// assert_eq!(drafts[0].payload.kind().name(), "turn_done");
    /// # Ok::<(), sessionlog_projections::Refusal>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `invalid`, naming the type or field that is unknown, missing or of the wrong shape.
    pub fn batch_from_json(json: &str) -> Result<Vec<Self>, Refusal> {
        if !json.trim_start().starts_with('[') {
            return Ok(vec![read_draft(json)?]);
        }
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|e| refusal!(Invalid, "{e}"))?;
        let read = |(index, item): (usize, &RawValue)| {
            read_draft(item.get()).map_err(|e| e.within(format_args!("event {} of the batch", index + 1)))
        };
        items.into_iter().enumerate().map(read).collect()
    }
}

fn read_draft(json: &str) -> Result<Draft, Refusal> {
    let Incoming { r#type, payload, turn_id, scope, actor, time, inherited, .. } =
        serde_json::from_str(json).map_err(|e| refusal!(Invalid, "{e}"))?;
    let kind = read_member::<String>("type", Some(r#type))?.unwrap_or_default().parse()?;
    Ok(Draft {
        payload: Payload::from_json(kind, payload.map_or("{}", RawValue::get))?,
        turn_id: read_member("turn_id", turn_id)?,
        scope: read_member("scope", scope)?,
        actor: read_member("actor", actor)?,
        time: read_member("time", time)?,
        inherited: read_member("inherited", inherited)?.unwrap_or_default(),
    })
}

fn read_member<T: DeserializeOwned>(name: &str, json: Option<&RawValue>) -> Result<Option<T>, Refusal> {
    let read = json.map(|json| serde_json::from_str(json.get())).transpose();
    read.map_err(|e| refusal!(Invalid, "{name}: {e} of its value"))
}

pub(super) fn read_payload<P: DeserializeOwned>(kind: &str, json: &str) -> Result<Box<P>, Refusal> {
    if !json.trim_start().starts_with('{') {
        return Err(refusal!(Invalid, "{kind}: the payload must be an object"));
    }
    serde_json::from_str(json).map_err(|e| refusal!(Invalid, "{kind}: {e} of the payload"))
}

impl Event {
    /// The event as one line of JSON, without the newline. Fields that are empty, zero or false are left
    /// out unless the event requires them.
    ///
    /// # Errors
    ///
    /// `invalid` if a stored JSON field is not JSON, which no release writes.
    pub fn to_json(&self, session_id: &SessionId) -> Result<String, Refusal> {
        let Self { sequence, time, ref turn_id, ref scope, ref actor, inherited, .. } = *self;
        let r#type = self.kind().name();
        let line = self.payload.to_raw_json().and_then(|ref payload| {
            let event =
                Outgoing { session_id, sequence, time, r#type, turn_id, scope, actor, inherited, payload };
            serde_json::to_string(&event)
        });
        let line = line.map_err(|e| refusal!(Invalid, "event {sequence} has no JSON form: {e}"))?;
        // Embedded JSON keeps its layout, and a line break in valid JSON can only be layout.
        Ok(if line.contains('\n') || line.contains('\r') { line.replace(['\n', '\r'], " ") } else { line })
    }
}
