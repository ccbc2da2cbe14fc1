//! The encoding of a serde value: a stream of tokens, each of which postcard writes.
//!
//! Postcard alone cannot read back untagged enums, flattened structs or skipped fields, which need
//! a format that describes itself. MessagePack and CBOR do, but write `Some(None)` as `None`, and
//! most `u8`s in two bytes.

use serde::{Deserialize, Serialize};

pub(super) use serde::de::value::Error;

/// A struct is a map from its fields' names, and a newtype is its contents. A unit variant is its
/// name, and any other variant a map from its name. Serde expects these forms wherever it buffers a
/// value before it knows the type.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Token<'a> {
    Unit,
    None,
    /// The value follows.
    Some,
    False,
    True,
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    I128(i128),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    U128(u128),
    F32(f32),
    F64(f64),
    Char(char),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// The first use of a field's or variant's name, which gives it the next index.
    NewName(&'a str),
    /// A later use, by that index.
    Name(usize),
    /// Items follow, and then `End`.
    Seq,
    /// Keys and values follow in turn, and then `End`.
    Map,
    End,
    /// A whole sequence whose items are all of one type of byte.
    Packed(ByteType, &'a [u8]),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum ByteType {
    U8,
    I8,
}

impl ByteType {
    pub(super) fn token(self, byte: u8) -> Token<'static> {
        match self {
            Self::U8 => Token::U8(byte),
            Self::I8 => Token::I8(byte.cast_signed()),
        }
    }
}
