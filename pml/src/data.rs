//! Where a message's bytes come from and go to. Both can be read or written from any offset.
//!
//! Their layout is fixed, so that one copy of oxmpi can post them to the engine of another.

use std::mem::MaybeUninit;
use std::ptr;

use oxmpi_btl::{COMBINE_UNIT, Combine, Copier, Layout, RawBytes, RawBytesMut, uncached_from};

/// Which operand of a reduction the arriving data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Side {
    /// `out = arriving ∘ other`
    Left,
    /// `out = other ∘ arriving`
    Right,
}

/// The data of a send. It only names memory: whoever posts it vouches for that.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Source(pub(crate) Data);

/// The room of a receive. It only names memory: whoever posts it vouches for that.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Sink(pub(crate) Data);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Data {
    base: *mut u8,
    len: usize,
    access: Access,
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
enum Access {
    Contiguous,
    Scattered(*const (), Copier),
    Combining { arriving: Side, combine: Combine, other: *const u8 },
    Deferred(unsafe extern "C" fn(*mut u8, usize) -> Sink),
}

// SAFETY: these are addresses, which only unsafe calls follow, and a `Layout` is `Sync`.
unsafe impl Send for Data {}

impl Source {
    /// No bytes.
    pub const EMPTY: Self = Self(Data::EMPTY);

    /// `len` bytes at `start`.
    #[inline]
    pub const fn bytes(start: *const u8, len: usize) -> Self {
        Self(Data { base: start.cast_mut(), len, access: Access::Contiguous })
    }

    /// The first `len` packed bytes of the data that `layout`, which must outlive the send, finds
    /// from `base`.
    #[inline]
    pub fn scattered(base: *const u8, len: usize, layout: &(dyn Layout + 'static)) -> Self {
        let access = Access::Scattered(ptr::from_ref(layout).cast(), layout.copier());
        Self(Data { base: base.cast_mut(), len, access })
    }

    /// The length in bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Copies as much as fits into `sink`, with no message.
    ///
    /// # Safety
    /// The source is readable, the sink is writable, and they do not overlap.
    #[inline]
    pub unsafe fn copy_to(&self, sink: &Sink) {
        let (from, to) = (&self.0, &sink.0);
        let len = from.len.min(to.len);
        // SAFETY: the caller vouches for both, and `len` lies within both.
        unsafe {
            match (from.run(0, len), to.start()) {
                (Some(bytes), _) => to.write(0, bytes),
                (None, Some(start)) => from.read(0, RawBytesMut::new(start, len)),
                (None, None) => from.copy_in_pieces(to, len),
            }
        }
    }
}

impl Sink {
    /// No room.
    pub const EMPTY: Self = Self(Data::EMPTY);

    /// `len` bytes at `start`.
    #[inline]
    pub const fn bytes(start: *mut u8, len: usize) -> Self {
        Self(Source::bytes(start, len).0)
    }

    /// Room for `len` packed bytes where `layout`, which must outlive the receive, puts them.
    #[inline]
    pub fn scattered(base: *mut u8, len: usize, layout: &(dyn Layout + 'static)) -> Self {
        Self(Source::scattered(base, len, layout).0)
    }

    /// Reduces on arrival: the `len` bytes at `out` become the arriving data combined with that at
    /// `other`, which may be `out` itself.
    #[inline]
    pub const fn combining(
        out: *mut u8,
        len: usize,
        combine: Combine,
        other: *const u8,
        arriving: Side,
    ) -> Self {
        Self(Data { base: out, len, access: Access::Combining { combine, other, arriving } })
    }

    /// No room until a message that is not empty matches. Then `make(state, its length)` gives the
    /// sink. It runs inside the engine, so it may allocate but must not call MPI.
    pub const fn deferred(
        state: *mut u8,
        make: unsafe extern "C" fn(*mut u8, usize) -> Self,
    ) -> Self {
        Self(Data { base: state, len: 0, access: Access::Deferred(make) })
    }

    /// The room in bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there is no room.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.0.len == 0
    }
}

impl Data {
    pub(crate) const EMPTY: Self =
        Self { base: ptr::dangling_mut(), len: 0, access: Access::Contiguous };

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Finds room for a message of `len` bytes, if that was left until now.
    ///
    /// # Safety
    /// The receive is still posted, so what it was given is valid.
    #[inline]
    pub(crate) unsafe fn make_room(&mut self, len: usize) {
        if len > self.len
            && let Access::Deferred(make) = self.access
        {
            // SAFETY: the caller's promise.
            *self = unsafe { make(self.base, len) }.0;
        }
    }

    /// The first byte, if the bytes are plain and in one run.
    #[inline]
    pub(crate) fn start(&self) -> Option<*mut u8> {
        matches!(self.access, Access::Contiguous).then_some(self.base)
    }

    /// Borrows `len` bytes from `offset` on, if they need no packing.
    ///
    /// # Safety
    /// The range lies within the data, which is readable during the borrow.
    #[inline]
    pub(crate) unsafe fn run(&self, offset: usize, len: usize) -> Option<RawBytes<'_>> {
        // SAFETY: the caller's promise.
        self.start().map(|start| unsafe { RawBytes::new(start.wrapping_add(offset), len) })
    }

    /// Fills `out` with the bytes from `offset` on.
    ///
    /// # Safety
    /// The range lies within the data, which is readable.
    pub(crate) unsafe fn read(&self, offset: usize, mut out: RawBytesMut<'_>) {
        // SAFETY: the caller's promise, which covers the layout's life.
        unsafe {
            match self.access {
                _ if out.is_empty() => {}
                Access::Scattered(layout, copy) => {
                    copy(layout, false, self.base, offset, out.as_mut_ptr(), out.len())
                }
                _ => out.put(RawBytes::new(self.base.add(offset), out.len())),
            }
        }
    }

    /// Stores those of `bytes`, the message from `offset` on, that there is room for.
    ///
    /// # Safety
    /// The data is writable, and does not overlap `bytes`.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, offset: usize, bytes: RawBytes<'_>) {
        let len = bytes.len().min(self.len.saturating_sub(offset));
        if len == 0 {
            return;
        }
        // SAFETY: the caller's promise, and `offset + len` was just bounded by the room.
        unsafe {
            let bytes = RawBytes::new(bytes.as_ptr(), len);
            // Apart, since a jump through a table costs a short message more than its copy.
            if let Some(start) = self.start() {
                return RawBytesMut::new(start.add(offset), len).put(bytes);
            }
            match self.access {
                Access::Scattered(layout, copy) => {
                    copy(layout, true, self.base, offset, bytes.as_ptr().cast_mut(), len)
                }
                Access::Combining { combine, other, arriving } => {
                    let (new, old) = (bytes.as_ptr(), other.add(offset));
                    let (left, right) =
                        if arriving == Side::Left { (new, old) } else { (old, new) };
                    combine(left, right, self.base.add(offset), len);
                }
                Access::Contiguous | Access::Deferred(_) => {}
            }
        }
    }

    /// As [`write`](Self::write), for a piece of a message of `whole` bytes.
    ///
    /// # Safety
    /// As for `write`.
    #[inline]
    pub(crate) unsafe fn write_piece(&self, offset: usize, bytes: RawBytes<'_>, whole: usize) {
        // SAFETY: the caller's promise, and the piece lies within the room.
        unsafe {
            match self.start() {
                Some(start) if whole >= uncached_from() && offset + bytes.len() <= self.len => {
                    RawBytesMut::new(start.add(offset), bytes.len()).put_past_cache(bytes);
                }
                _ => self.write(offset, bytes),
            }
        }
    }

    /// # Safety
    /// As for [`Source::copy_to`], and `len` lies within both.
    #[inline(never)]
    unsafe fn copy_in_pieces(&self, to: &Self, len: usize) {
        const PIECE: usize = 64 * COMBINE_UNIT;
        let mut bounce = [MaybeUninit::uninit(); PIECE];
        for offset in (0..len).step_by(PIECE) {
            let piece = &mut bounce[..PIECE.min(len - offset)];
            // SAFETY: the caller's promise.
            unsafe {
                self.read(offset, (&mut *piece).into());
                to.write(offset, (&*piece).into());
            }
        }
    }
}
