//! A JSON object that deltas add to.

use indexmap::IndexMap;

use super::mended;
use crate::Json;
use crate::context::Object;
use crate::context::object::ToJson;

/// An object whose strings and lists can be extended, each time at the cost of the addition alone.
#[derive(Debug, Clone, Default)]
pub(in crate::areas::context) struct Growing(IndexMap<String, Value>);

#[derive(Debug, Clone)]
enum Value {
    /// A string's JSON without the quotes. It stays escaped, so a surrogate pair that two deltas share is rejoined.
    Text(String),
    List(Vec<Json>),
    Other(Json),
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json.as_str().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) => Self::Text(escaped.into()),
            None => json.decode().map_or_else(|_| Self::Other(json.clone()), Self::List),
        }
    }
}

impl From<&Object> for Growing {
    fn from(object: &Object) -> Self {
        Self(object.entries().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl Growing {
    pub(in crate::areas::context) fn set(&mut self, key: &str, value: &Json) {
        self.0.insert(key.into(), value.into());
    }

    /// Extends a string with a string or a list with a list, and replaces anything else.
    pub(in crate::areas::context) fn append(&mut self, key: &str, value: &Json) {
        match (self.0.get_mut(key), Value::from(value)) {
            (Some(Value::Text(text)), Value::Text(more)) => text.push_str(&more),
            (Some(Value::List(list)), Value::List(more)) => list.extend(more),
            (_, value) => _ = self.0.insert(key.into(), value),
        }
    }

    pub(in crate::areas::context) fn push(&mut self, key: &str, item: Json) {
        self.append(key, &vec![item].to_json());
    }

    /// Appends the delta's values for the keys in `extended`. Its other values replace ours, unless they are empty.
    pub(in crate::areas::context) fn merge(&mut self, delta: &Object, extended: &[&str]) {
        for (key, value) in delta.entries() {
            if extended.contains(&key) {
                self.append(key, value);
            } else if value.as_str() != r#""""# || !self.has(key) {
                self.set(key, value);
            }
        }
    }

    pub(in crate::areas::context) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The string under a key, or an empty one.
    pub(in crate::areas::context) fn text(&self, key: &str) -> String {
        self.0.get(key).and_then(|value| value.to_json().decode().ok()).unwrap_or_default()
    }

    pub(in crate::areas::context) fn to_object(&self) -> Object {
        self.0.iter().fold(Object::default(), |object, (key, value)| object.with(key, value.to_json()))
    }
}

impl ToJson for &Value {
    fn to_json(self) -> Json {
        match self {
            Value::Text(escaped) => mended(&format!("\"{escaped}\"")),
            Value::List(list) => mended(list.clone().to_json().as_str()),
            Value::Other(json) => mended(json.as_str()),
        }
    }
}
