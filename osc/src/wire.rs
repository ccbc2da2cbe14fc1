//! Batches and their replies, as little-endian words and packed data.
//!
//! | Part | Layout |
//! |---|---|
//! | Batch | Its flags, and then any number of commands |
//! | Command | Its action and number of runs; its length; its extent's start and end; four words for each run; its data |
//! | Short command | For one run, so that it fits a cache line: its action, `IS_SHORT` and length; its start; its data |
//! | Reply | A byte that is 1 if any command was refused. Then, for each that has a result, a byte that says the same of it, and that result. |

use std::ops::Range;

use oxmpi_datatype::{Primitive, Run};

use crate::update::{LONGEST_SWAP, Update};

const WORD: usize = size_of::<u64>();
/// The bytes of a batch with no commands.
pub(crate) const BATCH_HEADER: usize = WORD;
const IS_SHORT: u64 = 1 << 31;

bitflags::bitflags! {
    /// What a server does around a batch's commands, in this order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Flags: u8 {
        const LOCK_SHARED = 1 << 0;
        const LOCK_EXCLUSIVE = 1 << 1;
        /// Waits for an `MPI_Win_post` that names the origin.
        const START = 1 << 2;
        /// This and the rest wait until all the origin's commands so far are complete.
        const UNLOCK = 1 << 3;
        const COMPLETE = 1 << 4;
        /// Holds the origin's later batches until this has come from every rank.
        const FENCE = 1 << 5;
        const REPLY = 1 << 6;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Put,
    Get,
    /// The data is a message of its own.
    SeparatePut,
    SeparateGet,
    Accumulate(Update),
    GetAccumulate(Update),
    CompareAndSwap,
}

/// An operation, or a fragment of one.
pub(crate) struct Command<'a> {
    pub action: Action,
    /// The packed bytes that it accesses.
    pub len: usize,
    /// Bytes of the window that must exist for it to run. Without runs, it accesses just these.
    pub extent: Range<isize>,
    pub runs: &'a [Run],
}

impl Command<'_> {
    /// The bytes that follow it in its batch.
    pub fn data_len(&self) -> usize {
        match self.action {
            Action::Put => self.len,
            Action::Accumulate(it) | Action::GetAccumulate(it) if it.has_data() => self.len,
            Action::CompareAndSwap => 2 * self.len,
            _ => 0,
        }
    }

    /// Whether it has a result in the reply.
    pub fn has_result(&self) -> bool {
        matches!(self.action, Action::Get | Action::GetAccumulate(_) | Action::CompareAndSwap)
    }

    #[inline]
    pub fn encode(&self, batch: &mut Vec<u8>) {
        let with = |kind, it: Update| kind | u64::from(it.op) << 8 | (it.primitive as u64) << 16;
        let action = match self.action {
            Action::Put => 0,
            Action::Get => 1,
            Action::SeparatePut => 2,
            Action::SeparateGet => 3,
            Action::Accumulate(update) => with(4, update),
            Action::GetAccumulate(update) => with(5, update),
            Action::CompareAndSwap => 6,
        };
        let Range { start, end } = self.extent;
        if let ([], Ok(len)) = (self.runs, u32::try_from(self.len)) {
            let words = [action | IS_SHORT | u64::from(len) << 32, start as u64];
            return batch.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        let mut put = |words: [u64; 4]| batch.extend(words.map(u64::to_le_bytes).as_flattened());
        put([action | (self.runs.len() as u64) << 32, self.len as u64, start as u64, end as u64]);
        for run in self.runs {
            put([run.offset as u64, run.len as u64, run.count as u64, run.stride as u64]);
        }
    }
}

/// Takes a command and its data off the front of `batch`. `None` if it is malformed.
#[inline]
pub(crate) fn decode<'a, 'b>(
    batch: &mut &'b [u8],
    runs: &'a mut Vec<Run>,
) -> Option<(Command<'a>, &'b [u8])> {
    let mut take = || {
        let words = batch.split_off(..2 * WORD)?.as_chunks::<WORD>().0;
        Some([0, 1].map(|index| u64::from_le_bytes(words[index])))
    };
    let [first, second] = take()?;
    let (run_count, len, [start, end]) = match first & IS_SHORT {
        0 => (first >> 32, second, take()?),
        _ => (0, first >> 32, [second, second.wrapping_add(first >> 32)]),
    };
    let update =
        || Update::new((first >> 8) as u8, *Primitive::ALL.get(usize::from((first >> 16) as u8))?);
    let (len, extent) = (isize::try_from(len).ok()? as usize, start as isize..end as isize);
    let action = match first as u8 {
        0 => Action::Put,
        1 => Action::Get,
        2 => Action::SeparatePut,
        3 => Action::SeparateGet,
        4 => Action::Accumulate(update()?),
        5 => Action::GetAccumulate(update()?),
        6 if len <= LONGEST_SWAP && run_count == 0 => Action::CompareAndSwap,
        _ => return None,
    };
    runs.clear();
    let mut total = 0_usize;
    for _ in 0..run_count {
        let ([offset, len], [count, stride]) = (take()?, take()?);
        let (len, count) = (len as usize, count as usize);
        let run = Run { offset: offset as isize, len, count, stride: stride as isize };
        total = total.checked_add(len.checked_mul(count)?).filter(|_| hull(&run).is_some())?;
        runs.push(run);
    }
    let accessed = if runs.is_empty() { extent.len() } else { total };
    let command = Command { action, len, extent, runs };
    let data = batch.split_off(..command.data_len())?;
    (accessed == len && len > 0).then_some((command, data))
}

/// The bytes between which a run lies, unless it is empty or impossible.
pub(crate) fn hull(run: &Run) -> Option<Range<isize>> {
    let reach = run.stride.checked_mul(run.count.checked_sub(1)?.try_into().ok()?)?;
    let end = run.offset.checked_add(reach.max(0))?.checked_add_unsigned(run.len)?;
    (run.len > 0).then_some(run.offset.checked_add(reach.min(0))?..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_command_is_refused_or_accesses_as_many_bytes_as_it_says() {
        let mut random = fastrand::Rng::with_seed(1);
        let runs = [Run { offset: 40, len: 4, count: 3, stride: -8 }, Run::block(64, 4)];
        for _ in 0..20_000 {
            let mut batch = Vec::new();
            Command { action: Action::Put, len: 16, extent: 0..0, runs: &runs }.encode(&mut batch);
            batch.extend([7; 16]);
            assert_eq!(decode(&mut &batch[..], &mut Vec::new()).unwrap().0.runs, runs);
            (0..3).for_each(|_| *random.choice(&mut batch).unwrap() = random.u8(..));
            if let Some((command, data)) = decode(&mut &batch[..], &mut Vec::new()) {
                let in_runs = command.runs.iter().map(Run::size).reduce(|a, b| a + b);
                assert_eq!(in_runs.unwrap_or(command.extent.len()), command.len);
                assert_eq!(data.len(), command.data_len());
            }
        }
    }
}
