//! The rules of Gemini's `generateContent`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Checked, each, filled, inline_media, list, require, string};

const MAX_NAME_LEN: usize = 128;
const MEDIA_TYPES: &[&str] = &["image/png", "image/jpeg", "image/webp", "application/pdf"];

/// The fields of which a part has exactly one.
const DATA_FIELDS: &[&str] = &[
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
];

/// Checks the `contents` of a request to Gemini's `generateContent`.
///
/// # Errors
///
/// Names the first rule that is broken, and where.
pub fn check_gemini(request: &Value) -> Result<(), String> {
    let (mut open, mut ids, mut last_role) = (Vec::new(), BTreeSet::new(), None);
    each(request, "contents", |content| {
        let (role, parts) = (string(content, "role")?, list(content, "parts")?);
        require(!parts.is_empty(), "`parts` is empty")?;
        each(content, "parts", |it| part(it, role))?;
        let all = |key| parts.iter().filter_map(|part| part.get(key)).collect::<Vec<_>>();

        let (calls, responses) = (std::mem::replace(&mut open, all("functionCall")), all("functionResponse"));
        require(calls.len() == responses.len(), "the calls and the responses after them differ in number")?;
        require(
            calls.is_empty() || parts.len() == calls.len(),
            "responses share their content with other parts",
        )?;
        for (call, response) in calls.into_iter().zip(responses) {
            let matches = call["name"] == response["name"] && call["id"] == response["id"];
            require(matches, "a response has another name or id than its call")?;
            require(call["id"].as_str().is_none_or(|id| ids.insert(id)), "a call id is used twice")?;
        }
        match (last_role.replace(role), role) {
            (_, "user") | (Some("user"), "model") => Ok(()),
            (_, "model") => Err("the model speaks without the user before it".to_owned()),
            (_, other) => Err(format!("role `{other}` is not accepted")),
        }
    })?;
    require(last_role != Some("model"), "the last content is the model's")
}

fn part(part: &Value, role: &str) -> Checked {
    let fields: Vec<_> = DATA_FIELDS.iter().copied().filter(|key| part.get(key).is_some()).collect();
    let is_signed = part["thoughtSignature"].is_string();
    match (role, &fields[..]) {
        ("model", [] | ["text"]) if is_signed => Ok(()),
        (_, ["text"]) => filled(part, "text"),
        (_, ["fileData"]) => filled(&part["fileData"], "fileUri"),
        (_, ["inlineData"]) => inline_media(
            string(&part["inlineData"], "mimeType")?,
            string(&part["inlineData"], "data")?,
            MEDIA_TYPES,
        ),
        ("model", ["functionCall"]) => function(&part["functionCall"], "args"),
        ("user", ["functionResponse"]) => function(&part["functionResponse"], "response"),
        ("model", ["executableCode" | "codeExecutionResult" | "toolCall" | "toolResponse"]) => Ok(()),
        _ => Err(format!("a part with {fields:?} is not accepted from the {role}")),
    }
}

fn function(function: &Value, object_key: &str) -> Checked {
    let name = string(function, "name")?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c))
        && name.len() <= MAX_NAME_LEN;
    require(is_name, &format!("`{name}` is no function name"))?;
    require(function[object_key].is_object(), &format!("`{object_key}` is not an object"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check_gemini;
    use crate::provider_rules::assert_rejects;

    #[test]
    fn each_rule_can_fail() {
        let response =
            |id: &str| json!({"functionResponse": {"id": id, "name": "f", "response": {"output": "x"}}});
        let valid = json!({"contents": [
            {"role": "user", "parts": [{"text": "Go"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "f", "args": {}}, "thoughtSignature": "c2ln"}]},
            {"role": "user", "parts": [response("a")]},
            {"role": "user", "parts": [{"text": "More"}]},
        ]});
        assert_rejects(
            check_gemini,
            &valid,
            &[
                ("/contents/0/role", json!("model"), "without the user"),
                ("/contents/3/role", json!("model"), "last content"),
                ("/contents/3/role", json!("system"), "role `system`"),
                ("/contents/3/parts", json!([]), "`parts` is empty"),
                ("/contents/3/parts/0", json!({"type": "text"}), "not accepted"),
                ("/contents/0/parts/0/text", json!(" "), "blank"),
                ("/contents/0/parts/1/inlineData/mimeType", json!("image/gif"), "media type"),
                ("/contents/1/parts/0/functionCall/name", json!("1f"), "no function name"),
                ("/contents/1/parts/0/functionCall/args", json!("ls"), "not an object"),
                ("/contents/2/parts", json!([{"text": "x"}]), "differ in number"),
                ("/contents/2/parts", json!([response("a"), {"text": "x"}]), "share their content"),
                ("/contents/2/parts/0", response("b"), "another name or id"),
            ],
        );
    }
}
