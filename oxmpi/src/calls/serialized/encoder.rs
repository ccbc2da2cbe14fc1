//! Turns a serde value into tokens.

use std::collections::BTreeMap;
use std::mem;

use serde::ser::{self, Error as _, Serialize};

use super::token::{ByteType, Error, Token};

type Result<T = ()> = std::result::Result<T, Error>;

/// Appends `value` to `bytes`. After a failure, part of it may have been appended.
pub(super) fn append<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result {
    value.serialize(&mut Encoder {
        bytes,
        names: BTreeMap::new(),
        is_packing: false,
        packed: Vec::new(),
        packed_type: ByteType::U8,
    })
}

struct Encoder<'a> {
    bytes: &'a mut Vec<u8>,
    /// The index of each name written, by its address and length.
    names: BTreeMap<(*const u8, usize), usize>,
    /// Whether the innermost sequence has had only bytes so far. They wait in `packed`, and none of
    /// the sequence has been written.
    is_packing: bool,
    packed: Vec<u8>,
    packed_type: ByteType,
}

fn write(bytes: &mut Vec<u8>, token: Token) -> Result {
    *bytes = postcard::to_extend(&token, mem::take(bytes)).map_err(Error::custom)?;
    Ok(())
}

impl Encoder<'_> {
    fn token(&mut self, token: Token) -> Result {
        self.stop_packing()?;
        write(self.bytes, token)
    }

    fn stop_packing(&mut self) -> Result {
        if mem::take(&mut self.is_packing) {
            write(self.bytes, Token::Seq)?;
            for &byte in &self.packed {
                write(self.bytes, self.packed_type.token(byte))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn byte(&mut self, byte_type: ByteType, byte: u8) -> Result {
        if !self.is_packing || (byte_type != self.packed_type && !self.packed.is_empty()) {
            return self.token(byte_type.token(byte));
        }
        self.packed_type = byte_type;
        self.packed.push(byte);
        Ok(())
    }

    fn name(&mut self, name: &'static str) -> Result {
        let next = self.names.len();
        let index = *self.names.entry((name.as_ptr(), name.len())).or_insert(next);
        self.token(if index == next { Token::NewName(name) } else { Token::Name(index) })
    }

    fn begin_seq(&mut self) -> Result<&mut Self> {
        self.stop_packing()?;
        self.is_packing = true;
        self.packed.clear();
        Ok(self)
    }

    fn begin_map(&mut self) -> Result<&mut Self> {
        self.token(Token::Map)?;
        Ok(self)
    }

    fn begin_variant(&mut self, name: &'static str) -> Result<&mut Self> {
        self.begin_map()?.name(name)?;
        Ok(self)
    }

    /// Ends this many sequences or maps.
    fn close(&mut self, levels: usize) -> Result {
        (0..levels).try_for_each(|_| match mem::take(&mut self.is_packing) {
            true => write(self.bytes, Token::Packed(self.packed_type, &self.packed)),
            false => write(self.bytes, Token::End),
        })
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty) => $token:ident,)*) => {$(
        fn $method(self, value: $type) -> Result {
            self.token(Token::$token(value))
        }
    )*};
}

impl ser::Serializer for &mut Encoder<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_i16(i16) => I16,
        serialize_i32(i32) => I32,
        serialize_i64(i64) => I64,
        serialize_i128(i128) => I128,
        serialize_u16(u16) => U16,
        serialize_u32(u32) => U32,
        serialize_u64(u64) => U64,
        serialize_u128(u128) => U128,
        serialize_f32(f32) => F32,
        serialize_f64(f64) => F64,
        serialize_char(char) => Char,
        serialize_str(&str) => Str,
        serialize_bytes(&[u8]) => Bytes,
    }

    fn serialize_bool(self, value: bool) -> Result {
        self.token(if value { Token::True } else { Token::False })
    }

    #[inline]
    fn serialize_i8(self, value: i8) -> Result {
        self.byte(ByteType::I8, value.cast_unsigned())
    }

    #[inline]
    fn serialize_u8(self, value: u8) -> Result {
        self.byte(ByteType::U8, value)
    }

    fn serialize_none(self) -> Result {
        self.token(Token::None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.token(Token::Some)?;
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        self.token(Token::Unit)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.token(Token::Unit)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.name(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        value.serialize(self.begin_variant(variant)?)?;
        self.close(1)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.begin_seq()
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.begin_seq()
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.begin_seq()
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.begin_variant(variant)?.begin_seq()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        self.begin_map()
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.begin_map()
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.begin_variant(variant)?.begin_map()
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Each entry gives a trait, its methods that write a value, and how many levels its `end` closes.
macro_rules! compounds {
    ($($trait:ident: $($method:ident($($name:ident)?))+ => $levels:literal,)*) => {$(
        impl ser::$trait for &mut Encoder<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Result {
                $(self.name($name)?;)?
                value.serialize(&mut **self)
            })+

            fn end(self) -> Result {
                self.close($levels)
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() => 1,
    SerializeTuple: serialize_element() => 1,
    SerializeTupleStruct: serialize_field() => 1,
    SerializeTupleVariant: serialize_field() => 2,
    SerializeMap: serialize_key() serialize_value() => 1,
    SerializeStruct: serialize_field(name) => 1,
    SerializeStructVariant: serialize_field(name) => 2,
}
