//! Gemini's `generateContent`.

mod read;
mod render;
mod stream;

pub(super) use read::{read, read_message};
pub(super) use render::Writer;
pub(super) use stream::Events;

use super::Object;

/// The thought signature that Google documents for a call which Gemini did not make.
pub(super) const UNSIGNED_CALL: &str = "skip_thought_signature_validator";

const SIGNATURE: &str = "thoughtSignature";

/// The object with its keys in the API's spelling, and no nulls. The Python SDK writes snake case, and every field.
fn in_camel_case(object: &Object) -> Object {
    let camel_case = |key: &str| {
        let mut words = key.split('_');
        let mut camel = words.next().unwrap_or_default().to_owned();
        for mut letters in words.map(str::chars) {
            camel.extend(letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters));
        }
        camel
    };
    object
        .entries()
        .fold(Object::default(), |camel, (key, value)| camel.with(&camel_case(key), value.clone()))
}
