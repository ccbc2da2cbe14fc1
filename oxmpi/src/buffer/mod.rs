//! What calls read from and write to.

mod blocks;
mod datatype;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod overlap;
mod packing;
mod region;

use std::marker::PhantomData;
use std::sync::Arc;

pub use blocks::Blocks;
pub(crate) use blocks::Partition;
pub use datatype::{Datatype, Distribution, View};
pub use memory::Memory;
pub use packing::{pack, unpack};
pub use region::Region;

use crate::Element;

/// Elements that can be sent.
///
/// Buffers are slices, arrays, `Vec`s, single values, [`View`]s and [`Memory`]; references, `Box`es
/// and `Arc`s of buffers; and, with the feature `ndarray`, arrays and views of any strides, in
/// row-major order.
///
/// # Safety
/// Only this crate and its derive implement this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer of plain data",
    note = "pass a slice, array, `Vec` or single value of a type that is an `oxmpi::Element`"
)]
pub unsafe trait Buffer {
    /// The type of its elements.
    type Item: Element;

    /// Memory that can be read while `self` is borrowed.
    #[doc(hidden)]
    fn region(&self) -> Region<'_>;

    /// For an array that knows them, the length of each axis and its stride in elements.
    #[doc(hidden)]
    fn axes(&self) -> Option<(&[usize], &[isize])> {
        None
    }
}

/// Elements that can be received into. A receive never changes the length of a buffer.
///
/// # Safety
/// Only this crate and its derive implement this trait.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a buffer that can be written to")]
pub unsafe trait BufferMut: Buffer {
    /// Memory that can be written while `self` is borrowed.
    #[doc(hidden)]
    fn region_mut(&mut self) -> Region<'_>;
}

/// A buffer whose elements stay where they are when it is moved, so that a request can hold it.
///
/// Every buffer is stable but a bare array or value, which a request takes by reference or in a `Box`.
///
/// # Safety
/// Only this crate implements this trait.
#[diagnostic::on_unimplemented(
    message = "a request cannot hold `{Self}`",
    note = "pass a reference within a scope, or else a `Vec` or a `Box`"
)]
pub unsafe trait Stable: Buffer + Send {}

#[doc(hidden)]
#[macro_export]
macro_rules! __single_value_buffer {
    ([$($parameters:tt)*] $element:ty [$($bounds:tt)*]) => {
        // SAFETY: the region is the value itself.
        unsafe impl $($parameters)* $crate::Buffer for $element $($bounds)* {
            type Item = Self;

            #[inline]
            fn region(&self) -> $crate::__derive::Region<'_> {
                $crate::Buffer::region(::core::slice::from_ref(self))
            }
        }

        // SAFETY: the region is the value itself.
        unsafe impl $($parameters)* $crate::BufferMut for $element $($bounds)* {
            #[inline]
            fn region_mut(&mut self) -> $crate::__derive::Region<'_> {
                $crate::BufferMut::region_mut(::core::slice::from_mut(self))
            }
        }
    };
}

macro_rules! sequences {
    ($([$($parameters:tt)*] $sequence:ty,)*) => {$(
        // SAFETY: the region is the sequence's elements.
        unsafe impl<T: Element, $($parameters)*> Buffer for $sequence {
            type Item = T;

            #[inline]
            fn region(&self) -> Region<'_> {
                Region::slice(self.as_ptr().cast_mut(), self.len())
            }
        }

        // SAFETY: the region is the sequence's elements.
        unsafe impl<T: Element, $($parameters)*> BufferMut for $sequence {
            #[inline]
            fn region_mut(&mut self) -> Region<'_> {
                Region::slice(self.as_mut_ptr(), self.len())
            }
        }
    )*};
}

sequences! {
    [] [T],
    [const N: usize] [T; N],
    [] Vec<T>,
    [] Memory<T>,
}

// SAFETY: its elements are on the heap.
unsafe impl<T: Element> Stable for Vec<T> {}
// SAFETY: its elements are in a mapping of their own.
unsafe impl<T: Element> Stable for Memory<T> {}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        // SAFETY: the region is the target's, which lives as long as the pointer.
        unsafe impl<B: Buffer + ?Sized> Buffer for $pointer {
            type Item = B::Item;

            #[inline]
            fn region(&self) -> Region<'_> {
                B::region(self)
            }

            fn axes(&self) -> Option<(&[usize], &[isize])> {
                B::axes(self)
            }
        }

        // SAFETY: moving a pointer does not move its target.
        unsafe impl<B: Buffer + Send + Sync + ?Sized> Stable for $pointer {}
    )*};
}

macro_rules! unique_pointers {
    ($($pointer:ty),*) => {$(
        // SAFETY: nothing else reaches the target.
        unsafe impl<B: BufferMut + ?Sized> BufferMut for $pointer {
            #[inline]
            fn region_mut(&mut self) -> Region<'_> {
                B::region_mut(self)
            }
        }
    )*};
}

pointers!(&B, &mut B, Box<B>, Arc<B>);
unique_pointers!(&mut B, Box<B>);

/// The type of [`in_place`].
#[derive(Debug)]
pub struct InPlace<T>(PhantomData<T>);

/// Stands for a collective's send buffer when the data is already in its receive buffer:
/// `MPI_IN_PLACE`. At the root of a scatter it stands for the receive buffer.
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mut totals = [1, 10];
/// world.allreduce(oxmpi::in_place(), &mut totals, oxmpi::op::Sum)?;
/// assert_eq!(totals, [world.size(), 10 * world.size()]);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[inline]
pub fn in_place<T: Element>() -> &'static mut InPlace<T> {
    // It has no size, so nothing is allocated.
    Box::leak(Box::new(InPlace(PhantomData)))
}

// SAFETY: the region is empty.
unsafe impl<T: Element> Buffer for InPlace<T> {
    type Item = T;

    #[inline]
    fn region(&self) -> Region<'_> {
        Region::in_place::<T>()
    }
}

// SAFETY: the region is empty.
unsafe impl<T: Element> BufferMut for InPlace<T> {
    #[inline]
    fn region_mut(&mut self) -> Region<'_> {
        Region::in_place::<T>()
    }
}
