//! JSON objects whose values stay as they were written.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::Json;

/// Leaves room for the request around a value, within what JSON parsers take.
const MAX_DEPTH: usize = 100;

/// An object that keeps its keys' order and its values' text, so that a provider gets back what it sent.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Object(IndexMap<String, Json>);

impl Object {
    /// An object that starts with its `type`.
    pub(super) fn of_type(tag: &str) -> Self {
        Self::default().with("type", tag)
    }

    pub(super) fn of_role(role: &str, content: impl ToJson) -> Self {
        Self::default().with("role", role).with("content", content)
    }

    /// Reads an object that any provider would take: not too deep, and without broken escapes or numbers.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.parse::<Json>().ok()?.is_deeper_than(MAX_DEPTH) {
            return None;
        }
        serde_json::from_str::<serde_json::Value>(text).ok()?;
        serde_json::from_str(text).ok()
    }

    /// A call's arguments. Providers insist on an object, so anything else is wrapped in one.
    pub(super) fn of_input(input: &str) -> Json {
        let mut mended = Cow::Borrowed(input.trim());
        Json::replace_lone_surrogates(&mut mended);
        match (&*mended, Self::parse(&mended)) {
            ("", _) => Self::default().to_json(),
            (object, Some(_)) => Json::from_valid(object.into()),
            (_, None) => Self::default().with("input", input).to_json(),
        }
    }

    pub(super) fn with(mut self, key: &str, value: impl ToJson) -> Self {
        self.0.insert(key.into(), value.to_json());
        self
    }

    pub(super) fn with_some(self, key: &str, value: Option<impl ToJson>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Takes over another object's value for a key, if it has one.
    pub(super) fn with_copy(self, key: &str, other: &Self) -> Self {
        self.with_some(key, other.get(key).cloned())
    }

    /// Takes over all of another object's values that are not null.
    pub(super) fn with_all(self, other: &Self) -> Self {
        other.entries().fold(self, |object, (key, value)| object.with(key, value.clone()))
    }

    /// Keeps the keys that pass a test and whose values are not null.
    pub(super) fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        Self(
            self.entries()
                .filter(|(key, _)| keeps(key))
                .map(|(key, value)| (key.into(), value.clone()))
                .collect(),
        )
    }

    pub(super) fn without(mut self, key: &str) -> Self {
        self.0.shift_remove(key);
        self
    }

    /// The value of a key, unless it is null.
    pub(super) fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key).filter(|value| value.as_str() != "null")
    }

    /// The keys and values, but for the nulls.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().filter(|(_, value)| value.as_str() != "null").map(|(key, value)| (key.as_str(), value))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    /// Whether the key is there, and null.
    pub(super) fn is_null(&self, key: &str) -> bool {
        self.0.contains_key(key) && self.get(key).is_none()
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.as_str() == "true")
    }

    pub(super) fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.decode().ok()
    }

    /// The string under a key, or an empty one.
    pub(super) fn text(&self, key: &str) -> String {
        self.get(key).and_then(|value| value.decode().ok()).unwrap_or_default()
    }

    /// Arguments are JSON inside a string, but some servers send the JSON itself.
    pub(super) fn text_or_json(&self, key: &str) -> String {
        self.get(key).map(|value| value.decode().unwrap_or_else(|_| value.to_string())).unwrap_or_default()
    }

    pub(super) fn tag(&self) -> String {
        self.text("type")
    }

    pub(super) fn object(&self, key: &str) -> Self {
        self.get(key).and_then(|value| value.decode().ok()).unwrap_or_default()
    }

    pub(super) fn objects(&self, key: &str) -> Option<Vec<Self>> {
        self.get(key)?.decode().ok()
    }

    /// Whether it says anything beyond these keys.
    pub(super) fn has_more_than(&self, known: &[&str]) -> bool {
        self.entries().any(|(key, value)| !known.contains(&key) && value.as_str() != "[]")
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{}:{value}", if index == 0 { "" } else { "," }, key.as_str().to_json())?;
        }
        f.write_str("}")
    }
}

pub(super) trait ToJson {
    fn to_json(self) -> Json;
}

impl ToJson for Json {
    fn to_json(self) -> Json {
        self
    }
}

impl ToJson for &str {
    fn to_json(self) -> Json {
        Json::of(self).unwrap_or_default()
    }
}

impl ToJson for String {
    fn to_json(self) -> Json {
        self.as_str().to_json()
    }
}

impl ToJson for bool {
    fn to_json(self) -> Json {
        Json::from_valid(self.to_string())
    }
}

impl ToJson for u64 {
    fn to_json(self) -> Json {
        Json::from_valid(self.to_string())
    }
}

impl ToJson for Object {
    fn to_json(self) -> Json {
        Json::from_valid(self.to_string())
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn to_json(self) -> Json {
        let items: Vec<_> = self.into_iter().map(T::to_json).collect();
        Json::from_valid(format!("[{}]", items.iter().map(Json::as_str).collect::<Vec<_>>().join(",")))
    }
}
