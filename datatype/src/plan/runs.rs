//! A plan as runs of bytes, for data that is not in memory, and runs of bytes as a plan.

use oxmpi_btl::Layout;

use super::tree::{List, Part, Plan};
use crate::shared::Shared;

/// `count` blocks of `len` bytes, the first at `offset` and the rest `stride` bytes apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct Run {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Run {
    /// One block.
    pub const fn block(offset: isize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: 0 }
    }

    /// Its bytes of data.
    pub const fn size(&self) -> usize {
        self.len * self.count
    }

    /// Where its last block ends.
    pub const fn end(&self) -> isize {
        self.offset + (self.count as isize - 1) * self.stride + self.len as isize
    }

    /// Where each block starts.
    pub fn offsets(self) -> impl Iterator<Item = isize> {
        (0..self.count as isize).map(move |index| self.offset + index * self.stride)
    }
}

/// Packs and unpacks the data of a list of runs, in the list's order.
pub struct RunLayout(Plan);

impl RunLayout {
    /// No run may be empty, and their sizes must add up to a `usize`.
    pub fn new(runs: &[Run]) -> Self {
        let plan = |Run { offset, len, count, stride }| Plan {
            offset,
            count,
            stride,
            unit: len,
            list: None,
        };
        if let &[only] = runs {
            return Self(plan(only));
        }
        let mut end = 0;
        let part = |run: &Run| {
            end += run.size();
            Part { item: plan(*run), end }
        };
        let list = Some(Shared::new(List::Plans(runs.iter().map(part).collect())));
        Self(Plan { offset: 0, count: 1, stride: 0, unit: end, list })
    }

    /// What does the copying.
    pub fn get(&self) -> &(dyn Layout + 'static) {
        &self.0
    }
}

impl Plan {
    /// The run that starts at the packed byte `skip`, cut to at most `most` bytes.
    pub(crate) fn run_at(&self, mut skip: usize, mut most: usize) -> Run {
        let (mut plan, mut base) = (self, 0_isize);
        loop {
            let &Plan { offset, stride, unit, .. } = plan;
            base = base.wrapping_add(offset);
            if plan.list.is_none() && stride == unit as isize {
                return Run::block(base.wrapping_add_unsigned(skip), most);
            }
            base = base.wrapping_add(stride.wrapping_mul((skip / unit) as isize));
            skip %= unit;
            let (offset, len) = match plan.list.as_deref() {
                None if skip == 0 && most / unit > 1 => {
                    return Run { offset: base, len: unit, count: most / unit, stride };
                }
                None => (0, unit),
                Some(&List::Gather { len, ref displacements, scale }) => {
                    let offset = displacements[skip / len].wrapping_mul(scale);
                    skip %= len;
                    (offset, len)
                }
                Some(List::Runs(runs)) => {
                    let (&offset, len) = seek(runs, &mut skip);
                    (offset, len)
                }
                Some(List::Plans(plans)) => {
                    let (part, len) = seek(plans, &mut skip);
                    (plan, most) = (part, most.min(len - skip));
                    continue;
                }
            };
            let start = base.wrapping_add(offset).wrapping_add_unsigned(skip);
            return Run::block(start, most.min(len - skip));
        }
    }
}

/// The part that holds the packed byte `skip`, and its size. `skip` then counts from that part.
fn seek<'a, T>(parts: &'a [Part<T>], skip: &mut usize) -> (&'a T, usize) {
    let index = parts.partition_point(|part| part.end <= *skip);
    let start = index.checked_sub(1).map_or(0, |before| parts[before].end);
    *skip -= start;
    (&parts[index].item, parts[index].end - start)
}
