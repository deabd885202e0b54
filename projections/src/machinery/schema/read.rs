//! Reading one field of a record, from its stored form or from JSON.

use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer};

use super::Field;
use super::marks::wire_name;
use crate::Refusal;
use crate::codec::Body;

/// The next field of a stored record, which leaves none out.
#[inline]
pub(crate) fn stored<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(fields: &mut A) -> Result<T, A::Error> {
    fields.next_element()?.ok_or_else(too_few)
}

/// The same for long text, which a fold may have asked not to be given.
#[inline]
pub(crate) fn stored_body<'de, A: SeqAccess<'de>>(fields: &mut A) -> Result<String, A::Error> {
    fields.next_element_seed(Body)?.ok_or_else(too_few)
}

#[cold]
fn too_few<E: Error>() -> E {
    E::custom("a record has too few fields")
}

/// Gathers one member of a JSON object.
pub(crate) struct Member<T> {
    name: &'static str,
    is_given: bool,
    value: Option<T>,
}

impl<T: Field> Member<T> {
    pub(crate) const fn new(identifier: &'static str) -> Self {
        Self { name: wire_name(identifier), is_given: false, value: None }
    }

    pub(crate) fn read<'de, A: MapAccess<'de>>(&mut self, object: &mut A) -> Result<(), A::Error> {
        if std::mem::replace(&mut self.is_given, true) {
            return Err(Error::duplicate_field(self.name));
        }
        self.value = object.next_value_seed(FromJson(PhantomData)).map_err(|e| within(self.name, e))?;
        Ok(())
    }

    pub(crate) fn required<E: Error>(self) -> Result<T, E> {
        self.value.or_else(T::when_absent).ok_or_else(|| E::missing_field(self.name))
    }

    pub(crate) fn or_default(self) -> T
    where
        T: Default,
    {
        self.value.unwrap_or_default()
    }
}

#[cold]
fn within<E: Error>(name: &str, error: E) -> E {
    E::custom(format_args!("{name}: {error}"))
}

struct FromJson<T>(PhantomData<T>);

impl<'de, T: Field> DeserializeSeed<'de> for FromJson<T> {
    type Value = Option<T>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Option<T>, D::Error> {
        T::from_json(json)
    }
}

/// Reads an optional word or name, for which many programs write `""` when they have none.
pub(crate) fn unless_empty<'de, T, D>(json: D) -> Result<Option<T>, D::Error>
where
    T: FromStr<Err = Refusal>,
    D: Deserializer<'de>,
{
    let text = Option::<String>::deserialize(json)?.filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(|refusal: Refusal| Error::custom(refusal.message))).transpose()
}
