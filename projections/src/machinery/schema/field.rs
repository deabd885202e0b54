//! What a type must know to be the field of an event.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

#[cfg(test)]
use super::reference::Page;
use crate::Refusal;

/// Is given each text of an event, with its field's name, and may overwrite some of its bytes.
pub(crate) type TextEditor<'a> = &'a mut dyn FnMut(&'static str, &mut [u8]);

pub(crate) trait Field: DeserializeOwned {
    /// Reads the value from JSON. Gives nothing for what is as good as leaving the field out.
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Option::deserialize(json)
    }

    /// The same where the field is an `Option` of this type.
    fn optional_from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Self::from_json(json)
    }

    /// The value of a field that JSON left out, if the type has one whatever the declaration says.
    fn when_absent() -> Option<Self> {
        None
    }

    /// Checks the value alone, and puts it in its canonical form.
    fn validate(&mut self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Shows `edit` the free text in the value. Ids, numbers and the words of closed sets have none.
    fn edit_texts(&mut self, _name: &'static str, _edit: TextEditor<'_>) {}

    /// Whether JSON may leave the field out.
    fn is_unset(&self) -> bool {
        false
    }

    /// Whether `Some` of this value is another way to write `None`, as an empty id is.
    fn means_none(&self) -> bool {
        false
    }

    /// The type's name on the reference page.
    #[cfg(test)]
    fn describe(page: &mut Page) -> String;
}

/// Makes fields of types that have no invalid values.
macro_rules! plain_fields {
    ($($type:ty: $name:literal $(with $edit_texts:path)?),+ $(,)?) => {$(
        impl $crate::schema::Field for $type {
            $(fn edit_texts(&mut self, name: &'static str, edit: $crate::schema::TextEditor<'_>) {
                $edit_texts(self, name, edit);
            })?

            fn is_unset(&self) -> bool {
                *self == <$type>::default()
            }

            #[cfg(test)]
            fn describe(_: &mut $crate::schema::reference::Page) -> String {
                $name.into()
            }
        }
    )+};
}
pub(crate) use plain_fields;

plain_fields!(String: "text" with edit_string, bool: "bool", u32: "count", u64: "count", i64: "integer");
plain_fields!(BTreeMap<String, String>: "map of text" with edit_values);

fn edit_string(text: &mut String, name: &'static str, edit: TextEditor<'_>) {
    let mut bytes = std::mem::take(text).into_bytes();
    edit(name, &mut bytes);
    *text = String::from_utf8(bytes).expect("an editor overwrites whole characters");
}

fn edit_values(map: &mut BTreeMap<String, String>, name: &'static str, edit: TextEditor<'_>) {
    for value in map.values_mut() {
        edit_string(value, name, edit);
    }
}

impl<T: Field> Field for Option<T> {
    fn from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        T::optional_from_json(json).map(Some)
    }

    fn when_absent() -> Option<Self> {
        Some(None)
    }

    fn validate(&mut self) -> Result<(), Refusal> {
        self.take_if(|value| value.means_none());
        self.as_mut().map_or(Ok(()), T::validate)
    }

    fn edit_texts(&mut self, name: &'static str, edit: TextEditor<'_>) {
        if let Some(value) = self {
            value.edit_texts(name, edit);
        }
    }

    fn is_unset(&self) -> bool {
        self.is_none()
    }

    #[cfg(test)]
    fn describe(page: &mut Page) -> String {
        format!("optional {}", T::describe(page))
    }
}

impl<T: Field> Field for Vec<T> {
    fn validate(&mut self) -> Result<(), Refusal> {
        let mut items = self.iter_mut().enumerate();
        items
            .try_for_each(|(index, item)| item.validate().map_err(|e| e.within(format_args!("item {index}"))))
    }

    fn edit_texts(&mut self, name: &'static str, edit: TextEditor<'_>) {
        for item in self {
            item.edit_texts(name, edit);
        }
    }

    fn is_unset(&self) -> bool {
        self.is_empty()
    }

    #[cfg(test)]
    fn describe(page: &mut Page) -> String {
        format!("list of {}", T::describe(page))
    }
}

/// The conversions that events' constructors and setters accept.
///
/// Unlike [`Into`], it lets a `&str` fill an optional id, an array of `&str` a list of strings, and a
/// bare integer literal any count.
pub trait IntoField<T> {
    /// Converts the value.
    fn into_field(self) -> T;
}

impl<T> IntoField<T> for T {
    fn into_field(self) -> T {
        self
    }
}

impl<T> IntoField<Option<T>> for T {
    fn into_field(self) -> Option<T> {
        Some(self)
    }
}

impl<T, Item: IntoField<T>, const N: usize> IntoField<Vec<T>> for [Item; N] {
    fn into_field(self) -> Vec<T> {
        self.into_iter().map(Item::into_field).collect()
    }
}

impl IntoField<String> for &str {
    fn into_field(self) -> String {
        self.to_owned()
    }
}

impl IntoField<String> for &String {
    fn into_field(self) -> String {
        self.clone()
    }
}

impl IntoField<Option<String>> for &str {
    fn into_field(self) -> Option<String> {
        Some(self.to_owned())
    }
}
