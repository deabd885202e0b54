//! JSON that an event carries without looking into it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::Refusal;
use crate::refusal::{ensure, refusal};
use crate::schema::Field;

/// How deep JSON and the task tree may nest.
pub const MAX_NESTING: usize = 128;

/// One JSON value, kept as its text so that it comes back byte for byte. Clones share that text.
///
/// ```
/// # use sessionlog_projections::Json;
/// let json: Json = r#"{"b": 1.10, "a": 2}"#.parse()?;
/// assert_eq!(json.as_str(), r#"{"b": 1.10, "a": 2}"#);
/// # Ok::<(), sessionlog_projections::Refusal>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Json(Arc<str>);

impl Json {
    /// Writes a value as JSON.
    ///
    /// # Errors
    ///
    /// `invalid` if the value has no JSON form, as a map with non-text keys has none.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, Refusal> {
        serde_json::to_string(value).map(|text| Self(text.into())).map_err(not_json)
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the JSON as a `T`.
    ///
    /// # Errors
    ///
    /// `invalid` if it has another shape.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Refusal> {
        serde_json::from_str(&self.0).map_err(|error| refusal!(Invalid, "{error}"))
    }

    /// Replaces each escaped half of a surrogate pair that stands alone in JSON text with U+FFFD.
    ///
    /// JavaScript cuts strings between the halves of a pair, and serde_json refuses the half that is left.
    /// The replacement has the same length, so positions in the text do not move.
    #[doc(hidden)]
    pub fn replace_lone_surrogates(text: &mut Cow<'_, str>) {
        let unit_at =
            |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let mut from = 0;
        while let Some(at) = memchr::memmem::find(&text.as_bytes()[from..], b"\\u").map(|found| from + found)
        {
            from = at + 2;
            let Some(unit @ 0xD800..=0xDFFF) = unit_at(text, at) else { continue };
            if text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
                continue;
            }
            if unit < 0xDC00 && matches!(unit_at(text, at + 6), Some(0xDC00..=0xDFFF)) {
                from = at + 12;
            } else {
                text.to_mut().replace_range(at..at + 6, "\\ufffd");
            }
        }
    }

    /// For text that was put together from valid parts.
    pub(crate) fn from_valid(text: String) -> Self {
        Self(text.into())
    }

    pub(crate) fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// The `type` of an object, by which providers tag their blocks and items.
    pub(crate) fn type_tag(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Tagged {
            r#type: String,
        }
        self.decode::<Tagged>().ok().filter(|_| self.is_object()).map(|tagged| tagged.r#type)
    }

    pub(crate) fn is_deeper_than(&self, max_depth: usize) -> bool {
        let text = self.0.as_bytes();
        // Counting brackets is far quicker than following strings, and settles nearly every case.
        if text.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() <= max_depth {
            return false;
        }
        let (mut depth, mut in_string) = (0_usize, false);
        let mut bytes = text.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string && depth == max_depth => return true,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        false
    }
}

fn not_json(error: serde_json::Error) -> Refusal {
    refusal!(Invalid, "not JSON: {error}")
}

/// `null`.
impl Default for Json {
    fn default() -> Self {
        Self("null".into())
    }
}

impl FromStr for Json {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        serde_json::from_str::<&RawValue>(text).map(Self::from).map_err(not_json)
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        Self(raw.get().into())
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string().into())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.0);
        }
        serde_json::from_str::<&RawValue>(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Box::<RawValue>::deserialize(deserializer).map(|raw| Self::from(&*raw))
        } else {
            deserializer.deserialize_str(Text)
        }
    }
}

/// Reads the stored form with one copy.
struct Text;

impl de::Visitor<'_> for Text {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Json, E> {
        Ok(Json(text.into()))
    }
}

impl Field for Json {
    fn edit_texts(&mut self, name: &'static str, edit: crate::schema::TextEditor<'_>) {
        let mut text = self.0.to_string();
        text.edit_texts(name, edit);
        // A bare number or word has no quotes to hide between.
        if text.contains('*') && !text.contains('"') {
            text = "0".to_owned() + &" ".repeat(text.len() - 1);
        }
        self.0 = text.into();
    }

    /// `null` is JSON like any other.
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(json).map(Some)
    }

    fn optional_from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Option::deserialize(json)
    }

    fn validate(&mut self) -> Result<(), Refusal> {
        ensure!(
            !self.is_deeper_than(MAX_NESTING),
            Invalid,
            "nests deeper than the limit of {MAX_NESTING} levels"
        );
        Ok(())
    }

    fn means_none(&self) -> bool {
        &*self.0 == "null"
    }

    #[cfg(test)]
    fn describe(_: &mut crate::schema::reference::Page) -> String {
        "JSON".into()
    }
}
