//! Accumulates and compare-and-swap on memory that this process can address (MPI 4.1, 12.3.4).

use std::mem::MaybeUninit;

use oxmpi_btl::{Combine, Layout, RawBytes, RawBytesMut};
use oxmpi_core::{Buffer, Sink, Source};
use oxmpi_datatype::{Op, Primitive};

use crate::control::Control;

/// The most bytes that change in one hold of the mutex, if they are contiguous and if they are not.
const STRETCH: usize = 64 << 10;
const STAGE: usize = 2 << 10;

/// Data that is read and written as packed bytes. It only names memory.
#[derive(Clone, Copy)]
pub(crate) struct Data<'a> {
    pub base: *mut u8,
    /// Unless the bytes are one run.
    pub layout: Option<&'a (dyn Layout + 'static)>,
}

impl<'a> Data<'a> {
    #[inline]
    pub fn of(buffer: Buffer<'a>) -> Self {
        match buffer.run() {
            Some((base, _)) => Self::bytes(base),
            None => Self { base: buffer.base, layout: Some(buffer.datatype.layout()) },
        }
    }

    #[inline]
    pub fn bytes(base: *const u8) -> Self {
        Self { base: base.cast_mut(), layout: None }
    }

    #[inline]
    pub fn source(self, len: usize) -> Source {
        self.layout
            .map_or(Source::bytes(self.base, len), |it| Source::scattered(self.base, len, it))
    }

    #[inline]
    pub fn sink(self, len: usize) -> Sink {
        self.layout.map_or(Sink::bytes(self.base, len), |it| Sink::scattered(self.base, len, it))
    }

    /// # Safety
    /// It has readable data for the `len` packed bytes from `offset` on, and `out` has room for them.
    #[inline]
    pub unsafe fn read(self, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut out = RawBytesMut::new(out, len);
            match self.layout {
                Some(layout) => layout.pack(self.base, offset, out),
                None => out.put(RawBytes::new(self.base.add(offset), len)),
            }
        }
    }

    /// # Safety
    /// It has writable room for the `len` packed bytes from `offset` on, which are at `bytes`.
    #[inline]
    pub unsafe fn write(self, offset: usize, bytes: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = RawBytes::new(bytes, len);
            match self.layout {
                Some(layout) => layout.unpack(self.base, offset, bytes),
                None => RawBytesMut::new(self.base.add(offset), len).put(bytes),
            }
        }
    }
}

/// What an accumulate does to each element.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub op: u8,
    pub primitive: Primitive,
    /// Unless it replaces, or changes nothing.
    kernel: Option<Combine>,
}

impl Update {
    /// `None` if there is no such predefined operation on that type.
    #[inline]
    pub fn new(op: u8, primitive: Primitive) -> Option<Self> {
        let kernel = Op::PREDEFINED.get(usize::from(op).checked_sub(1)?)?.packed_kernel(primitive);
        let is_known = kernel.is_some() || op == Op::REPLACE.id() || op == Op::NO_OP.id();
        (is_known && primitive.datatype().size() > 0).then_some(Self { op, primitive, kernel })
    }

    #[inline]
    pub fn has_data(self) -> bool {
        self.op != Op::NO_OP.id()
    }

    #[inline]
    pub fn combines(self) -> bool {
        self.kernel.is_some()
    }

    /// The greatest length of whole elements that is no more than `most`, or that of one.
    #[inline]
    pub fn whole(self, most: usize) -> usize {
        let element = self.primitive.datatype().size();
        (most / element).max(1) * element
    }

    /// Copies `len` bytes of the target to `result`, and combines `data` into them.
    ///
    /// # Safety
    /// All three have that many packed bytes. The target belongs to `control`, and overlaps neither.
    #[inline]
    pub unsafe fn apply(
        self,
        (control, target): (Control<'_>, Data<'_>),
        data: Option<Data<'_>>,
        result: Option<Data<'_>>,
        len: usize,
    ) {
        let is_aliased = data.zip(result).is_some_and(|(data, result)| data.base == result.base);
        if is_aliased || target.layout.is_some() || data.is_some_and(|it| it.layout.is_some()) {
            // SAFETY: the caller's promise.
            return unsafe { self.apply_staged((control, target), data, result, len) };
        }
        let (mut offset, stretch) = (0, if len <= STRETCH { len } else { self.whole(STRETCH) });
        while offset < len {
            let (part, _guard) = (stretch.min(len - offset), control.begin_update());
            // SAFETY: the caller's promise, and the part is whole elements.
            unsafe {
                let old = target.base.add(offset);
                result.inspect(|result| result.write(offset, old, part));
                match (data, self.kernel) {
                    (Some(data), Some(kernel)) => kernel(old, data.base.add(offset), old, part),
                    (Some(data), None) => data.read(offset, old, part),
                    (None, _) => {}
                }
            }
            offset += part;
        }
    }

    #[inline(never)]
    unsafe fn apply_staged(
        self,
        (control, target): (Control<'_>, Data<'_>),
        data: Option<Data<'_>>,
        result: Option<Data<'_>>,
        len: usize,
    ) {
        let mut stages = [[MaybeUninit::<u8>::uninit(); STAGE]; 2];
        let [old, new] = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
        for offset in (0..len).step_by(self.whole(STAGE)) {
            let part = self.whole(STAGE).min(len - offset);
            // SAFETY: as for `apply`, and no element is longer than a stage.
            unsafe {
                data.inspect(|data| data.read(offset, new, part));
                let guard = control.begin_update();
                target.read(offset, old, part);
                if data.is_some() {
                    self.kernel.inspect(|kernel| kernel(old, new, new, part));
                    target.write(offset, new, part);
                }
                drop(guard);
                result.inspect(|result| result.write(offset, old, part));
            }
        }
    }
}

/// The most bytes that a compare-and-swap takes.
pub(crate) const LONGEST_SWAP: usize = 16;

/// Gives the old bytes of the target, and replaces them with `new` if they were `expected`.
///
/// # Safety
/// The target belongs to `control`, and is as long as those two, which is at most [`LONGEST_SWAP`].
pub(crate) unsafe fn compare_and_swap(
    (control, target): (Control<'_>, *mut u8),
    expected: &[u8],
    new: &[u8],
) -> [u8; LONGEST_SWAP] {
    let (mut old, len) = ([0; LONGEST_SWAP], expected.len());
    let _guard = control.begin_update();
    // SAFETY: the caller's promise.
    unsafe {
        Data::bytes(target).read(0, old.as_mut_ptr(), len);
        if old[..len] == *expected {
            Data::bytes(target).write(0, new.as_ptr(), len);
        }
    }
    old
}
