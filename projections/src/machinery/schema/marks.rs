//! The checks that a field's declaration can name.

use super::Field;
use crate::Refusal;

type Mark<T> = fn(&T) -> Option<&'static str>;

/// Validates one field, naming it in the refusal.
#[inline]
pub(crate) fn check<T: Field>(name: &'static str, value: &mut T, marks: &[Mark<T>]) -> Result<(), Refusal> {
    let checked = value.validate().and_then(|()| match marks.iter().find_map(|mark| mark(value)) {
        Some(fault) => Err(Refusal::invalid(fault)),
        None => Ok(()),
    });
    checked.map_err(|refusal| refusal.within(wire_name(name)))
}

/// `type` and `ref` are keywords in Rust, but not in JSON.
pub(crate) const fn wire_name(identifier: &'static str) -> &'static str {
    match identifier.as_bytes() {
        [b'r', b'#', ..] => identifier.split_at(2).1,
        _ => identifier,
    }
}

pub(crate) fn unknown_word(word: &str, known: &[&str]) -> Refusal {
    Refusal::invalid(format!("`{word}` is not one of {}", known.join(", ")))
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}

pub(crate) fn not_blank<T: AsRef<str>>(text: &T) -> Option<&'static str> {
    is_blank(text.as_ref()).then_some("must not be blank")
}

pub(crate) fn not_empty<T: Field>(value: &T) -> Option<&'static str> {
    value.is_unset().then_some("must not be empty")
}

pub(crate) fn no_blank_items<T: AsRef<[String]>>(items: &T) -> Option<&'static str> {
    items.as_ref().iter().any(|item| is_blank(item)).then_some("must not hold a blank item")
}

pub(crate) fn positive<T: Copy + Into<Option<u64>>>(count: &T) -> Option<&'static str> {
    ((*count).into() == Some(0)).then_some("must be at least 1")
}

pub(crate) fn distinct<T: Ord>(items: &impl AsRef<[T]>) -> Option<&'static str> {
    (!all_distinct(items.as_ref())).then_some("must not repeat an item")
}

pub(crate) fn all_distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().all(|item| seen.insert(item))
}
