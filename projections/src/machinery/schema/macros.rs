/// Declares event payloads and the records nested in them.
///
/// Fields above the `..` are the arguments of `new`. Those below it have a default and a setter, and
/// are left out of JSON while unset. `=> mark` names a check in [`marks`](super::marks), and
/// `valid |it| {…}` holds the checks that span fields. `#[read(or_default)]` lets JSON leave out a field above
/// the `..`, and `#[read(body)]` marks long text that a fold may pass over.
///
/// The order of the fields is their stored order: changing it needs a new payload version.
macro_rules! records {
    ($(
        $(#[doc = $doc:literal])+ $(#[derive $derives:tt])?
        pub struct $name:ident {
            $(
                $(#[doc = $needed_doc:literal])+ $(#[read($($needed_read:ident)+)])?
                $needed:ident: $needed_type:ty $(=> $($needed_mark:ident)+)?,
            )*
            ..
            $(
                $(#[doc = $extra_doc:literal])+ $(#[read($extra_read:ident)])?
                $extra:ident: $extra_type:ty $(=> $($extra_mark:ident)+)?,
            )*
        }
        $(valid |$it:ident| $valid:block)?
    )+) => {$(
        $(#[doc = $doc])+ $(#[derive $derives])?
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $needed_doc])+ pub $needed: $needed_type,)*
            $($(#[doc = $extra_doc])+ pub $extra: $extra_type,)*
        }

        #[allow(clippy::new_without_default, clippy::too_many_arguments, clippy::wrong_self_convention)]
        impl $name {
            /// Sets the required fields and leaves the others at their defaults.
            pub fn new($($needed: impl $crate::IntoField<$needed_type>),*) -> Self {
                Self { $($needed: $needed.into_field(),)* $($extra: Default::default(),)* }
            }

            $(
                $(#[doc = $extra_doc])+
                #[must_use]
                pub fn $extra(mut self, value: impl $crate::IntoField<$extra_type>) -> Self {
                    self.$extra = value.into_field();
                    self
                }
            )*
        }

        // Not derived, because `skip_serializing_if` would also drop fields from the binary form.
        #[allow(unused_imports, unused_mut, unused_variables)]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeStruct;
                use $crate::schema::marks::wire_name;
                let names: &[&str] = &[$(stringify!($needed),)* $(stringify!($extra),)*];
                let terse = serializer.is_human_readable();
                let mut out = serializer.serialize_struct(stringify!($name), names.len())?;
                $(out.serialize_field(const { wire_name(stringify!($needed)) }, &self.$needed)?;)*
                $(if !(terse && $crate::schema::Field::is_unset(&self.$extra)) {
                    out.serialize_field(const { wire_name(stringify!($extra)) }, &self.$extra)?;
                })*
                out.end()
            }
        }

        // Not derived, so that an error names its field and `null` stands for a field left out.
        #[allow(unreachable_code, unused_mut, unused_variables)]
        impl<'de> serde::Deserialize<'de> for $name {
            #[inline]
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                #[serde(field_identifier)]
                #[allow(non_camel_case_types)]
                enum Key { $($needed,)* $($extra,)* }

                struct Fields;

                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    #[inline]
                    fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut fields: A) -> Result<$name, A::Error> {
                        Ok($name {
                            $($needed: $crate::schema::stored!(fields $($($needed_read)+)?),)*
                            $($extra: $crate::schema::stored!(fields $($extra_read)?),)*
                        })
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut object: A) -> Result<$name, A::Error> {
                        $(let mut $needed = const { $crate::schema::read::Member::new(stringify!($needed)) };)*
                        $(let mut $extra = const { $crate::schema::read::Member::new(stringify!($extra)) };)*
                        while let Some(next_key) = object.next_key::<Key>()? {
                            match next_key {
                                $(Key::$needed => $needed.read(&mut object)?,)*
                                $(Key::$extra => $extra.read(&mut object)?,)*
                            }
                        }
                        Ok($name {
                            $($needed: $crate::schema::given!($needed $($($needed_read)+)?),)*
                            $($extra: $extra.or_default(),)*
                        })
                    }
                }

                const NAMES: &[&str] = &[
                    $($crate::schema::marks::wire_name(stringify!($needed)),)*
                    $($crate::schema::marks::wire_name(stringify!($extra)),)*
                ];
                deserializer.deserialize_struct(stringify!($name), NAMES, Fields)
            }
        }

        impl $crate::schema::Field for $name {
            #[allow(unused_imports, unused_variables)]
            fn edit_texts(&mut self, _: &'static str, edit: $crate::schema::TextEditor<'_>) {
                use $crate::schema::{Field, marks::wire_name};
                $(Field::edit_texts(&mut self.$needed, const { wire_name(stringify!($needed)) }, edit);)*
                $(Field::edit_texts(&mut self.$extra, const { wire_name(stringify!($extra)) }, edit);)*
            }

            fn validate(&mut self) -> Result<(), $crate::Refusal> {
                $($crate::schema::marks::check(
                    stringify!($needed),
                    &mut self.$needed,
                    &[$($($crate::schema::marks::$needed_mark),+)?],
                )?;)*
                $($crate::schema::marks::check(
                    stringify!($extra),
                    &mut self.$extra,
                    &[$($($crate::schema::marks::$extra_mark),+)?],
                )?;)*
                $(let $it = self; $valid)?
                Ok(())
            }

            #[cfg(test)]
            fn describe(page: &mut $crate::schema::reference::Page) -> String {
                #[allow(unused_imports)]
                use $crate::schema::reference::{Presence, Row};
                let rows = vec![
                    $(Row::of::<$needed_type>(
                        page,
                        stringify!($needed),
                        Presence::unless_defaulted(stringify!($($($needed_read)+)?)),
                        &[$($(stringify!($needed_mark)),+)?],
                        &[$($needed_doc),+],
                    ),)*
                    $(Row::of::<$extra_type>(
                        page,
                        stringify!($extra),
                        Presence::Optional,
                        &[$($(stringify!($extra_mark)),+)?],
                        &[$($extra_doc),+],
                    ),)*
                ];
                page.record(stringify!($name), &[$($doc),+], rows)
            }
        }

        #[cfg(test)]
        #[allow(unused_variables)]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::schema::json_schema::Record::new(&[$($doc),+])
                    $(.field::<$needed_type>(
                        generator,
                        stringify!($needed),
                        $crate::schema::reference::Presence::unless_defaulted(stringify!($($($needed_read)+)?)),
                        &[$($needed_doc),+],
                    ))*
                    $(.field::<$extra_type>(
                        generator,
                        stringify!($extra),
                        $crate::schema::reference::Presence::Optional,
                        &[$($extra_doc),+],
                    ))*
                    .finish()
            }
        }

        #[cfg(feature = "testkit")]
        #[allow(unused_variables)]
        impl $crate::testkit::Arbitrary for $name {
            fn arbitrary(dice: &mut $crate::testkit::Dice<'_>) -> Self {
                dice.until_valid(|dice| Self {
                    $($needed: dice.required(stringify!($needed)),)*
                    $($extra: dice.optional(stringify!($extra)),)*
                })
            }
        }
    )+};
}

/// Reads a stored field as its `#[read]` attribute says.
macro_rules! stored {
    ($fields:ident $(or_default)?) => {
        $crate::schema::read::stored(&mut $fields)?
    };
    ($fields:ident $(or_default)? body) => {
        $crate::schema::read::stored_body(&mut $fields)?
    };
}

/// The value that JSON gave for a field above the `..`.
macro_rules! given {
    ($member:ident $(body)?) => {
        $member.required()?
    };
    ($member:ident or_default $(body)?) => {
        $member.or_default()
    };
}

/// Declares closed sets of words. A word is stored as its position, so new ones go last.
macro_rules! choices {
    ($(
        $(#[$meta:meta])+
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)?
        }
    )+) => {$(
        $(#[$meta])+
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $(
                #[doc = concat!("`", $word, "`.")]
                $(#[$variant_meta])*
                #[serde(rename = $word)]
                $variant,
            )+
        }

        impl $name {
            /// The word as it is spelled in JSON.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Refusal;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::schema::marks::unknown_word(word, &[$($word),+])),
                }
            }
        }

        impl $crate::schema::Field for $name {
            fn optional_from_json<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
                $crate::schema::read::unless_empty(json)
            }

            #[cfg(test)]
            fn describe(_: &mut $crate::schema::reference::Page) -> String {
                [$(concat!("`", $word, "`")),+].join(" / ")
            }
        }

        #[cfg(test)]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($word),+]})
            }
        }

        #[cfg(feature = "testkit")]
        impl $crate::testkit::Arbitrary for $name {
            fn arbitrary(dice: &mut $crate::testkit::Dice<'_>) -> Self {
                dice.pick(&[$(Self::$variant),+])
            }
        }
    )+};
}

pub(crate) use {choices, given, records, stored};
