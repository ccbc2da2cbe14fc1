//! The operations that reductions combine elements with.
//!
//! The predefined ones also apply to arrays, item by item. Integer overflow wraps.
//!
//! ```
//! use oxmpi::{Located, op};
//! # let universe = oxmpi::init()?;
//! # let world = universe.world();
//! let mine = Located { value: 1.0 / (1 + world.rank()) as f64, index: world.rank() as i32 };
//! assert_eq!(world.allreduce_value(mine, op::MaxLoc)?.index, 0);
//!
//! let farthest = op::commutative(|a: f64, b: f64| if a.abs() > b.abs() { a } else { b });
//! assert_eq!(world.allreduce_value(-2.0, &farthest)?, -2.0);
//! # universe.finalize()?;
//! # Ok::<(), oxmpi::Error>(())
//! ```
//!
//! An operation that MPI does not define for a type does not compile:
//!
//! ```compile_fail,E0277
//! # let universe = oxmpi::init()?;
//! universe.world().allreduce_value(1.0_f64, oxmpi::op::BitXor)?;
//! # universe.finalize()?;
//! # Ok::<(), oxmpi::Error>(())
//! ```

use std::marker::PhantomData;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Sub, SubAssign};
use std::{fmt, iter};

use oxmpi_datatype::{Datatype, Op as RawOp};

use crate::element::{datatype_of, zeroed};
use crate::instance::{NoUnwind, without_unwinding};
use crate::{Bool, BufferMut, Element, Located};
pub(crate) use private::Reducer;

mod private {
    /// An operation, and what it takes each element for: `scale` items of `datatype`.
    #[derive(Clone)]
    pub struct Reducer {
        pub(crate) op: super::RawOp,
        pub(crate) datatype: &'static super::Datatype,
        pub(crate) scale: usize,
    }

    pub trait Sealed<T> {
        fn reducer(&self) -> Reducer;
    }

    pub trait Scalar {}

    pub trait Predefined {
        const OP: super::RawOp;
    }
}

/// An associative way to combine two elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine elements of type `{T}`",
    note = "`oxmpi::op::commutative` makes an operation of any closure"
)]
pub trait Op<T>: private::Sealed<T> {}

impl<T, O: Op<T> + ?Sized> Op<T> for &O {}

impl<T, O: Op<T> + ?Sized> private::Sealed<T> for &O {
    #[inline]
    fn reducer(&self) -> Reducer {
        O::reducer(self)
    }
}

/// A way to update an element of type `T` in a [`Window`](crate::Window), atomically.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot update elements of type `{T}` in a window",
    note = "use a predefined operation, since the target does not have the origin's closures"
)]
pub trait Update<T>: private::Predefined {}

/// Takes the new value. It only updates windows.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

/// Keeps the old value, to read it atomically. It only updates windows.
#[derive(Clone, Copy, Debug)]
pub struct NoOp;

impl<T: Element> Update<T> for Replace {}
impl<T: Element> Update<T> for NoOp {}

impl private::Predefined for Replace {
    const OP: RawOp = RawOp::REPLACE;
}

impl private::Predefined for NoOp {
    const OP: RawOp = RawOp::NO_OP;
}

#[inline]
pub(crate) fn raw_update<T, U: Update<T>>(_: U) -> RawOp {
    U::OP
}

#[inline]
fn predefined<T: Element>(op: RawOp) -> Reducer {
    let (primitive, scale) = const { T::SHAPE.flattened().unwrap() };
    Reducer { op, datatype: primitive.datatype(), scale }
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident = $raw:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl private::Predefined for $name {
            const OP: RawOp = RawOp::$raw;
        }

        impl<T> Update<T> for $name where Self: Op<T> {}

        impl<T: Element, const N: usize> Op<[T; N]> for $name where Self: Op<T> {}

        impl<T: Element, const N: usize> private::Sealed<[T; N]> for $name where Self: Op<T> {
            #[inline]
            fn reducer(&self) -> Reducer {
                predefined::<[T; N]>(<Self as private::Predefined>::OP)
            }
        }
    )*};
}

operations! {
    /// Addition of integers, floats and complex numbers.
    Sum = SUM;
    /// Multiplication of integers, floats and complex numbers.
    Product = PROD;
    /// The least of integers or floats.
    Min = MIN;
    /// The greatest of integers or floats.
    Max = MAX;
    /// Whether all are true, of [`Bool`]s or integers.
    LogicalAnd = LAND;
    /// Whether any is true, of [`Bool`]s or integers.
    LogicalOr = LOR;
    /// Whether an odd number are true, of [`Bool`]s or integers.
    LogicalXor = LXOR;
    /// `&` of integers.
    BitAnd = BAND;
    /// `|` of integers.
    BitOr = BOR;
    /// `^` of integers.
    BitXor = BXOR;
    /// The least [`Located`] value, with its lowest index.
    MinLoc = MINLOC;
    /// The greatest [`Located`] value, with its lowest index.
    MaxLoc = MAXLOC;
}

macro_rules! applies {
    ($($name:ident),* to $elements:tt) => { $(applies!(@ $name $elements);)* };
    (@ $name:ident [$($element:ty),*]) => {$(
        impl Op<$element> for $name {}

        impl private::Sealed<$element> for $name {
            #[inline]
            fn reducer(&self) -> Reducer {
                predefined::<$element>(<Self as private::Predefined>::OP)
            }
        }
    )*};
}

applies!(LogicalAnd, LogicalOr, LogicalXor to [Bool]);
applies!(MinLoc, MaxLoc to [Located<f32>, Located<f64>, Located<i16>, Located<i32>, Located<i64>]);

macro_rules! classes {
    ($($(#[$doc:meta])* trait $class:ident[$($bounds:tt)*] takes $($name:ident),*;)*) => {$(
        $(#[$doc])*
        pub trait $class: $($bounds)* {}

        $(
            impl<T: $class> Op<T> for $name {}

            impl<T: $class> private::Sealed<T> for $name {
                #[inline]
                fn reducer(&self) -> Reducer {
                    predefined::<T>(<Self as private::Predefined>::OP)
                }
            }
        )*
    )*};
}

classes! {
    /// An integer, float or complex number: the one bound that generic code needs to send a `T`, compute
    /// with it, and reduce it by [`Sum`] and [`Product`].
    ///
    /// ```
    /// use oxmpi::op::{Number, Sum};
    ///
    /// fn dot<T: Number>(ranks: &oxmpi::Communicator, x: &[T], y: &[T]) -> oxmpi::Result<T> {
    ///     ranks.allreduce_value(x.iter().zip(y).map(|(&x, &y)| x * y).sum(), Sum)
    /// }
    /// # let universe = oxmpi::init()?;
    /// assert_eq!(dot(universe.alone(), &[1.0, 2.0], &[3.0, 4.0])?, 11.0);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    trait Number[
        private::Scalar + Element + BufferMut<Item = Self> + Default + PartialEq + fmt::Debug + fmt::Display
            + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
            + AddAssign + SubAssign + MulAssign + DivAssign + iter::Sum + iter::Product
    ] takes Sum, Product;

    /// An integer or float, which [`Min`] and [`Max`] take too.
    trait Real[Number + PartialOrd] takes Min, Max;

    /// An integer, which the logical and bitwise operations take too.
    trait Integer[Real + Ord] takes LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor;
}

macro_rules! members {
    ($($class:path),* : $types:tt) => { $(members!(@ $class $types);)* };
    (@ $class:path [$($type:ty),*]) => { $(impl $class for $type {})* };
}

members!(private::Scalar, Number, Real, Integer:
    [i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize]);
members!(private::Scalar, Number, Real: [f32, f64]);
#[cfg(feature = "complex")]
members!(private::Scalar, Number: [num_complex::Complex<f32>, num_complex::Complex<f64>]);

/// An operation made by [`commutative`] or [`ordered`]. Pass it by reference to use it again.
#[derive(Clone)]
pub struct Custom<T>(RawOp, PhantomData<T>);

impl<T: Element> Op<T> for Custom<T> {}

impl<T: Element> private::Sealed<T> for Custom<T> {
    fn reducer(&self) -> Reducer {
        Reducer { op: self.0.clone(), datatype: datatype_of::<T>(), scale: 1 }
    }
}

impl<T> fmt::Debug for Custom<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Custom").field("commutative", &self.0.is_commutative()).finish()
    }
}

/// An associative operation that may take its terms in any order. A panic in it ends the job.
pub fn commutative<T: Element>(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Custom<T> {
    custom(true, combine)
}

/// An associative operation whose first argument always comes from lower ranks than its second.
/// A panic in it ends the job.
pub fn ordered<T: Element>(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Custom<T> {
    custom(false, combine)
}

fn custom<T: Element>(
    commutative: bool,
    combine: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Custom<T> {
    let combine = NoUnwind::new(combine);
    let apply = move |left: *const u8, right: *mut u8, count: usize, datatype: &Datatype| {
        // The terms may lie in scratch memory that is unaligned, and that leaves out the padding
        // before the first field and after the last.
        let (start, len) = match T::SHAPE.packed_size() == size_of::<T>() {
            true => (0, size_of::<T>()),
            false => (datatype.true_lower_bound() as usize, datatype.true_extent() as usize),
        };
        let each = || {
            for offset in (0..count).map(|index| index * size_of::<T>() + start) {
                let (left, right) = (left.wrapping_add(offset), right.wrapping_add(offset));
                let (mut a, mut b) = (zeroed::<T>(), zeroed::<T>());
                // SAFETY: both sides hold `count` elements of `T`, the only type that this
                // operation is given, and `len` bytes from `start` cover an element's fields.
                unsafe {
                    left.copy_to_nonoverlapping((&raw mut a).cast::<u8>().add(start), len);
                    right.copy_to_nonoverlapping((&raw mut b).cast::<u8>().add(start), len);
                    let result = combine.get()(a, b);
                    right
                        .copy_from_nonoverlapping((&raw const result).cast::<u8>().add(start), len);
                }
            }
        };
        without_unwinding("a reduction's closure panicked", each);
    };
    Custom(RawOp::user(commutative, apply), PhantomData)
}
