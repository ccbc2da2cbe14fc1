//! The buffers of `mpi_f08`, which may be array sections (MPI 4.1, section 19.1.12).
//!
//! A blocking call gets a contiguous copy of one. A nonblocking call gets a datatype that describes it or,
//! where no one datatype describes the buffer, a copy that its request keeps.

#![allow(dead_code, reason = "Open MPI's bindings have no descriptors")]

use std::ffi::c_int;
use std::future::poll_fn;
use std::sync::Arc;

use oxmpi_core::{Progress, Request};
use oxmpi_datatype::Datatype;

use super::arguments::{Address, SendBuffer, choice, handle};
use crate::abi::*;
use crate::boundary::{self, Owner, Result, fail};
use crate::functions::requests;
use crate::objects::datatype::{self, DERIVED, TypeObject};
use crate::objects::process;

/// gfortran's descriptor of an array, since version 8. Its dimensions follow it.
#[repr(C)]
struct Descriptor {
    base: *mut u8,
    offset: isize,
    element_len: usize,
    version: c_int,
    rank: i8,
    kind: i8,
    attribute: i16,
    /// The bytes that a stride counts in.
    span: isize,
}

#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// The elements of an array that is not contiguous.
struct Shape {
    element_len: usize,
    /// Each dimension's length and its stride in bytes, the fastest first.
    dimensions: Vec<(usize, isize)>,
}

impl Shape {
    fn elements(&self) -> usize {
        self.dimensions.iter().map(|it| it.0).product()
    }

    /// The offset of each element, in the array's order.
    fn offsets(&self) -> impl Iterator<Item = isize> {
        (0..self.elements()).map(|index| {
            let place = |(rest, offset): (usize, isize), &(len, stride): &(usize, isize)| {
                (rest / len, offset + (rest % len) as isize * stride)
            };
            self.dimensions.iter().fold((index, 0), place).1
        })
    }

    /// The first `count` items of type `item` that the elements hold.
    fn datatype(&self, mut count: usize, item: &Datatype) -> Result<Datatype> {
        let extent = usize::try_from(item.extent()).unwrap_or(0);
        if extent == 0 || !self.element_len.is_multiple_of(extent) {
            fail!(
                MPI_ERR_TYPE,
                "the datatype does not divide the elements of the array section: pass a contiguous array"
            );
        }
        let total = self.elements() * (self.element_len / extent);
        if count > total {
            fail!(MPI_ERR_COUNT, "the count is {count}, but the array section holds only {total}");
        }
        // Each level is a whole row, plane and so on. The count is so many of each, the largest first.
        let levels = [(self.element_len / extent, extent as isize)]
            .into_iter()
            .chain(self.dimensions.iter().copied());
        let (mut whole, mut parts) = (item.clone(), Vec::new());
        for (len, stride) in levels {
            parts.push((whole.hvector(count % len, 1, stride)?, (count % len) as isize * stride));
            (whole, count) = (whole.hvector(len, 1, stride)?, count / len);
        }
        if count > 0 {
            return Ok(whole);
        }
        let mut start = 0;
        let fields = parts.into_iter().rev().map(|(part, reach)| {
            start += reach;
            (1, start - reach, part)
        });
        Ok(Datatype::structure(fields)?)
    }
}

/// The elements of a section side by side. The section is valid for as long as its call is active.
struct Contiguous {
    first: *mut u8,
    shape: Shape,
    /// For an output, a second half keeps what was read.
    bytes: *mut [u128],
    is_written: bool,
}

impl Contiguous {
    fn new(first: *mut u8, shape: Shape, is_written: bool) -> Self {
        let words = (shape.elements() * shape.element_len).div_ceil(size_of::<u128>())
            << u8::from(is_written);
        Self { first, shape, bytes: Box::into_raw(vec![0; words].into()), is_written }
    }

    /// The addresses of each element in the section and in the copy.
    fn pairs(&self) -> impl Iterator<Item = (*mut u8, *mut u8)> {
        let own =
            (0..).map(|index| self.bytes.cast::<u8>().wrapping_add(index * self.shape.element_len));
        self.shape.offsets().map(|offset| self.first.wrapping_offset(offset)).zip(own)
    }

    fn half(&self) -> usize {
        self.bytes.len() * size_of::<u128>() / 2
    }

    fn read(&self) {
        let start = self.bytes.cast::<u8>();
        // SAFETY: both have each element, and an output's copy has two halves.
        unsafe {
            self.pairs().for_each(|(its, own)| own.copy_from(its, self.shape.element_len));
            if self.is_written {
                start.add(self.half()).copy_from(start, self.half());
            }
        }
    }

    /// Only bytes that have changed, since the rest of the section may be in other hands.
    fn write_back(&self) {
        let (len, half) = (self.shape.element_len, self.half());
        for (its, own) in self.pairs().take_while(|_| self.is_written) {
            // SAFETY: all three have this element, and the section is an output.
            unsafe {
                let changed = (0..len).filter(|&byte| *own.add(byte) != *own.add(half + byte));
                changed.for_each(|byte| *its.add(byte) = *own.add(byte));
            }
        }
    }
}

impl Drop for Contiguous {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.bytes) });
    }
}

enum Substitute {
    None,
    Copy(Contiguous),
    Datatype(MPI_Datatype),
}

pub struct Section {
    first: *mut u8,
    substitute: Substitute,
}

impl Section {
    /// Only the address of its first element matters.
    #[inline]
    pub unsafe fn first(descriptor: Address) -> Self {
        // SAFETY: see the module.
        let first = choice(unsafe { (*descriptor.cast::<Descriptor>()).base });
        Self { first, substitute: Substitute::None }
    }

    /// `None` if it is contiguous.
    #[inline]
    unsafe fn shape(descriptor: Address) -> Option<Shape> {
        let descriptor = descriptor.cast::<Descriptor>();
        // SAFETY: see the module. A scalar's descriptor has no span.
        let (element_len, dimensions, span) = unsafe {
            let rank = usize::try_from((*descriptor).rank).ok().filter(|&rank| rank > 0)?;
            (
                (*descriptor).element_len,
                std::slice::from_raw_parts(descriptor.add(1).cast::<Dimension>(), rank),
                (*descriptor).span,
            )
        };
        // An array of assumed size has no upper bound, and is contiguous.
        let dimensions = dimensions
            .iter()
            .map(|it| ((it.upper - it.lower + 1).max(0) as usize, it.stride * span));
        let follows = |next: isize, (len, stride): (usize, isize)| {
            (len == 1 || stride == next).then(|| next * len as isize)
        };
        let is_contiguous = dimensions.clone().try_fold(element_len as isize, follows).is_some()
            || dimensions.clone().any(|(len, _)| len == 0);
        (!is_contiguous).then(|| Shape { element_len, dimensions: dimensions.collect() })
    }

    #[inline]
    pub unsafe fn copied(descriptor: Address, is_written: bool) -> Self {
        // SAFETY: see the module.
        let (mut section, shape) = unsafe { (Self::first(descriptor), Self::shape(descriptor)) };
        if let Some(shape) = shape {
            let copy = Contiguous::new(section.first, shape, is_written);
            copy.read();
            section.substitute = Substitute::Copy(copy);
        }
        section
    }

    #[inline]
    pub unsafe fn described(
        descriptor: Address,
        count: MPI_Count,
        item: MPI_Datatype,
    ) -> Result<Self> {
        // SAFETY: see the module.
        let (mut section, shape) = unsafe { (Self::first(descriptor), Self::shape(descriptor)) };
        if let Some(shape) = shape.filter(|_| count > 0) {
            let described = shape.datatype(count as usize, &*datatype::committed(item)?)?;
            section.substitute =
                Substitute::Datatype(DERIVED.insert(TypeObject::new(described, true))?);
        }
        Ok(section)
    }

    #[inline]
    pub unsafe fn contiguous(descriptor: Address) -> Result<Self> {
        // SAFETY: see the module.
        if unsafe { Self::shape(descriptor) }.is_some() {
            fail!(
                MPI_ERR_BUFFER,
                "this call cannot take an array section with gaps: pass a contiguous array"
            );
        }
        // SAFETY: see the module.
        Ok(unsafe { Self::first(descriptor) })
    }

    #[inline]
    pub fn start(&mut self) -> *mut u8 {
        match &mut self.substitute {
            Substitute::Copy(copy) => copy.bytes.cast(),
            _ => self.first,
        }
    }

    #[inline]
    pub fn count<N: From<u8>>(&self, given: N) -> N {
        if matches!(self.substitute, Substitute::Datatype(_)) { 1.into() } else { given }
    }

    #[inline]
    pub fn datatype(&self, given: MPI_Datatype) -> MPI_Datatype {
        if let Substitute::Datatype(described) = self.substitute { described } else { given }
    }
}

impl SendBuffer for Section {
    fn is_in_place(&self) -> bool {
        boundary::is_in_place(self.first)
    }
}

impl Drop for Section {
    #[inline]
    fn drop(&mut self) {
        match &self.substitute {
            Substitute::Copy(copy) => copy.write_back(),
            // A request keeps what it needs of it.
            &Substitute::Datatype(described) => drop(DERIVED.remove(described)),
            _ => {}
        }
    }
}

/// Gives the code of `call`, or raises the error of a section that it cannot take.
#[inline(always)]
pub fn with_sections(function: &'static str, call: impl FnOnce() -> Result<c_int>) -> c_int {
    call().unwrap_or_else(|it| boundary::raise(function, Some(Owner::Comm(MPI_COMM_NULL)), it))
}

/// The copies that a collective's request uses, and that request if it is persistent.
struct Staged {
    progress: &'static Progress,
    copies: Vec<Contiguous>,
    persistent: Option<Request>,
}

impl Staged {
    /// A request that ends after `run`, with its results in the sections.
    fn follow(self: Arc<Self>, function: &'static str, run: Request) -> Request {
        let progress = self.progress;
        let task = async move {
            let completion = poll_fn(|context| progress.poll_request(run, context)).await;
            self.copies.iter().for_each(Contiguous::write_back);
            completion
        };
        // SAFETY: it only copies bytes.
        unsafe { progress.spawn_with_status(function, task) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // It fails only for a stale request, and nobody else has this one.
        let _ = self.persistent.map(|request| self.progress.free(request));
    }
}

/// Gives the copies among `sections` to the `request` that a collective has made, if its `code` is success.
#[inline]
pub unsafe fn keep_copies<const N: usize>(
    function: &'static str,
    code: c_int,
    sections: [&mut Section; N],
    request: Address,
) -> Result<c_int> {
    let take = |it: &mut Section| match std::mem::replace(&mut it.substitute, Substitute::None) {
        Substitute::Copy(copy) => Some(copy),
        _ => None,
    };
    let copies = Vec::from_iter(sections.into_iter().filter_map(take));
    if code != MPI_SUCCESS || copies.is_empty() {
        return Ok(code);
    }
    let progress: &Progress = &process::running()?.progress;
    // SAFETY: see the module.
    let inner = requests::resolve(unsafe { handle(request) })?;
    let persistent = progress.is_persistent(inner).then_some(inner);
    #[allow(clippy::arc_with_non_send_sync, reason = "the engine moves it between threads")]
    let staged = Arc::new(Staged { progress, copies, persistent });
    let outer = match persistent {
        None => staged.follow(function, inner),
        // SAFETY: it only copies bytes and calls the engine.
        Some(_) => unsafe {
            progress.persistent(move || {
                staged.copies.iter().for_each(Contiguous::read);
                progress.start_request(inner)?;
                Ok(staged.clone().follow(function, inner))
            })
        },
    };
    // SAFETY: see the module.
    unsafe { request.cast::<MPI_Fint>().write(requests::handle(outer).to_fortran()) };
    Ok(code)
}
