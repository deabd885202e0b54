//! Passing over the long text in an event, for a fold that never looks at it.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, Visitor};

/// The name by which a body's field makes itself known to our decoder. Other formats ignore it.
pub(super) const MARKER: &str = "body";

/// Reads a string field, or leaves it empty if the decoder is skipping bodies.
pub(crate) struct Body;

impl<'de> DeserializeSeed<'de> for Body {
    type Value = String;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_newtype_struct(MARKER, self)
    }
}

impl<'de> Visitor<'de> for Body {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        String::deserialize(deserializer)
    }

    fn visit_unit<E: Error>(self) -> Result<String, E> {
        Ok(String::new())
    }
}
