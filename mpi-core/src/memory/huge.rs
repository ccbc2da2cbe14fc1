//! Long buffers on huge pages, between which the kernel copies twice as fast: it spends as long
//! pinning small pages as copying them.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;

use memmap2::{Advice, MmapMut, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;
/// What a shared page is dealt out in. A shorter message is never copied by the kernel.
pub(super) const UNIT: usize = 64 << 10;
const UNITS: usize = HUGE_PAGE / UNIT;

/// One huge page that buffers share, or the pages of one longer buffer.
struct Extent {
    map: MmapRaw,
    /// A bit for each unit that is in use. A longer buffer has all.
    taken: u32,
}

impl Extent {
    fn new(len: usize) -> Option<Self> {
        // The excess, which is never touched, leaves room to align.
        let len = len.checked_next_multiple_of(HUGE_PAGE)?.checked_add(HUGE_PAGE - 1)?;
        let map = MmapRaw::from(MmapMut::map_anon(len).ok()?);
        // Without transparent huge pages, it is plain memory.
        let _ = map.advise(Advice::HugePage);
        Some(Self { map, taken: 0 })
    }

    fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().map_addr(|address| address.next_multiple_of(HUGE_PAGE))
    }

    fn pages(&self) -> usize {
        self.map.len() / HUGE_PAGE
    }

    fn take(&mut self, len: usize) -> Option<NonNull<u8>> {
        let run = run(len);
        let unit = (0..=run.leading_zeros()).find(|unit| self.taken & run << unit == 0)?;
        self.taken |= run << unit;
        NonNull::new(self.start().wrapping_add(unit as usize * UNIT))
    }

    /// The units in its longest free run.
    fn room(&self) -> usize {
        let runs = std::iter::successors(Some(!self.taken), |free| Some(free & free << 1));
        runs.take_while(|&free| free != 0).count()
    }
}

/// The bits of a buffer that starts an extent.
fn run(len: usize) -> u32 {
    u32::MAX >> (UNITS - len.div_ceil(UNIT).clamp(1, UNITS))
}

#[derive(Default)]
pub(super) struct HugePages {
    /// By their starts.
    extents: BTreeMap<usize, Extent>,
    /// The [room](Extent::room) and the start of each that has some.
    open: BTreeSet<(usize, usize)>,
    /// The pages of longer buffers that have been freed, oldest first. The kernel takes far longer
    /// to clear new ones than a program takes to use them once.
    long_spares: Vec<Extent>,
}

impl HugePages {
    /// The empty pages that are kept.
    const SPARES: usize = 4;
    /// The pages of longer buffers that are kept: 64 MiB, as much as glibc's `malloc` may.
    const LONG_SPARE_PAGES: usize = 32;

    /// `len` bytes that are aligned to a [`UNIT`], unless there is no memory.
    pub(super) fn take(&mut self, len: usize) -> Option<NonNull<u8>> {
        let tightest = self.open.range((len.div_ceil(UNIT), 0)..).next();
        let mut extent = match tightest {
            Some(&(_, start)) => self.remove(start)?,
            None => self.take_long_spare(len).or_else(|| Extent::new(len))?,
        };
        let buffer = extent.take(len);
        self.insert(extent);
        buffer
    }

    /// Takes back what [`take`](Self::take) gave for this `len`.
    pub(super) fn give(&mut self, buffer: *mut u8, len: usize) {
        let within = buffer.addr() % HUGE_PAGE;
        let Some(mut extent) = self.remove(buffer.addr() - within) else { return };
        extent.taken &= !(run(len) << (within / UNIT));
        let spares = self.open.range((UNITS, 0)..).count();
        if extent.taken != 0 || (len <= HUGE_PAGE && spares < Self::SPARES) {
            self.insert(extent);
        } else if (2..=Self::LONG_SPARE_PAGES).contains(&extent.pages()) {
            self.long_spares.push(extent);
            while self.long_spares.iter().map(Extent::pages).sum::<usize>() > Self::LONG_SPARE_PAGES
            {
                self.long_spares.remove(0);
            }
        }
    }

    /// The smallest that is long enough, and wastes no more than a third of itself.
    fn take_long_spare(&mut self, len: usize) -> Option<Extent> {
        let wanted = len.div_ceil(HUGE_PAGE);
        let sizes = self.long_spares.iter().map(Extent::pages).zip(0..);
        let (_, index) =
            sizes.filter(|(it, _)| (wanted..=wanted + wanted / 2).contains(it)).min()?;
        Some(self.long_spares.remove(index))
    }

    fn insert(&mut self, extent: Extent) {
        if extent.room() > 0 {
            self.open.insert((extent.room(), extent.start().addr()));
        }
        self.extents.insert(extent.start().addr(), extent);
    }

    fn remove(&mut self, start: usize) -> Option<Extent> {
        self.extents.remove(&start).inspect(|extent| _ = self.open.remove(&(extent.room(), start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_never_overlap_and_their_memory_is_given_back() {
        let (mut pages, mut live) = (HugePages::default(), Vec::<(NonNull<u8>, usize)>::new());
        let mut seed = 1_u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        for _ in 0..5000 {
            if below(100) < live.len() {
                let (buffer, len) = live.swap_remove(below(live.len()));
                pages.give(buffer.as_ptr(), len);
                continue;
            }
            let len = (UNIT << below(8)) - 1 + below(3);
            let buffer = pages.take(len).unwrap();
            let (start, end) = (buffer.addr().get(), buffer.addr().get() + len);
            let map = &pages.extents[&(start - start % HUGE_PAGE)].map;
            assert!(start.is_multiple_of(UNIT) && end <= map.as_ptr().addr() + map.len());
            let is_apart = |&(other, len): &(NonNull<u8>, usize)| {
                end <= other.addr().get() || other.addr().get() + len <= start
            };
            assert!(live.iter().all(is_apart));
            live.push((buffer, len));
        }
        live.into_iter().for_each(|(buffer, len)| pages.give(buffer.as_ptr(), len));
        assert!(pages.extents.len() <= HugePages::SPARES);
        let kept: usize = pages.long_spares.iter().map(Extent::pages).sum();
        assert!(kept <= HugePages::LONG_SPARE_PAGES);
    }

    #[test]
    fn a_long_buffer_is_used_again_with_its_pages_in_place() {
        let (mut pages, len) = (HugePages::default(), 3 << 20);
        let first = pages.take(len).unwrap();
        // SAFETY: the buffer has this byte.
        unsafe { first.write(7) };
        pages.give(first.as_ptr(), len);
        // SAFETY: as above, and the kernel initialises pages.
        assert_eq!(unsafe { pages.take(len + 1).unwrap().read() }, 7);
    }

    #[test]
    fn short_buffers_share_a_page_whatever_comes_and_goes_between_them() {
        let mut pages = HugePages::default();
        for _ in 0..UNITS / 2 {
            pages.take(UNIT + 1).unwrap();
            let passing = [HUGE_PAGE; 6].map(|len| pages.take(len).unwrap());
            passing.iter().for_each(|buffer| pages.give(buffer.as_ptr(), HUGE_PAGE));
        }
        assert_eq!(pages.extents.values().filter(|extent| extent.taken != 0).count(), 1);
    }

    #[test]
    fn an_impossible_length_is_refused() {
        assert!([usize::MAX, 1 << 62].iter().all(|&len| HugePages::default().take(len).is_none()));
    }
}
