//! Reads bincode's standard encoding from a slice.
//!
//! bincode's own decoder allocates a string from its stated length before it knows that the bytes are
//! there, which only a fixed limit can bound. This one checks every length against what is left, so it
//! needs no limit and decodes whatever was encoded.

use serde::de::{self, DeserializeSeed, Error, IntoDeserializer, Visitor};

use super::CodecError;

type Result<T> = std::result::Result<T, CodecError>;

pub(crate) struct Decoder<'de> {
    rest: &'de [u8],
    pub(super) skips_bodies: bool,
}

impl<'de> Decoder<'de> {
    pub(crate) fn new(bytes: &'de [u8]) -> Self {
        Self { rest: bytes, skips_bodies: false }
    }

    pub(crate) fn rest(&self) -> &'de [u8] {
        self.rest
    }

    pub(crate) fn finish(&self) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(Error::custom(format_args!("{left} bytes follow the value"))),
        }
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    fn varint<T: From<u8> + TryFrom<u128>>(&mut self) -> Result<T> {
        match self.array()? {
            [small @ ..=250] => Ok(small.into()),
            [marker] => self.wide_varint(marker),
        }
    }

    #[inline(never)]
    fn wide_varint<T: TryFrom<u128>>(&mut self, marker: u8) -> Result<T> {
        let value = match marker {
            251 => self.array().map(|bytes| u16::from_le_bytes(bytes).into()),
            252 => self.array().map(|bytes| u32::from_le_bytes(bytes).into()),
            253 => self.array().map(|bytes| u64::from_le_bytes(bytes).into()),
            254 => self.array().map(u128::from_le_bytes),
            _ => Err(Error::custom("an integer has an unknown width")),
        };
        T::try_from(value?).map_err(|_| Error::custom("an integer is out of range"))
    }

    fn zigzag<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let folded: u128 = self.varint()?;
        let value = (folded >> 1).cast_signed() ^ -(folded & 1).cast_signed();
        T::try_from(value).map_err(|_| Error::custom("an integer is out of range"))
    }

    #[inline]
    fn flag(&mut self) -> Result<bool> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(Error::custom("a flag is neither 0 nor 1")),
        }
    }

    /// The length of a string, list or map. Each item takes at least a byte.
    #[inline]
    fn length(&mut self) -> Result<usize> {
        let length = self.varint()?;
        if length <= self.rest.len() { Ok(length) } else { Err(cut_short()) }
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'de [u8]> {
        let length = self.length()?;
        let (bytes, rest) = self.rest.split_at(length);
        self.rest = rest;
        Ok(bytes)
    }

    #[inline]
    fn text(&mut self) -> Result<&'de str> {
        let text = match self.bytes()? {
            short if short.len() < 64 => str::from_utf8(short).ok(),
            long => simdutf8::basic::from_utf8(long).ok(),
        };
        text.ok_or_else(|| Error::custom("text is not UTF-8"))
    }

    fn character(&mut self) -> Result<char> {
        let window = self.rest.get(..char::MAX_LEN_UTF8).unwrap_or(self.rest);
        let first = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        let character = first.ok_or_else(|| Error::custom("a character is not UTF-8"))?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }
}

#[cold]
fn cut_short() -> CodecError {
    Error::custom("the bytes end inside a value")
}

/// Writes the `deserialize_*` methods that differ only in what they read and whom they tell.
macro_rules! methods {
    ($($method:ident($($argument:ident: $type:ty),*) |$decoder:pat_param, $visitor:pat_param| $body:expr;)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* $visitor: V) -> Result<V::Value> {
            let $decoder = self;
            $body
        }
    )+};
}

type Name = &'static str;

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = CodecError;

    methods! {
        deserialize_bool() |d, v| v.visit_bool(d.flag()?);
        deserialize_u8() |d, v| v.visit_u8(u8::from_le_bytes(d.array()?));
        deserialize_u16() |d, v| v.visit_u16(d.varint()?);
        deserialize_u32() |d, v| v.visit_u32(d.varint()?);
        deserialize_u64() |d, v| v.visit_u64(d.varint()?);
        deserialize_u128() |d, v| v.visit_u128(d.varint()?);
        deserialize_i8() |d, v| v.visit_i8(i8::from_le_bytes(d.array()?));
        deserialize_i16() |d, v| v.visit_i16(d.zigzag()?);
        deserialize_i32() |d, v| v.visit_i32(d.zigzag()?);
        deserialize_i64() |d, v| v.visit_i64(d.zigzag()?);
        deserialize_i128() |d, v| v.visit_i128(d.zigzag()?);
        deserialize_f32() |d, v| v.visit_f32(f32::from_le_bytes(d.array()?));
        deserialize_f64() |d, v| v.visit_f64(f64::from_le_bytes(d.array()?));
        deserialize_char() |d, v| v.visit_char(d.character()?);
        deserialize_str() |d, v| v.visit_borrowed_str(d.text()?);
        deserialize_string() |d, v| match d.rest {
            // Most fields of most events are empty.
            [0, rest @ ..] => { d.rest = rest; v.visit_string(String::new()) }
            _ => v.visit_borrowed_str(d.text()?),
        };
        deserialize_bytes() |d, v| v.visit_borrowed_bytes(d.bytes()?);
        deserialize_byte_buf() |d, v| v.visit_borrowed_bytes(d.bytes()?);
        deserialize_option() |d, v| if d.flag()? { v.visit_some(d) } else { v.visit_none() };
        deserialize_unit() |_, v| v.visit_unit();
        deserialize_unit_struct(_name: Name) |_, v| v.visit_unit();
        deserialize_newtype_struct(name: Name) |d, v| match d.skips_bodies && name == super::body::MARKER {
            true => d.bytes().and_then(|_| v.visit_unit()),
            false => v.visit_newtype_struct(d),
        };
        deserialize_seq() |d, v| v.visit_seq(Items(d.length()?, d));
        deserialize_map() |d, v| v.visit_map(Items(d.length()?, d));
        deserialize_tuple(count: usize) |d, v| v.visit_seq(Items(count, d));
        deserialize_tuple_struct(_name: Name, count: usize) |d, v| v.visit_seq(Items(count, d));
        deserialize_struct(_name: Name, fields: &'static [Name]) |d, v| v.visit_seq(Items(fields.len(), d));
        deserialize_enum(_name: Name, _variants: &'static [Name]) |d, v| v.visit_enum(d);
        deserialize_any() |_, _| Err(Error::custom("the type needs a self-describing format"));
        deserialize_identifier() |d, v| d.deserialize_any(v);
        deserialize_ignored_any() |d, v| d.deserialize_any(v);
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// How many items are left, and where they come from.
struct Items<'a, 'de>(usize, &'a mut Decoder<'de>);

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = CodecError;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some(left) = self.0.checked_sub(1) else { return Ok(None) };
        self.0 = left;
        seed.deserialize(&mut *self.1).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.1)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = CodecError;
    type Variant = Self;

    #[inline]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        let index: u32 = self.varint()?;
        Ok((seed.deserialize(index.into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = CodecError;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self)
    }

    methods! {
        tuple_variant(count: usize) |d, v| v.visit_seq(Items(count, d));
        struct_variant(fields: &'static [Name]) |d, v| v.visit_seq(Items(fields.len(), d));
    }
}
