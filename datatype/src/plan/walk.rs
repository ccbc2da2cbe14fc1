//! Runs a plan over a range of its packed bytes, in either direction.
//!
//! The parts can be copied in any order, since each one's place is known. So the walk recurses
//! only into parts of at most half the size, and loops into a larger one: however deep a type is
//! nested, the stack holds at most 64 levels.

use oxmpi_btl::{Layout, RawBytes, RawBytesMut};

use super::blocks;
use super::tree::{List, Part, Plan, SHORT_LIST, sized};

/// An array of structs is copied a field at a time, in tiles of about this many packed bytes.
const TILE: usize = 2048;

impl Layout for Plan {
    unsafe fn pack(&self, base: *const u8, offset: usize, mut out: RawBytesMut<'_>) {
        let (base, packed) = (base.cast_mut(), out.as_mut_ptr());
        // SAFETY: packing only reads at `base`, where the caller vouches for the data.
        unsafe { walk(self, Segment::<true> { base, skip: offset, packed, len: out.len() }) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, packed: RawBytes<'_>) {
        let (packed, len) = (packed.as_ptr().cast_mut(), packed.len());
        // SAFETY: unpacking only reads `packed`, and the caller vouches for the data.
        unsafe { walk(self, Segment::<false> { base, skip: offset, packed, len }) }
    }
}

/// The `len` bytes at `packed`, which correspond to the data at `base` from its packed byte `skip` on.
///
/// Every unsafe function here asks that those bytes, and that data, be valid for the direction.
#[derive(Clone, Copy)]
struct Segment<const PACK: bool> {
    base: *mut u8,
    skip: usize,
    packed: *mut u8,
    len: usize,
}

impl<const PACK: bool> Segment<PACK> {
    #[inline(always)]
    fn moved(self, by: isize) -> Self {
        Self { base: self.base.wrapping_offset(by), ..self }
    }

    /// Drops the whole parts of `size` bytes that are skipped, and says how many there are.
    #[inline(always)]
    fn seek(&mut self, size: usize) -> usize {
        if self.skip < size {
            return 0;
        }
        let index = self.skip / size;
        self.skip %= size;
        index
    }

    /// Drops the parts of a list that are skipped, and gives the rest with their sizes.
    #[inline(always)]
    fn seek_in<'a, T>(
        &mut self,
        parts: &'a [Part<T>],
    ) -> impl Iterator<Item = (&'a T, usize)> + use<'a, T, PACK> {
        let skip = self.skip;
        let first = if skip == 0 { 0 } else { parts.partition_point(|part| part.end <= skip) };
        let start = first.checked_sub(1).map_or(0, |before| parts[before].end);
        self.skip -= start;
        sized(&parts[first..], start)
    }

    /// Splits off what falls in the next part, which has `size` bytes.
    #[inline(always)]
    fn take(&mut self, size: usize) -> Self {
        let part = Self { len: self.len.min(size - self.skip), ..*self };
        self.skip = 0;
        self.packed = self.packed.wrapping_add(part.len);
        self.len -= part.len;
        part
    }

    /// Copies data that is one run.
    #[inline(always)]
    unsafe fn copy_run(self) {
        let data = self.base.wrapping_add(self.skip);
        // SAFETY: the segment is valid.
        unsafe { blocks::one::<PACK>(data, self.packed, self.len) }
    }

    /// Copies runs of `len` bytes, where `offset` places each, and `whole` copies any number of
    /// entire ones, given the first one's index, the packed address and the count.
    #[inline(always)]
    unsafe fn copy_equal_runs(
        mut self,
        len: usize,
        offset: impl Fn(usize) -> isize,
        whole: impl FnOnce(usize, *mut u8, usize),
    ) {
        let mut index = self.seek(len);
        if self.skip > 0 {
            // SAFETY: a part of this segment.
            unsafe { self.take(len).moved(offset(index)).copy_run() };
            index += 1;
        }
        let count = self.len / len;
        whole(index, self.take(count * len).packed, count);
        if self.len > 0 {
            // SAFETY: the rest of this segment.
            unsafe { self.moved(offset(index + count)).copy_run() };
        }
    }
}

/// A part that is left for the caller to walk.
type Deferred<'a, const PACK: bool> = Option<(&'a Plan, Segment<PACK>)>;

unsafe fn walk<const PACK: bool>(plan: &Plan, segment: Segment<PACK>) {
    let mut next = Some((plan, segment)).filter(|_| segment.len > 0);
    while let Some((plan, segment)) = next {
        let segment = segment.moved(plan.offset);
        // SAFETY: each segment is a part of the caller's.
        unsafe {
            match plan.list.as_deref() {
                Some(list) => next = walk_units(plan, list, segment),
                None => return copy_strided(plan, segment),
            }
        }
    }
}

#[inline(never)]
unsafe fn copy_strided<const PACK: bool>(plan: &Plan, segment: Segment<PACK>) {
    let Plan { stride, unit, .. } = *plan;
    let offset = |index: usize| stride.wrapping_mul(index as isize);
    // SAFETY: the runs are those that the segment covers.
    unsafe {
        if segment.skip + segment.len <= unit || stride == unit as isize {
            return segment.copy_run();
        }
        segment.copy_equal_runs(unit, offset, |first, packed, count| {
            let data = segment.moved(offset(first)).base;
            blocks::strided::<PACK>(data, stride, packed, unit, unit, count);
        });
    }
}

unsafe fn walk_units<'a, const PACK: bool>(
    plan: &Plan,
    list: &'a List,
    mut segment: Segment<PACK>,
) -> Deferred<'a, PACK> {
    let Plan { stride, unit, .. } = *plan;
    let advance =
        |segment: Segment<PACK>, units| segment.moved(stride.wrapping_mul(units as isize));
    let skipped = segment.seek(unit);
    segment = advance(segment, skipped);
    if segment.skip + segment.len <= unit {
        // SAFETY: the caller's segment.
        return unsafe { walk_list(list, unit, segment) };
    }
    while segment.len > 0 {
        let mut units = 1;
        // SAFETY: each segment is a part of the caller's, and each tile's units are whole.
        unsafe {
            match list {
                List::Runs(runs)
                    if runs.len() <= 4 * SHORT_LIST
                        && segment.skip == 0
                        && unit <= segment.len.min(TILE) / 4 =>
                {
                    units = segment.len.min(TILE) / unit;
                    let mut tile = segment.take(units * unit);
                    for (&offset, len) in sized(runs, 0) {
                        let field = tile.take(len).moved(offset);
                        blocks::strided::<PACK>(field.base, stride, field.packed, unit, len, units);
                    }
                }
                List::Plans(plans)
                    if let [Part { item: row @ Plan { list: None, .. }, .. }] = &plans[..]
                        && segment.skip == 0
                        && unit <= segment.len =>
                {
                    let Segment { base, packed, .. } = segment.take(unit).moved(row.offset);
                    blocks::strided::<PACK>(
                        base, row.stride, packed, row.unit, row.unit, row.count,
                    );
                }
                _ => {
                    if let Some((plan, segment)) = walk_list(list, unit, segment.take(unit)) {
                        walk(plan, segment);
                    }
                }
            }
        }
        segment = advance(segment, units);
    }
    None
}

/// Walks a segment that lies within one list of `size` bytes.
unsafe fn walk_list<const PACK: bool>(
    list: &List,
    size: usize,
    mut segment: Segment<PACK>,
) -> Deferred<'_, PACK> {
    let mut deferred = None;
    // SAFETY: each segment is a part of the caller's.
    unsafe {
        match *list {
            List::Gather { len, ref displacements, scale } => segment.copy_equal_runs(
                len,
                |index| displacements[index].wrapping_mul(scale),
                |first, packed, count| {
                    let displacements = &displacements[first..][..count];
                    blocks::gathered::<PACK>(segment.base, displacements, scale, packed, len);
                },
            ),
            List::Runs(ref runs) => {
                for (&offset, len) in segment.seek_in(runs) {
                    segment.take(len).moved(offset).copy_run();
                    if segment.len == 0 {
                        break;
                    }
                }
            }
            List::Plans(ref plans) => {
                for (plan, len) in segment.seek_in(plans) {
                    let part = segment.take(len);
                    if len > size / 2 {
                        deferred = Some((plan, part));
                    } else {
                        walk(plan, part);
                    }
                    if segment.len == 0 {
                        break;
                    }
                }
            }
        }
    }
    deferred
}
