//! The cells of an array that may be used while its halo is exchanged.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use super::geometry::{Geometry, offset};

/// An array's place in memory.
#[derive(Clone, Copy)]
pub(super) struct Placed<T, const N: usize> {
    pub(super) first: *mut T,
    pub(super) strides: [isize; N],
    pub(super) geometry: Geometry<N>,
}

// SAFETY: it is only an address.
unsafe impl<T: Send, const N: usize> Send for Placed<T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for Placed<T, N> {}

/// An array during an exchange. Its [`owned`](Self::owned) cells can be read, and those of its
/// [`core`](Self::core) written. It takes the whole array's indices, and any other cell's is a panic.
pub struct Interior<'a, T, const N: usize> {
    array: Placed<T, N>,
    borrow: PhantomData<&'a mut T>,
}

impl<T, const N: usize> Interior<'_, T, N> {
    /// # Safety
    /// For as long as it lives, nothing else writes the owned cells or reads the core.
    pub(super) unsafe fn new(array: Placed<T, N>) -> Self {
        Self { array, borrow: PhantomData }
    }

    /// Every cell but the ghosts.
    #[inline]
    pub fn owned(&self) -> [Range<usize>; N] {
        self.array.geometry.inset(1)
    }

    /// The cells that are not being sent, which are also those whose stencils reach no ghost.
    #[inline]
    pub fn core(&self) -> [Range<usize>; N] {
        self.array.geometry.inset(2)
    }

    #[inline]
    #[track_caller]
    fn cell(&self, index: [usize; N], allowed: [Range<usize>; N]) -> *mut T {
        let is_allowed = index.iter().zip(&allowed).all(|(index, along)| along.contains(index));
        assert!(is_allowed, "the cell {index:?} is being exchanged, or is outside {allowed:?}");
        self.array.first.wrapping_offset(offset(index, &self.array.strides))
    }
}

impl<T, const N: usize> Index<[usize; N]> for Interior<'_, T, N> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: it is an owned cell.
        unsafe { &*self.cell(index, self.owned()) }
    }
}

impl<T, const N: usize> IndexMut<[usize; N]> for Interior<'_, T, N> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: it is a cell of the core.
        unsafe { &mut *self.cell(index, self.core()) }
    }
}

/// # Views
///
/// These need the feature `ndarray`. A view's indices count from its own first cell.
#[cfg(feature = "ndarray")]
impl<T, const N: usize> Interior<'_, T, N>
where
    ndarray::Dim<[usize; N]>: ndarray::Dimension,
{
    /// The [`owned`](Self::owned) cells.
    pub fn view(&self) -> ndarray::ArrayView<'_, T, ndarray::Dim<[usize; N]>> {
        // SAFETY: they may be read.
        unsafe { self.raw_view(self.owned()).deref_into_view() }
    }

    /// The [`core`](Self::core).
    pub fn view_mut(&mut self) -> ndarray::ArrayViewMut<'_, T, ndarray::Dim<[usize; N]>> {
        // SAFETY: they may be written, and are distinct.
        unsafe { self.raw_view(self.core()).deref_into_view_mut() }
    }

    fn raw_view(
        &self,
        cells: [Range<usize>; N],
    ) -> ndarray::RawArrayViewMut<T, ndarray::Dim<[usize; N]>> {
        use ndarray::{Axis, Dim, Dimension, RawArrayViewMut, ShapeBuilder};

        let Placed { first, strides, geometry } = self.array;
        let (mut shape, mut steps) = (Dim::<[usize; N]>::zeros(N), Dim::<[usize; N]>::zeros(N));
        (0..N).for_each(|it| {
            (shape[it], steps[it]) = (geometry.shape[it], strides[it].unsigned_abs())
        });
        // A view is made with no negative stride, from the cell that has the lowest address.
        let lowest = std::array::from_fn(|it| if strides[it] < 0 { shape[it] - 1 } else { 0 });
        // SAFETY: these are the cells of the whole array.
        let mut view = unsafe {
            RawArrayViewMut::from_shape_ptr(
                shape.strides(steps),
                first.offset(offset(lowest, &strides)),
            )
        };
        (0..N).filter(|&it| strides[it] < 0).for_each(|it| view.invert_axis(Axis(it)));
        view.slice_each_axis_inplace(|it| cells[it.axis.index()].clone().into());
        view
    }
}

impl<T, const N: usize> fmt::Debug for Interior<'_, T, N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Interior")
            .field("owned", &self.owned())
            .field("core", &self.core())
            .finish()
    }
}
