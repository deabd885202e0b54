//! Events and state in words, the same on the terminal and in exports.

pub mod items;
mod names;
pub mod row;
pub mod rows;
pub mod text;
pub mod totals;
mod wording;

use sessionlog::inbox::Request;
use sessionlog::permissions::{Basis, CallAuthorized, Need};
use sessionlog::{Actor, Event, Payload, Reader, Session, Timestamp};

use crate::calls::tools;
use crate::loose;
use crate::view::text::counted;

pub const NOT_RECORDED: &str = "not recorded";

/// `user`, or `user NAME`.
pub fn actor(actor: &Actor) -> String {
    join([actor.kind.as_str(), &actor.name], " ")
}

/// Joins the pieces that are not empty.
pub fn join<T: AsRef<str>>(pieces: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut joined = String::new();
    for piece in pieces.into_iter().filter(|piece| !piece.as_ref().is_empty()) {
        joined.extend([if joined.is_empty() { "" } else { separator }, piece.as_ref()]);
    }
    joined
}

/// The time of imported events that have none.
pub const UNKNOWN_TIME: Timestamp = Timestamp(0);
const UNKNOWN: &str = "unknown";

/// The day and the time of day, in UTC like every time that is shown.
pub fn day_and_time(time: Timestamp) -> (String, String) {
    if time == UNKNOWN_TIME {
        return (UNKNOWN.into(), String::new());
    }
    let text = time.to_string();
    (text[..10].into(), text[11..19].into())
}

pub fn time(time: Timestamp) -> String {
    let (day, time) = day_and_time(time);
    join([day, time], " ")
}

/// The same with its zone.
pub fn time_in_utc(time: Timestamp) -> String {
    if time == UNKNOWN_TIME { format!("time {UNKNOWN}") } else { format!("{} UTC", self::time(time)) }
}

/// Writes an unknown time as null.
pub fn time_as_json<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&(*time != UNKNOWN_TIME).then_some(time), serializer)
}

/// What an answer grants for the rest of the session, which can be more than was asked for.
pub fn granted(answer: &Payload) -> String {
    let granted = match answer {
        Payload::PermissionResolved(it) => {
            let everything = if it.recursive && !it.grant_path.is_empty() { "everything under" } else { "" };
            join([&join([everything, &it.grant_path], " ")].into_iter().chain(&it.grant_paths), ", ")
        }
        Payload::ExecutionApprovalResolved(it) => {
            let places = it.grant_paths.iter().chain(&it.grant_network_targets);
            join([&it.grant_prefix_rule.join(" ")].into_iter().chain(places), ", ")
        }
        _ => String::new(),
    };
    if granted.is_empty() { granted } else { format!("granting {granted}") }
}

/// A JSON object as `name: value` lines with its strings unescaped; other text as it is.
pub fn fields(json: &str) -> String {
    let members = loose::members(json);
    if members.is_empty() {
        return if json.trim() == "{}" { String::new() } else { json.into() };
    }
    join(members.iter().map(|(name, value)| field(name, value.get())), "\n")
}

/// The fields of a payload, without those that are null or empty.
pub fn given_fields(json: &str) -> String {
    let mut members = loose::members(json);
    members.retain(|(_, value)| !matches!(value.get(), "null" | "\"\"" | "[]" | "{}"));
    join(members.iter().map(|(name, value)| field(name, value.get())), "\n")
}

fn field(name: &str, json: &str) -> String {
    format!("{name}: {}", loose::unquoted(json))
}

/// A call's command line, or else its arguments.
pub fn call_input(tool: &str, input: &str) -> String {
    tools::command(tool, input).unwrap_or_else(|| fields(input))
}

/// The slash command that Claude Code wrapped in tags, with its arguments.
pub fn slash_command(text: &str) -> Option<(&str, &str)> {
    let element =
        |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0.trim());
    text.starts_with("<command-")
        .then(|| Some((element("command-name")?, element("command-args").unwrap_or(""))))?
}

/// What a need is about, unless that is only its tool.
pub fn need_subject(need: &Need) -> Option<&str> {
    match need {
        Need::Command(need) => Some(&need.command),
        Need::Path(need) => Some(&need.path),
        Need::Host(host) => Some(host),
        _ => None,
    }
}

pub fn verdict_reason(verdict: &CallAuthorized) -> String {
    match verdict.basis {
        _ if !verdict.reason.is_empty() => verdict.reason.clone(),
        Basis::Reported => "the imported recording says so".into(),
        basis => join([basis.as_str(), &verdict.basis_id], " "),
    }
}

/// What opening the session had to set aside, if anything.
pub(crate) fn torn_tail(session: &Session) -> Option<String> {
    let (id, tail) = (session.id(), session.torn_tail()?);
    let (bytes, saved_as) = (counted(tail.bytes, "byte"), tail.saved_as.display());
    Some(format!("{id}: a torn tail of {bytes}, from an append that did not finish, was moved to {saved_as}"))
}

/// What a pending request asks.
pub fn request(request: &Request) -> String {
    match request {
        Request::Permission(it) => format!("{} wants to {}", it.tool_name, it.subject()),
        Request::Execution(it) => format!("{} wants to {}", it.tool_name, it.subject()),
        Request::Question(it) => it.question.clone(),
        Request::Prompt(it) => {
            join([it.kind.as_str(), &it.body.tool, &it.body.condition, &it.body.reason], ": ")
        }
        _ => request.kind().into(),
    }
}

/// Puts a result's whole text in place of its excerpt. Where that was purged, the excerpt stays.
pub fn with_whole_output(mut event: Event, reader: &Reader) -> Result<Event, sessionlog::Error> {
    if let Payload::ToolExecEnd(result) = &mut event.payload {
        for (text, blob) in
            [(&mut result.output, &result.output_blob), (&mut result.error, &result.error_blob)]
        {
            match blob.as_ref().map(|blob| reader.blob(&blob.r#ref)) {
                Some(Ok(bytes)) => *text = String::from_utf8_lossy(&bytes).into(),
                Some(Err(error)) if !crate::error::is_not_found(&error) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(event)
}
