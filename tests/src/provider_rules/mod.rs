//! An independent checker of the rules that a request to a model provider must obey.
//!
//! It is written from the providers' side (`docs/provider-rules.md` lists the rules and their sources)
//! and shares no code with the renderers that it judges. It sees one request at a time, so it cannot
//! tell whether signed reasoning is the text that was signed. An empty conversation passes.

mod anthropic;
mod gemini;
mod openai_chat;
mod openai_responses;

use std::collections::{BTreeSet, VecDeque};

use serde_json::Value;
use sessionlog::context::Format;

pub use anthropic::check_anthropic;
pub use gemini::check_gemini;
pub use openai_chat::check_openai_chat;
pub use openai_responses::check_openai_responses;

/// Checks a request by the rules of its format.
///
/// # Errors
///
/// Names the first rule that is broken, and where.
pub fn check(format: Format, request: &Value) -> Result<(), String> {
    match format {
        Format::Anthropic => check_anthropic(request),
        Format::OpenaiChat => check_openai_chat(request),
        Format::OpenaiResponses => check_openai_responses(request),
        Format::Gemini => check_gemini(request),
        other => Err(format!("there are no rules for {other}")),
    }
}

/// Success, or the first rule that was broken and where.
type Checked<T = ()> = Result<T, String>;

const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF_TYPES: &[&str] = &["application/pdf"];
const OPENAI_MAX_NAME_LEN: usize = 64;

/// Pairs calls with their results: unique ids, and one result for each call, in call order.
struct Calls<'a> {
    max_id_len: usize,
    seen: BTreeSet<&'a str>,
    open: VecDeque<(&'a str, &'a Value)>,
}

impl<'a> Calls<'a> {
    fn new(max_id_len: usize) -> Self {
        Self { max_id_len, seen: BTreeSet::new(), open: VecDeque::new() }
    }

    fn declare(&mut self, id: &'a str, call: &'a Value) -> Checked {
        identifier("call id", id, self.max_id_len)?;
        self.declare_as_given(id, call)
    }

    /// For an id that only the server which gave it has to accept.
    fn declare_as_given(&mut self, id: &'a str, call: &'a Value) -> Checked {
        require(self.seen.insert(id), &format!("call id `{id}` is used twice"))?;
        self.open.push_back((id, call));
        Ok(())
    }

    /// Closes the oldest open call, which must be `id`, and returns it.
    fn answer(&mut self, id: &str) -> Checked<&'a Value> {
        match self.open.pop_front() {
            Some((due, call)) if due == id => Ok(call),
            Some((due, _)) => Err(format!("the result for `{id}` stands where the one for `{due}` is due")),
            None => Err(format!("the result for `{id}` has no open call")),
        }
    }

    fn require_all_answered(&self) -> Checked {
        match self.open.front() {
            Some((id, _)) => Err(format!("call `{id}` is not followed by its result")),
            None => Ok(()),
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// Checks each element of the list `parent[key]`, and names the element that fails.
fn each<'a>(parent: &'a Value, key: &str, mut check: impl FnMut(&'a Value) -> Checked) -> Checked {
    for (index, element) in list(parent, key)?.iter().enumerate() {
        check(element).map_err(|fault| format!("{key}[{index}]: {fault}"))?;
    }
    Ok(())
}

/// Checks `parent[key]`, which is either text that is not blank or a list of at least one part.
fn content<'a>(parent: &'a Value, key: &str, check_part: impl FnMut(&'a Value) -> Checked) -> Checked {
    if parent[key].is_string() {
        return filled(parent, key);
    }
    require(!list(parent, key)?.is_empty(), &format!("`{key}` is empty"))?;
    each(parent, key, check_part)
}

fn list<'a>(parent: &'a Value, key: &str) -> Checked<&'a [Value]> {
    parent[key].as_array().map(Vec::as_slice).ok_or_else(|| format!("`{key}` is not a list"))
}

fn string<'a>(parent: &'a Value, key: &str) -> Checked<&'a str> {
    parent[key].as_str().ok_or_else(|| format!("`{key}` is not a string"))
}

/// Requires `parent[key]` to be a string with something other than white space in it.
fn filled(parent: &Value, key: &str) -> Checked {
    require(!string(parent, key)?.trim().is_empty(), &format!("`{key}` is blank"))
}

fn identifier(what: &str, text: &str, max_len: usize) -> Checked {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    require(plain, &format!("{what} `{text}` has a character outside A-Za-z0-9_-"))?;
    require(
        (1..=max_len).contains(&text.len()),
        &format!("{what} `{text}` is not 1 to {max_len} characters long"),
    )
}

fn inline_media(media_type: &str, base64: &str, accepted: &[&str]) -> Checked {
    require(accepted.contains(&media_type), &format!("media type `{media_type}` is not accepted here"))?;
    let digits = base64.trim_end_matches('=');
    let is_base64 = !digits.is_empty()
        && base64.len().is_multiple_of(4)
        && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/');
    require(is_base64, "the data is not base64")
}

fn data_url(url: &str, accepted: &[&str]) -> Checked {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, base64)) => inline_media(media_type, base64, accepted),
        None => Err("the address is not a base64 data URL".to_owned()),
    }
}

fn openai_image_url(url: &str) -> Checked {
    if url.starts_with("https://") || url.starts_with("http://") {
        Ok(())
    } else {
        data_url(url, IMAGE_TYPES)
    }
}

fn openai_file(file: &Value) -> Checked {
    if file["file_id"].is_string() || file["file_url"].is_string() {
        return Ok(());
    }
    filled(file, "filename")?;
    data_url(string(file, "file_data")?, PDF_TYPES)
}

fn openai_function_call(call: &Value) -> Checked {
    identifier("tool name", string(call, "name")?, OPENAI_MAX_NAME_LEN)?;
    let arguments = serde_json::from_str::<Value>(string(call, "arguments")?);
    require(arguments.is_ok_and(|parsed| parsed.is_object()), "`arguments` does not hold a JSON object")
}

fn openai_custom_call(call: &Value) -> Checked {
    identifier("tool name", string(call, "name")?, OPENAI_MAX_NAME_LEN)?;
    string(call, "input").map(drop)
}

/// Asserts that `valid` passes, and that each case `(JSON pointer, replacement, expected fault)`
/// alone makes it fail with that fault.
#[cfg(test)]
fn assert_rejects(check: fn(&Value) -> Checked, valid: &Value, cases: &[(&str, Value, &str)]) {
    assert_eq!(check(valid), Ok(()));
    for (pointer, replacement, expected) in cases {
        let mut request = valid.clone();
        *request.pointer_mut(pointer).expect(pointer) = replacement.clone();
        let outcome = check(&request);
        assert!(
            outcome.as_ref().is_err_and(|fault| fault.contains(*expected)),
            "{pointer} = {replacement}: expected {expected:?}, got {outcome:?}"
        );
    }
}
