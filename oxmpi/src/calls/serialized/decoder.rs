//! Turns tokens into a serde value.

use std::slice;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Error as _, IntoDeserializer, Visitor};

use super::token::{ByteType, Error, Token};

type Result<T> = std::result::Result<T, Error>;

/// How deep sequences, maps and options may nest. Each level takes stack.
const MAX_DEPTH: usize = 2048;

/// Reads the value that fills `bytes`.
pub(super) fn read<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    let mut decoder = Decoder { bytes, peeked: None, names: Vec::new(), depth: 0 };
    let value = T::deserialize(&mut decoder)?;
    match decoder.bytes.is_empty() && decoder.peeked.is_none() {
        true => Ok(value),
        false => Err(Error::custom("part of it was left unread")),
    }
}

struct Decoder<'de> {
    bytes: &'de [u8],
    peeked: Option<Token<'de>>,
    names: Vec<&'de str>,
    depth: usize,
}

impl<'de> Decoder<'de> {
    /// The next token, with a name as a `Str`.
    #[inline]
    fn next(&mut self) -> Result<Token<'de>> {
        self.peeked.take().map_or_else(|| self.parse(), Ok)
    }

    fn parse(&mut self) -> Result<Token<'de>> {
        let token;
        (token, self.bytes) = postcard::take_from_bytes(self.bytes).map_err(Error::custom)?;
        match token {
            Token::NewName(name) => {
                self.names.push(name);
                Ok(Token::Str(name))
            }
            Token::Name(index) => {
                self.names.get(index).copied().map(Token::Str).ok_or_else(corrupt)
            }
            _ => Ok(token),
        }
    }

    #[inline]
    fn peek(&mut self) -> Result<Token<'de>> {
        let token = self.next()?;
        Ok(*self.peeked.insert(token))
    }

    /// Lets `Some(value)` be read as the value's own type.
    #[inline]
    fn skip_options(&mut self) -> Result<Token<'de>> {
        while let Token::Some = self.peek()? {
            self.next()?;
        }
        self.peek()
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::custom(format_args!("it nests more than {MAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads the rest of a sequence or map.
    fn items<T>(&mut self, read: impl FnOnce(Items<'_, 'de>) -> Result<T>) -> Result<T> {
        let value = self.nested(|decoder| read(Items(decoder)))?;
        if let Token::End = self.next()? { Ok(value) } else { Err(too_many_items()) }
    }

    fn packed<V: Visitor<'de>>(
        &mut self,
        byte_type: ByteType,
        bytes: &[u8],
        visitor: V,
    ) -> Result<V::Value> {
        let mut items = PackedItems { decoder: self, byte_type, bytes: bytes.iter() };
        let value = visitor.visit_seq(&mut items)?;
        if items.bytes.len() == 0 { Ok(value) } else { Err(too_many_items()) }
    }
}

fn corrupt() -> Error {
    Error::custom("its encoding is corrupt")
}

fn too_many_items() -> Error {
    Error::custom("it has more items than that type")
}

/// Methods that read what [`deserialize_any`](de::Deserializer::deserialize_any) does, or `Some`
/// of it.
macro_rules! forward {
    ($target:ident: $($method:ident($($unused:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value> {
            self.skip_options()?;
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.next()? {
            Token::Unit => visitor.visit_unit(),
            Token::None => visitor.visit_none(),
            Token::Some => self.nested(|decoder| visitor.visit_some(decoder)),
            Token::False => visitor.visit_bool(false),
            Token::True => visitor.visit_bool(true),
            Token::I8(value) => visitor.visit_i8(value),
            Token::I16(value) => visitor.visit_i16(value),
            Token::I32(value) => visitor.visit_i32(value),
            Token::I64(value) => visitor.visit_i64(value),
            Token::I128(value) => visitor.visit_i128(value),
            Token::U8(value) => visitor.visit_u8(value),
            Token::U16(value) => visitor.visit_u16(value),
            Token::U32(value) => visitor.visit_u32(value),
            Token::U64(value) => visitor.visit_u64(value),
            Token::U128(value) => visitor.visit_u128(value),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Char(value) => visitor.visit_char(value),
            Token::Str(value) => visitor.visit_borrowed_str(value),
            Token::Bytes(value) => visitor.visit_borrowed_bytes(value),
            Token::Seq => self.items(|items| visitor.visit_seq(items)),
            Token::Map => self.items(|items| visitor.visit_map(items)),
            Token::Packed(byte_type, bytes) => self.packed(byte_type, bytes, visitor),
            Token::NewName(_) | Token::Name(_) | Token::End => Err(corrupt()),
        }
    }

    forward! {
        deserialize_any:
        deserialize_bool() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_map() deserialize_struct(&'static str, &'static [&'static str])
        deserialize_identifier() deserialize_ignored_any()
    }
    forward!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    forward!(deserialize_unit: deserialize_unit_struct(&'static str));

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.skip_options()? {
            Token::None => self.next().and_then(|_| visitor.visit_unit()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Token::Bytes(bytes) = self.skip_options()? {
            self.peeked = Some(Token::Packed(ByteType::U8, bytes));
        }
        self.deserialize_any(visitor)
    }

    /// A value that was not sent as an option is read as `Some`, and JSON's null as `None`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.next()? {
            Token::None | Token::Unit => return visitor.visit_none(),
            Token::Some => {}
            token => self.peeked = Some(token),
        }
        self.nested(|decoder| visitor.visit_some(decoder))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.skip_options()?;
        match self.next()? {
            Token::Str(name) => visitor.visit_enum(name.into_deserializer()),
            Token::Map => self.items(|items| visitor.visit_enum(MapAccessDeserializer::new(items))),
            token => {
                self.peeked = Some(token);
                self.deserialize_any(visitor)
            }
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The items of a sequence or map, up to its `End`.
struct Items<'a, 'de>(&'a mut Decoder<'de>);

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.0.peek()? {
            Token::End => Ok(None),
            _ => seed.deserialize(&mut *self.0).map(Some),
        }
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.0)
    }
}

/// The items of a `Packed` token, each of which the decoder reads as a token of its own.
struct PackedItems<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    byte_type: ByteType,
    bytes: slice::Iter<'a, u8>,
}

impl<'de> de::SeqAccess<'de> for PackedItems<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(&byte) = self.bytes.next() else { return Ok(None) };
        self.decoder.peeked = Some(self.byte_type.token(byte));
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.bytes.len())
    }
}
