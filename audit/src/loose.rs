//! Typed, borrowed views of JSON that other programs wrote.
//!
//! Their formats change with most releases, so a field of an unexpected type reads as absent and
//! never fails the record around it.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A string, or the empty one.
pub(crate) type Text<'a> = Cow<'a, str>;
/// Any value but null, unread.
pub(crate) type Raw<'a> = Option<&'a RawValue>;

/// A type that some JSON shapes fill, and that all others leave at its default.
pub(crate) trait Loose<'a>: Default {
    fn read<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyShape(PhantomData))
    }

    fn from_text(_: Text<'a>) -> Self {
        Self::default()
    }

    fn from_count(_: u64) -> Self {
        Self::default()
    }

    fn from_bool(_: bool) -> Self {
        Self::default()
    }

    fn from_list<A: SeqAccess<'a>>(list: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| Self::default())
    }

    fn from_object<A: MapAccess<'a>>(object: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(object).map(|_| Self::default())
    }
}

/// Lets serde read a [`Loose`] type.
pub(crate) struct Loosely<T>(pub(crate) T);

impl<'a, T: Loose<'a>> Deserialize<'a> for Loosely<T> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}

/// Reads `json` as a `T`; text that is not JSON gives the default.
pub(crate) fn parse<'a, T: Loose<'a>>(json: &'a str) -> T {
    serde_json::from_str(json).map_or_else(|_| T::default(), |Loosely(value)| value)
}

/// Reads a value that was left unread.
pub(crate) fn read<'a, T: Loose<'a>>(raw: Raw<'a>) -> T {
    raw.map_or_else(T::default, |raw| parse(raw.get()))
}

/// The members of an object in their order, unread.
pub(crate) fn members(json: &str) -> Vec<(Text<'_>, &RawValue)> {
    parse::<Members>(json).0
}

/// Members of an object, unread.
#[derive(Default)]
pub(crate) struct Members<'a>(pub(crate) Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// The value of a key, unless that is null.
    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        Some(value.get()).filter(|json| *json != "null")
    }

    /// Whether the key is there, whatever its value.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| name == key)
    }

    /// The value of a key as a `T`.
    pub(crate) fn read<T: Loose<'a>>(&self, key: &str) -> T {
        self.get(key).map_or_else(T::default, parse)
    }

    pub(crate) fn text(&self, key: &str) -> Text<'a> {
        self.read(key)
    }
}

impl<'a> Loose<'a> for Members<'a> {
    fn from_object<A: MapAccess<'a>>(mut object: A) -> Result<Self, A::Error> {
        let entries = std::iter::from_fn(|| object.next_entry().transpose());
        entries
            .map(|entry| entry.map(|(Loosely(key), value)| (key, value)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// The content of a JSON string, or any other JSON as it is.
pub(crate) fn unquoted(json: &str) -> Text<'_> {
    if json.starts_with('"') { parse(json) } else { json.into() }
}

/// Where each string of some JSON is, with its quotes. Keys count too, and the JSON need not be whole.
pub(crate) fn string_spans(json: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let (bytes, mut end) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + memchr::memchr(b'"', &bytes[end..])?;
        let mut at = start + 1;
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
            if bytes[at] == b'"' {
                end = at + 1;
                return Some(start..end);
            }
            at += 2;
        }
    })
}

/// Every string of some JSON, without its escapes.
pub(crate) fn strings(json: &str) -> Vec<String> {
    string_spans(json).map(|span| unquoted(&json[span]).into()).collect()
}

/// The value at a path of keys and list indexes, unread.
pub(crate) fn find<'a>(json: &'a str, path: &[&str]) -> Raw<'a> {
    let (first, rest) = path.split_first()?;
    let found = match first.parse::<usize>() {
        Ok(index) => *parse::<Vec<Raw>>(json).get(index)?,
        Err(_) => members(json).into_iter().rfind(|(key, _)| key == first).map(|(_, value)| value),
    };
    if rest.is_empty() { found } else { find(found?.get(), rest) }
}

/// The first of these that is not empty.
pub(crate) fn first_of<'a>(texts: impl IntoIterator<Item = &'a Text<'a>>) -> &'a str {
    texts.into_iter().find(|text| !text.is_empty()).map_or("", |text| text)
}

struct AnyShape<T>(PhantomData<T>);

impl<'a, T: Loose<'a>> Visitor<'a> for AnyShape<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<T, E> {
        Ok(T::from_bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<T, E> {
        Ok(T::from_count(value))
    }

    fn visit_i64<E>(self, _: i64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_f64<E>(self, _: f64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<T, E> {
        Ok(T::from_text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(T::from_text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, list: A) -> Result<T, A::Error> {
        T::from_list(list)
    }

    fn visit_map<A: MapAccess<'a>>(self, object: A) -> Result<T, A::Error> {
        T::from_object(object)
    }
}

impl<'a> Loose<'a> for Text<'a> {
    fn from_text(text: Self) -> Self {
        text
    }
}

impl Loose<'_> for u64 {
    fn from_count(count: u64) -> Self {
        count
    }
}

impl Loose<'_> for bool {
    fn from_bool(value: bool) -> Self {
        value
    }
}

impl<'a> Loose<'a> for Raw<'a> {
    fn read<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

impl<'a, T: Loose<'a>> Loose<'a> for Vec<T> {
    fn from_list<A: SeqAccess<'a>>(mut list: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .map(|item| item.map(|Loosely(it)| it))
            .collect()
    }
}

/// A token count. Unlike other fields, one of the wrong type is worth a warning, because it changes totals.
#[derive(Default, Clone, Copy, PartialEq)]
pub(crate) struct Count {
    pub(crate) value: u64,
    pub(crate) is_malformed: bool,
}

impl<'a> Loose<'a> for Count {
    fn read<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Raw::deserialize(deserializer)?.map_or(Some(0), |raw| whole_number(raw.get()));
        Ok(Self { is_malformed: value.is_none(), value: value.unwrap_or(0) })
    }
}

/// Reads `12`, and also `12.0`, `1.2e1` and `"12"`, as other programs write it when they save a file again.
fn whole_number(json: &str) -> Option<u64> {
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    let text = json.trim_matches('"').trim();
    text.parse().ok().or_else(|| {
        let number: f64 = text.parse().ok()?;
        (number.fract() == 0.0 && (0.0..=LARGEST_EXACT).contains(&number)).then_some(number as u64)
    })
}

/// An exit code, which may be negative or absent.
impl<'a> Loose<'a> for Option<i64> {
    fn read<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let code = |json: &str| json.parse().ok().or_else(|| whole_number(json)?.try_into().ok());
        Ok(Raw::deserialize(deserializer)?.and_then(|raw| code(raw.get())))
    }
}

/// For large shapes, which would otherwise be copied at every step of their way.
impl<'a, T: Loose<'a>> Loose<'a> for Box<T> {
    fn from_object<A: MapAccess<'a>>(object: A) -> Result<Self, A::Error> {
        T::from_object(object).map(Box::new)
    }
}

/// A list of blocks, for which a bare string stands for one text block.
pub(crate) struct Content<B>(pub(crate) Vec<B>);

impl<B> Default for Content<B> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, B: Loose<'a> + From<Text<'a>>> Loose<'a> for Content<B> {
    fn from_text(text: Text<'a>) -> Self {
        Self(vec![text.into()])
    }

    fn from_list<A: SeqAccess<'a>>(list: A) -> Result<Self, A::Error> {
        Vec::from_list(list).map(Self)
    }
}

/// Declares structs that are read from JSON objects. Of a repeated key the last one counts, as it does for the
/// programs that write these files.
///
/// Other keys are skipped, unless the struct ends in `..FIELD except [KEYS]`. That field then collects them all
/// but the listed ones, which are known to be of no use.
macro_rules! shapes {
    ($($(#[$meta:meta])* struct $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* $key:literal => $field:ident: $type:ty,)+
        $(..$rest:ident except [$($useless:literal),* $(,)?])?
    })+) => {$(
        $(#[$meta])*
        #[derive(Default)]
        pub(crate) struct $name $(<$life>)? {
            $($(#[$field_meta])* pub(crate) $field: $type,)+
            $(pub(crate) $rest: $crate::loose::Members<'a>,)?
        }

        impl<'a> $crate::loose::Loose<'a> for $name $(<$life>)? {
            fn from_object<A: serde::de::MapAccess<'a>>(mut object: A) -> Result<Self, A::Error> {
                use $crate::loose::{Loosely, Text};
                let mut shape = Self::default();
                while let Some(Loosely(key)) = object.next_key::<Loosely<Text>>()? {
                    match &*key {
                        $($key => shape.$field = object.next_value::<Loosely<_>>()?.0,)+
                        $(_ if !<[&str]>::contains(&[$($useless),*], &&*key) => {
                            shape.$rest.0.push((key, object.next_value()?));
                        })?
                        _ => _ = object.next_value::<serde::de::IgnoredAny>()?,
                    }
                }
                Ok(shape)
            }
        }
    )+};
}

pub(crate) use shapes;

#[cfg(test)]
mod tests {
    use super::*;

    shapes! {
        #[derive(Debug, PartialEq)]
        struct Sample<'a> {
            "n" => count: u64,
            "t" => text: Text<'a>,
            "l" => list: Vec<bool>,
        }
    }

    #[test]
    fn a_field_of_the_wrong_type_is_absent() {
        for wrong in ["null", "-1", "1.5", "18446744073709551616", "{\"a\":[1]}"] {
            let json = format!(r#"{{"n":{wrong},"t":{wrong},"l":[{wrong},true]}}"#);
            assert_eq!(parse::<Sample>(&json), Sample { list: vec![false, true], ..Sample::default() });
        }
    }

    #[test]
    fn a_count_may_be_written_as_a_float_or_a_string() {
        for json in ["12", "12.0", "1.2e1", "\"12\"", "\" 12.0\""] {
            assert_eq!(whole_number(json), Some(12), "{json}");
        }
        for json in ["12.5", "-12", "\"1,200\"", "\"NaN\"", "\"inf\"", "1e300", "true"] {
            assert_eq!(whole_number(json), None, "{json}");
        }
    }

    #[test]
    fn the_last_of_a_repeated_key_counts() {
        assert_eq!(parse::<Sample>(r#"{"n":1,"x":[],"\u006e":2}"#).count, 2);
    }

    #[test]
    fn found_values_keep_their_text() {
        assert_eq!(find(r#"{"a":[1,{"b": 1.10}]}"#, &["a", "1"]).unwrap().get(), r#"{"b": 1.10}"#);
    }
}
