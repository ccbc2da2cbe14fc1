//! Contiguous copies of a reduction's buffers, whose layouts may differ from each other's and between ranks.

use std::future::poll_fn;
use std::marker::PhantomData;

use oxmpi_datatype::Datatype;

use crate::buffer::Region;
use crate::element::{datatype_of, reserved_vec};
use crate::raw::{self, Comm};
use crate::{Element, Result};

/// What a collective that takes any layout has in place of [`Staged`].
pub(super) struct Direct<T>(PhantomData<T>);

impl<T> Direct<T> {
    #[inline(always)]
    pub(super) fn of<const N: usize>(_: [&Region; N]) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    #[inline(always)]
    pub(super) fn regions<'r, 'a, const N: usize>(
        &self,
        given: [&'r Region<'a>; N],
    ) -> [&'r Region<'a>; N] {
        given
    }

    #[inline(always)]
    pub(super) unsafe fn finish(self) {}

    #[inline(always)]
    pub(super) unsafe fn finish_after(self, _: &Comm, request: raw::Request) -> raw::Request {
        request
    }
}

/// The copies of a send buffer and a receive buffer, if either needs one.
pub(super) struct Staged<T>(Option<Box<[Option<Contiguous<T>>; 2]>>);

struct Contiguous<T> {
    _elements: Vec<T>,
    region: Region<'static>,
    original: (*mut u8, usize, Datatype),
}

impl<T: Element> Staged<T> {
    #[inline(always)]
    pub(super) fn of([send, recv]: [&Region; 2]) -> Result<Self> {
        #[inline(never)]
        fn copy<T: Element>(send: &Region, recv: &Region) -> Result<Staged<T>> {
            Ok(Staged(Some(Box::new([Contiguous::of(send)?, Contiguous::of(recv)?]))))
        }
        if send.is_scattered() || recv.is_scattered() { copy(send, recv) } else { Ok(Self(None)) }
    }

    #[inline(always)]
    pub(super) fn regions<'r>(&'r self, given: [&'r Region<'r>; 2]) -> [&'r Region<'r>; 2] {
        let Some(copies) = &self.0 else { return given };
        [0, 1].map(|side| copies[side].as_ref().map_or(given[side], |copy| &copy.region))
    }

    /// Moves the results to the receive buffer.
    ///
    /// # Safety
    /// That is still borrowed, and the reduction has ended.
    #[inline(always)]
    pub(super) unsafe fn finish(self) {
        if let Some([_, Some(Contiguous { region, original, .. })]) = self.0.as_deref()
            && let Ok(results) = region.whole()
        {
            let &(base, count, ref datatype) = original;
            // SAFETY: the caller's promise.
            unsafe { results.source().copy_to(&raw::Buffer { base, count, datatype }.sink()) };
        }
    }

    /// A request that does so once `reduction` has ended.
    ///
    /// # Safety
    /// The receive buffer stays borrowed until that request has ended.
    #[inline(always)]
    pub(super) unsafe fn finish_after(self, comm: &Comm, reduction: raw::Request) -> raw::Request {
        if self.0.is_none() {
            return reduction;
        }
        let progress = comm.runtime().engine().clone();
        let task = async move {
            let completion = poll_fn(|context| progress.poll_request(reduction, context)).await;
            // SAFETY: the caller's promise.
            unsafe { self.finish() };
            completion
        };
        // SAFETY: it only copies elements.
        unsafe { comm.runtime().spawn_with_status("a reduction", task) }
    }
}

impl<T: Element> Contiguous<T> {
    fn of(region: &Region) -> Result<Option<Self>> {
        if !region.is_scattered() {
            return Ok(None);
        }
        let original = region.whole()?;
        let count = original.len().checked_div(T::SHAPE.packed_size()).unwrap_or(0);
        let mut elements = reserved_vec::<T>(count)?;
        let first = elements.as_mut_ptr();
        let copy = raw::Buffer { base: first.cast(), count, datatype: datatype_of::<T>() };
        // SAFETY: the region is readable, and there is capacity for its elements.
        unsafe { original.source().copy_to(&copy.sink()) };
        let original = (original.base, original.count, original.datatype.clone());
        Ok(Some(Self { _elements: elements, region: Region::slice(first, count), original }))
    }
}
