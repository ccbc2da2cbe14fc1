//! Long buffers on huge pages, between which the kernel copies twice as fast: it spends as long
//! pinning small pages as copying them.

use std::collections::BTreeMap;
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

    fn take(&mut self, len: usize) -> Option<NonNull<u8>> {
        let run = run(len);
        let unit = (0..=run.leading_zeros()).find(|unit| self.taken & run << unit == 0)?;
        self.taken |= run << unit;
        NonNull::new(self.start().wrapping_add(unit as usize * UNIT))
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
    /// The starts of the shared pages that were last dealt from or given back to. Only they are
    /// searched, and stay when they are empty, so no call's time grows with the number of buffers.
    open: Vec<usize>,
}

impl HugePages {
    const MOST_OPEN: usize = 4;

    /// `len` bytes that are aligned to a [`UNIT`], unless there is no memory.
    pub(super) fn take(&mut self, len: usize) -> Option<NonNull<u8>> {
        let is_shared = len <= HUGE_PAGE;
        let mut open = self.open.iter().filter(|_| is_shared);
        if let Some(buffer) = open.find_map(|start| self.extents.get_mut(start)?.take(len)) {
            return Some(buffer);
        }
        let mut extent = Extent::new(len)?;
        let buffer = extent.take(len)?;
        self.extents.insert(buffer.addr().get(), extent);
        if is_shared {
            self.keep_open(buffer.addr().get());
        }
        Some(buffer)
    }

    /// Takes back what [`take`](Self::take) gave for this `len`.
    pub(super) fn give(&mut self, buffer: *mut u8, len: usize) {
        let within = buffer.addr() % HUGE_PAGE;
        let start = buffer.addr() - within;
        if len > HUGE_PAGE {
            self.extents.remove(&start);
        } else if let Some(extent) = self.extents.get_mut(&start) {
            extent.taken &= !(run(len) << (within / UNIT));
            self.keep_open(start);
        }
    }

    fn keep_open(&mut self, start: usize) {
        self.open.retain(|&other| other != start);
        self.open.push(start);
        if self.open.len() > Self::MOST_OPEN {
            let oldest = self.open.remove(0);
            if self.extents[&oldest].taken == 0 {
                self.extents.remove(&oldest);
            }
        }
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
        assert!(pages.extents.len() <= HugePages::MOST_OPEN);
    }

    #[test]
    fn short_buffers_share_a_page() {
        let mut pages = HugePages::default();
        (0..UNITS / 2).for_each(|_| _ = pages.take(UNIT + 1).unwrap());
        assert_eq!(pages.extents.len(), 1);
    }

    #[test]
    fn an_impossible_length_is_refused() {
        assert!([usize::MAX, 1 << 62].iter().all(|&len| HugePages::default().take(len).is_none()));
    }
}
