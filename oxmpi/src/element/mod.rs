//! The types that messages are made of.

mod cache;
mod mirror;
mod names;
mod shape;
mod signature;

use std::any::TypeId;
use std::marker::PhantomData;

use oxmpi_datatype::{Datatype, Primitive};

pub use mirror::Mirror;
pub use names::register_type_name;
pub(crate) use names::{mismatch, names_of};
pub use shape::Shape;

/// Plain data that messages can carry.
///
/// The integers, `f32`, `f64`, [`Bool`], [`Located`] and arrays of elements are elements, as are
/// complex numbers with the feature `complex`. Derive it for a struct of elements:
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, oxmpi::Element)]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     species: u8,
/// }
///
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mine = Particle { position: [0.0, 1.0, 2.0], species: 7 };
/// let (all, _) = world.allgather_vec(&mine)?;
/// assert_eq!(all[world.rank()], mine);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// Fields travel in the order of their declaration, and padding does not travel, so a C peer
/// describes the same message with `MPI_Type_create_struct`. For another crate's struct, see [`Mirror`].
///
/// A peer may send any bytes, so `bool`, `char`, enums and pointers are not elements:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, oxmpi::Element)]
/// struct Cell {
///     alive: bool,
/// }
/// ```
///
/// ```compile_fail
/// #[derive(Clone, Copy, oxmpi::Element)]
/// enum Phase {
///     Solid,
///     Liquid,
/// }
/// ```
///
/// # Safety
/// Only the derive implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data that a message can carry",
    note = "derive `oxmpi::Element` for a struct, use `oxmpi::Bool` for `bool`, and send other \
            values with the feature `serde`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const SHAPE: &'static Shape;
}

/// The datatype of one `T`. Its extent is `size_of::<T>()`.
#[inline]
pub(crate) fn datatype_of<T: Element>() -> &'static Datatype {
    match const { T::SHAPE.primitive() } {
        Some(primitive) => primitive.datatype(),
        None => cache::datatype_of(TypeId::of::<T>(), T::SHAPE),
    }
}

/// `len` elements whose bytes are all zero.
pub(crate) fn zeroed_vec<T: Element>(len: usize) -> crate::Result<Vec<T>> {
    let mut elements = reserved_vec::<T>(len)?;
    // SAFETY: there is capacity for `len` elements, and any bytes make an element.
    unsafe {
        elements.as_mut_ptr().write_bytes(0, len);
        elements.set_len(len);
    }
    Ok(elements)
}

/// Capacity for `len` elements. A peer chose the length, so failure is an error and not an abort.
pub(crate) fn reserved_vec<T>(len: usize) -> crate::Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| {
        let message = format!("no memory for {len} elements of {}", std::any::type_name::<T>());
        crate::Error::new(crate::ErrorKind::NoMemory, message)
    })?;
    Ok(elements)
}

/// The element whose bytes are all zero.
#[inline]
pub(crate) fn zeroed<T: Element>() -> T {
    // SAFETY: any bytes make an element.
    unsafe { std::mem::zeroed() }
}

/// A truth value that can be received: any byte but zero is true. C peers see `MPI_C_BOOL`.
///
/// ```
/// use oxmpi::{Bool, op};
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let converged = world.allreduce_value(Bool::from(true), op::LogicalAnd)?;
/// assert!(converged.get());
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// Its value.
    #[inline]
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Bool {}

impl std::fmt::Debug for Bool {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(out)
    }
}

/// A value and where it was found, for [`MinLoc`](crate::op::MinLoc) and
/// [`MaxLoc`](crate::op::MaxLoc).
///
/// It is an element for the values that MPI pairs with an index: `f32`, `f64`, `i16`, `i32` and
/// `i64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// Where it is, such as a rank. Between equal values, the lower index wins.
    pub index: i32,
}

macro_rules! predefined {
    ($($(#[$only:meta])? $rust:ty => $primitive:ident $name:literal,)*) => {
        $(
            $(#[$only])?
            // SAFETY: the type has the primitive's layout, and any bytes make a value of it.
            unsafe impl Element for $rust {
                const SHAPE: &'static Shape =
                    &Shape::predefined($name, size_of::<Self>(), Primitive::$primitive);
            }
            $(#[$only])?
            crate::__single_value_buffer!([] $rust []);
        )*

        const PREDEFINED_NAMES: &[&str] = &[$($name),*];

        #[test]
        fn predefined_elements_have_the_layout_of_their_primitives() {
            $($(#[$only])? {
                let datatype = datatype_of::<$rust>();
                assert_eq!(datatype.extent() as usize, size_of::<$rust>(), $name);
                assert_eq!(datatype.size(), <$rust>::SHAPE.packed_size(), $name);
            })*
        }
    };
}

const _: () = assert!(usize::BITS == 64, "oxmpi needs a 64-bit target");

predefined! {
    i8 => Int8 "i8",
    i16 => Int16 "i16",
    i32 => Int32 "i32",
    i64 => Int64 "i64",
    i128 => Integer16 "i128",
    isize => Int64 "isize",
    u8 => Uint8 "u8",
    u16 => Uint16 "u16",
    u32 => Uint32 "u32",
    u64 => Uint64 "u64",
    u128 => Uint128 "u128",
    usize => Uint64 "usize",
    f32 => Float "f32",
    f64 => Double "f64",
    Bool => Bool "Bool",
    Located<f32> => FloatInt "Located<f32>",
    Located<f64> => DoubleInt "Located<f64>",
    Located<i16> => ShortInt "Located<i16>",
    Located<i32> => TwoInt "Located<i32>",
    Located<i64> => LongInt "Located<i64>",
    #[cfg(feature = "complex")]
    num_complex::Complex<f32> => FloatComplex "Complex<f32>",
    #[cfg(feature = "complex")]
    num_complex::Complex<f64> => DoubleComplex "Complex<f64>",
}

// SAFETY: an array is its elements, with nothing between them.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    const SHAPE: &'static Shape = &Shape::array(T::SHAPE, N);
}

// SAFETY: it has no bytes.
unsafe impl<T: Send + Sync + 'static> Element for PhantomData<T> {
    const SHAPE: &'static Shape = &Shape::structure("PhantomData", 0, &[]);
}
