use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{decode, encode};
use crate::Result;

fn encoded<T: Serialize>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).unwrap();
    bytes
}

fn read_as<T: DeserializeOwned>(value: impl Serialize) -> Result<T> {
    decode(&encoded(&value))
}

#[track_caller]
fn arrives_equal<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(read_as::<T>(&value), Ok(value));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Wrapper<T>(T);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum External<T> {
    Unit,
    Newtype(T),
    Tuple(T, u8),
    Struct { value: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Field<T> {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    before: String,
    value: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    id: u8,
    #[serde(flatten)]
    inner: Field<T>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    Other { other: u8 },
    Value(T),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Internal<T> {
    Unit,
    Struct { value: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "content")]
enum Adjacent<T> {
    Unit,
    Newtype(T),
}

fn variants<T: Clone>(value: T) -> Vec<External<T>> {
    let (newtype, tuple) = (External::Newtype(value.clone()), External::Tuple(value.clone(), 200));
    vec![External::Unit, newtype, tuple, External::Struct { value }]
}

fn field<T>(before: &str, value: T) -> Field<T> {
    Field { before: before.into(), value }
}

/// Alone, and in every kind of container, including those that serde buffers.
#[track_caller]
fn arrives_equal_anywhere<T: Serialize + DeserializeOwned + PartialEq + Debug + Clone>(value: T) {
    let it = || value.clone();
    arrives_equal(it());
    arrives_equal((Some(it()), Wrapper(it()), vec![it(), it()], BTreeMap::from([((1, 2), it())])));
    arrives_equal(variants(it()));
    arrives_equal([field("", it()), field("text", it())]);
    arrives_equal(Flattened { id: 1, inner: field("", it()) });
    arrives_equal([Untagged::Other { other: 1 }, Untagged::Value(it())]);
    arrives_equal([Internal::Unit, Internal::Struct { value: it() }]);
    arrives_equal([Adjacent::Unit, Adjacent::Newtype(it())]);
}

#[test]
fn nested_options_and_units_stay_distinct() {
    for value in [None, Some(None), Some(Some(None)), Some(Some(Some(())))] {
        arrives_equal_anywhere(value);
    }
    arrives_equal_anywhere((Some(Marker), Some(Wrapper(None::<u8>))));
    arrives_equal([Some(json!(null)), None, Some(json!({"a": [1, -2, 0.5, null, "b", []]}))]);
}

#[test]
fn scalars_and_variants_arrive_equal() {
    arrives_equal_anywhere((true, false, 'é', "a\0b".to_owned(), i64::MIN, u64::MAX, -1_i16, 0.1));
    arrives_equal_anywhere(variants(Some(7_u8)));
    arrives_equal((IpAddr::from([127, 0, 0, 200]), std::ffi::CString::from(c"text")));
}

#[test]
fn sequences_that_start_with_bytes_arrive_equal() {
    let bytes = (vec![0_u8, 255], [-128_i8, 127], Vec::<u8>::new(), vec![Wrapper(200_u8)]);
    let mixed = ((200_u8, -1_i8), (1_u8, [2_u8], 3_u8), (-1_i8, 300), vec![Some(1_u8), None]);
    arrives_equal_anywhere((bytes, mixed));
}

#[test]
fn floats_keep_every_bit() {
    for (narrow, wide) in [(0x7fa0_0001, 0xfff0_0000_0000_0001), (1 << 31, 1 << 63), (1, 1)] {
        let sent = (f32::from_bits(narrow), f64::from_bits(wide));
        let Ok(Untagged::<(f32, f64)>::Value(buffered)) = read_as(sent) else { panic!() };
        for (a, b) in [read_as(sent).unwrap(), buffered] {
            assert_eq!((a.to_bits(), b.to_bits()), (narrow, wide));
        }
    }
}

#[test]
fn wide_integers_arrive_equal_or_are_refused() {
    arrives_equal(variants((i128::MIN, u128::MAX, 0_u128)));
    // Serde's own buffer has no place for them.
    let sent = Flattened { id: 1, inner: field("", u128::MAX) };
    assert!(read_as::<Flattened<u128>>(&sent).ok().is_none_or(|received| received == sent));
}

#[test]
fn bytes_and_repeated_names_take_little_space() {
    const HEADER: usize = 128;
    assert!(encoded(&vec![u8::MAX; 10_000]).len() < 10_000 + HEADER);
    assert!(encoded(&Some(field("", vec![i8::MIN; 10_000]))).len() < 10_000 + 2 * HEADER);
    assert!(encoded(&vec![[u8::MAX; 32]; 1000]).len() < 35_000 + HEADER);
    assert!(encoded(&vec![field("", 0.5_f64); 1000]).len() < 13_000 + HEADER);
}

#[test]
fn a_value_can_be_read_as_a_type_that_holds_it() {
    assert_eq!(read_as(("text", 'c', 7_u8)), Ok(("text".to_owned(), "c".to_owned(), 7_i64)));
    assert_eq!(read_as((Some(1), 2, [3_u8])), Ok((1, Some(2), vec![3_u32])));
    assert_eq!(read_as(c"ab"), Ok(b"ab".to_vec()));
    assert_eq!(read_as(json!({"value": null, "more": [{}]})), Ok(field("", None::<u8>)));
    assert_eq!(read_as(variants(1).pop()), Ok(json!({"Struct": {"value": 1}})));
}

#[test]
fn a_value_that_would_be_cut_short_is_refused() {
    assert!(read_as::<u8>(256).is_err());
    assert!(read_as::<[u8; 2]>([1_u8, 2, 3]).is_err());
    assert!(read_as::<[i32; 2]>([1, 2, 3]).is_err());
    assert!(read_as::<u8>(None::<u8>).is_err());
}

#[test]
fn deep_nesting_is_read_up_to_a_stated_limit() {
    #[derive(Serialize, Deserialize)]
    struct List(Option<Box<(List,)>>);

    let list = |len| (0..len).fold(List(None), |rest, _| List(Some(Box::new((rest,)))));
    // The usual size of a main thread's stack.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        assert!(read_as::<List>(list(1024)).is_ok());
        let error = read_as::<List>(list(1025)).err().unwrap().to_string();
        assert!(error.ends_with("it nests more than 2048 levels deep"), "{error}");
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn damaged_bytes_cause_no_panic() {
    type Sent = Vec<External<Field<Option<Vec<u8>>>>>;
    let bytes = encoded::<Sent>(&variants(field("text", Some(vec![1, 2]))));
    for at in 0..bytes.len() {
        assert!(decode::<Sent>(&bytes[..at]).is_err());
        for byte in (0..32).chain([255]) {
            let mut damaged = bytes.clone();
            damaged[at] = byte;
            let _ = (decode::<Sent>(&damaged), decode::<IgnoredAny>(&damaged));
        }
    }
}
