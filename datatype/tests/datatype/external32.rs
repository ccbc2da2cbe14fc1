use oxmpi_datatype::{Datatype, ErrorKind, Primitive, Result};

use crate::room;

pub fn export<T>(datatype: &Datatype, data: &[T]) -> Result<Vec<u8>> {
    assert_eq!(datatype.extent() as usize, size_of::<T>());
    let mut packed = vec![0; datatype.external32_len(data.len())?];
    // SAFETY: each `T` is an element.
    unsafe { datatype.pack_external32(data.as_ptr().cast(), data.len(), room(&mut packed)) }?;
    Ok(packed)
}

pub fn import<T: Clone + Default>(datatype: &Datatype, packed: &[u8]) -> Vec<T> {
    assert_eq!(datatype.extent() as usize, size_of::<T>());
    let mut data = vec![T::default(); packed.len() / datatype.external32_len(1).unwrap()];
    // SAFETY: each `T` is an element, made of plain numbers.
    unsafe { datatype.unpack_external32(packed.into(), data.as_mut_ptr().cast(), data.len()) }
        .unwrap();
    data
}

#[test]
fn structs_are_written_big_endian_without_padding() {
    #[derive(Clone, Debug, Default, PartialEq)]
    #[repr(C)]
    struct Record {
        letter: u8,
        long: i64,
        complex: [f32; 2],
        short: i16,
        index: i32,
    }
    use Primitive::*;
    let fields = [(0, Char), (8, Long), (16, FloatComplex), (24, ShortInt)];
    let record = Datatype::structure(fields.map(|(at, of)| (1, at, Datatype::of(of)))).unwrap();
    let records =
        vec![Record { letter: b'x', long: -2, complex: [1.0, -2.0], short: 258, index: 3 }; 3];
    let bytes = b"x\xff\xff\xff\xfe\x3f\x80\0\0\xc0\0\0\0\x01\x02\0\0\0\x03".repeat(3);
    assert_eq!(export(&record, &records).unwrap(), bytes);
    assert_eq!(import::<Record>(&record, &bytes), records);
}

#[test]
fn long_arrays_keep_their_order() {
    let data: Vec<u64> = (0..3000).collect();
    let bytes: Vec<u8> = data.iter().flat_map(|&value| (value as u32).to_be_bytes()).collect();
    assert_eq!(export(Primitive::UnsignedLong.datatype(), &data).unwrap(), bytes);
    assert_eq!(import::<u64>(Primitive::UnsignedLong.datatype(), &bytes), data);
}

#[test]
fn a_value_too_wide_for_its_external_type_is_an_error() {
    let results = [
        export(Primitive::Long.datatype(), &[1_i64 << 31]),
        export(Primitive::UnsignedLong.datatype(), &[u64::MAX]),
        export(Primitive::Wchar.datatype(), &[0x1_0000_u32]),
    ];
    assert_eq!(results.map(|result| result.unwrap_err().kind()), [ErrorKind::Conversion; 3]);
}
