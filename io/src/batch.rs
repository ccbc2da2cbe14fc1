//! Grouping short pieces of a file that lie close together, so that one access serves many.

use oxmpi_datatype::Run;
use smallvec::SmallVec;

/// The most runs in a batch.
const RUNS: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The longest gap, and the longest piece, in a batch. With 0 there are none.
    pub gap: usize,
    /// The most bytes of the file that a batch spans.
    pub span: usize,
}

pub(crate) enum Batch {
    /// Each block takes an access of its own.
    Apart(Run),
    /// Ascending runs within the limits.
    Together(SmallVec<[Run; 2]>),
}

pub(crate) fn batches(
    mut runs: impl Iterator<Item = Run>,
    Limits { gap, span }: Limits,
) -> impl Iterator<Item = Batch> {
    let is_close = move |distance: isize| (0..=gap as isize).contains(&distance);
    let is_fine = move |run: &Run| {
        run.len <= gap.min(span) && (run.count == 1 || is_close(run.stride - run.len as isize))
    };
    let mut next = None;
    std::iter::from_fn(move || {
        let mut run = next.take().or_else(|| runs.next())?;
        if !is_fine(&run) {
            return Some(Batch::Apart(run));
        }
        let (limit, mut batch) = (run.offset + span as isize, SmallVec::new());
        loop {
            if run.end() > limit {
                let count = ((limit - run.offset - run.len as isize) / run.stride) as usize + 1;
                batch.push(Run { count, ..run });
                let offset = run.offset + count as isize * run.stride;
                next = Some(Run { offset, count: run.count - count, ..run });
                break;
            }
            batch.push(run);
            next = runs.next();
            let end = run.end();
            let joins = |it: &mut Run| {
                is_fine(it) && is_close(it.offset - end) && it.offset + it.len as isize <= limit
            };
            match next.take_if(|it| batch.len() < RUNS && joins(it)) {
                Some(joining) => run = joining,
                None => break,
            }
        }
        Some(Batch::Together(batch))
    })
}

/// How many bytes of the ascending `runs` lie before `end`.
pub(crate) fn size_before(runs: &[Run], end: isize) -> usize {
    let size = |run: &Run| match end - run.offset {
        _ if end >= run.end() => run.size(),
        ..=0 => 0,
        reach if run.count == 1 => reach as usize,
        reach => {
            (reach / run.stride) as usize * run.len + ((reach % run.stride) as usize).min(run.len)
        }
    };
    runs.iter().map(size).sum()
}
