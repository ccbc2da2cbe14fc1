//! Which bytes of a window the ranks have given.

use std::ops::Range;

use memchr::memchr;
use oxmpi_datatype::Run;

/// The ascending ranges that the runs cover together. Each run ascends, but they may overlap.
pub(super) fn covered(runs: &[Run]) -> Vec<Range<isize>> {
    let (Some(start), Some(end)) =
        (runs.iter().map(|run| run.offset).min(), runs.iter().map(Run::end).max())
    else {
        return Vec::new();
    };
    // One mark stands for the largest power of two that divides every piece and gap.
    let bits = |run: &Run| (run.offset - start) as usize | run.len | run.stride as usize;
    let shift = runs.iter().fold(0, |all, run| all | bits(run)).trailing_zeros();
    let mut marks = vec![0_u8; (end - start) as usize >> shift];
    for run in runs {
        let (len, stride) = (run.len >> shift, run.stride as usize >> shift);
        let marks = &mut marks[(run.offset - start) as usize >> shift..];
        if len == 1 {
            (0..run.count).for_each(|index| marks[index * stride] = 1);
        } else {
            (0..run.count).for_each(|index| marks[index * stride..][..len].fill(1));
        }
    }
    let (mut ranges, mut at) = (Vec::new(), 0);
    while let Some(gap) = memchr(1, &marks[at..]) {
        let first = at + gap;
        at = memchr(0, &marks[first..]).map_or(marks.len(), |len| first + len);
        ranges.push(start + (first << shift) as isize..start + (at << shift) as isize);
    }
    ranges
}
