//! Arrays and views of `ndarray` as buffers, in row-major order whatever their strides.

use std::borrow::Cow;

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};
use oxmpi_datatype::Datatype;

use super::{Buffer, BufferMut, Region, Stable};
use crate::Element;
use crate::element::datatype_of;

fn region<T: Element, D: Dimension>(first: *mut T, array: &ArrayRef<T, D>) -> Region<'static> {
    if array.is_standard_layout() {
        return Region::slice(first, array.len());
    }
    match strided::<T>(array.shape(), array.strides()) {
        Ok((count, datatype)) if datatype.packed_len(count).is_ok() => {
            Region::scattered(first.cast(), count, Cow::Owned(datatype))
        }
        _ => Region::oversized::<T>(),
    }
}

/// Counts rows where it can, so that a collective can give each rank some of them.
fn strided<T: Element>(
    shape: &[usize],
    strides: &[isize],
) -> Result<(usize, Datatype), oxmpi_datatype::Error> {
    // An axis of one element may have any stride at all.
    let mut axes = (shape.iter().zip(strides).filter(|&(&len, _)| len != 1))
        .map(|(&len, &stride)| (len, stride * size_of::<T>() as isize));
    let (rows, step) = axes.next().unwrap_or((1, 0));
    let element = datatype_of::<T>().clone();
    let row = axes.try_rfold(element, |inner, (len, step)| inner.hvector(len, 1, step))?;
    Ok(if step > 0 { (rows, row.resized(0, step)?) } else { (1, row.hvector(rows, 1, step)?) })
}

// SAFETY: the region is the array's elements.
unsafe impl<T: Element, D: Dimension> Buffer for ArrayRef<T, D> {
    type Item = T;

    fn region(&self) -> Region<'_> {
        region(self.as_ptr().cast_mut(), self)
    }

    fn axes(&self) -> Option<(&[usize], &[isize])> {
        Some((self.shape(), self.strides()))
    }
}

// SAFETY: the region is the array's elements, which are distinct in an array that can be written.
unsafe impl<T: Element, D: Dimension> BufferMut for ArrayRef<T, D> {
    fn region_mut(&mut self) -> Region<'_> {
        region(self.as_mut_ptr(), self)
    }
}

// SAFETY: as for `ArrayRef`.
unsafe impl<S: Data<Elem: Element>, D: Dimension> Buffer for ArrayBase<S, D> {
    type Item = S::Elem;

    fn region(&self) -> Region<'_> {
        ArrayRef::region(self)
    }

    fn axes(&self) -> Option<(&[usize], &[isize])> {
        Some((self.shape(), self.strides()))
    }
}

// SAFETY: as for `ArrayRef`. Dereferencing a shared array mutably makes it unique first.
unsafe impl<S: DataMut<Elem: Element>, D: Dimension> BufferMut for ArrayBase<S, D> {
    fn region_mut(&mut self) -> Region<'_> {
        ArrayRef::region_mut(self)
    }
}

// SAFETY: every kind of array points to its elements.
unsafe impl<S: Data<Elem: Element> + Send, D: Dimension> Stable for ArrayBase<S, D> {}
