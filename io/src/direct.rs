//! One rank's own reads and writes, which resume until they are whole.

use std::io::{self, ErrorKind};

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_datatype::{Run, RunLayout};

use crate::batch::{Batch, Limits, batches, size_before};
use crate::memory::{lend, take_front};
use crate::scratch::Scratch;
use crate::storage::Storage;

/// With fewer pieces than this, mapping a range costs more than a write for each.
const WORTH_MAPPING: usize = 16;

/// A read maps its range if the gaps that it then need not copy are this long on average, and in all.
const WORTH_SKIPPING: usize = 256;
const GAPS_WORTH_MAPPING: usize = 128 << 10;

/// Repeats a call that a signal has interrupted.
pub(crate) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(crate) fn write_block(
    storage: &dyn Storage,
    offset: isize,
    mut data: RawBytes<'_>,
) -> io::Result<()> {
    let end = offset as u64 + data.len() as u64;
    while !data.is_empty() {
        match retry(|| storage.write_at(end - data.len() as u64, data))? {
            0 => return Err(io::Error::new(ErrorKind::WriteZero, "the device takes no more data")),
            written => take_front(&mut data, written),
        };
    }
    Ok(())
}

/// Fills `room` unless the file ends first, and says how much it filled.
pub(crate) fn read_block(
    storage: &dyn Storage,
    offset: isize,
    mut room: RawBytesMut<'_>,
) -> io::Result<usize> {
    let (mut done, len) = (0, room.len());
    while done < len {
        match retry(|| storage.read_at(offset as u64 + done as u64, lend(&mut room, done..len)))? {
            0 => break,
            read => done += read,
        }
    }
    Ok(done)
}

pub(crate) fn write(
    storage: &dyn Storage,
    runs: impl Iterator<Item = Run>,
    mut data: RawBytes<'_>,
    limits: Limits,
) -> io::Result<()> {
    for batch in batches(runs, limits) {
        let runs = match &batch {
            Batch::Apart(run) => std::slice::from_ref(run),
            Batch::Together(runs) => runs,
        };
        let mut data = take_front(&mut data, runs.iter().map(Run::size).sum());
        let pieces: usize = runs.iter().map(|run| run.count).sum();
        let is_dense = matches!(batch, Batch::Together(_)) && pieces >= WORTH_MAPPING;
        if is_dense && storage.scatter(runs, data) {
            continue;
        }
        for run in runs {
            for offset in run.offsets() {
                write_block(storage, offset, take_front(&mut data, run.len))?;
            }
        }
    }
    Ok(())
}

/// Stops at the first byte beyond the end of the file, and says how many came before. Pieces that lie
/// close together are read with their gaps, into `sieve`.
pub(crate) fn read(
    storage: &dyn Storage,
    runs: impl Iterator<Item = Run>,
    mut room: RawBytesMut<'_>,
    (sieve, limits): (&mut Scratch<'_>, Limits),
) -> io::Result<usize> {
    let mut done = 0;
    for batch in batches(runs, limits) {
        let run = match batch {
            Batch::Apart(run) => run,
            Batch::Together(runs) if runs.len() == 1 && runs[0].count == 1 => runs[0],
            Batch::Together(runs) => {
                let (start, end) = (runs[0].offset, runs[runs.len() - 1].end());
                let (len, pieces) =
                    (size_before(&runs, end), runs.iter().map(|run| run.count).sum::<usize>());
                let gaps = (end - start) as usize - len;
                if gaps >= (pieces * WORTH_SKIPPING).max(GAPS_WORTH_MAPPING)
                    && storage.gather(&runs, lend(&mut room, done..done + len))
                {
                    done += len;
                    continue;
                }
                let hull = sieve.get((end - start) as usize);
                let read = read_block(storage, start, hull.into())?;
                let len = size_before(&runs, start + read as isize);
                let (base, out) =
                    (hull.as_ptr().wrapping_offset(-start), lend(&mut room, done..done + len));
                // SAFETY: ascending runs lie within their hull.
                unsafe { RunLayout::new(&runs).get().pack(base.cast(), 0, out) };
                done += len;
                if read < hull.len() {
                    break;
                }
                continue;
            }
        };
        for offset in run.offsets() {
            let read = read_block(storage, offset, lend(&mut room, done..done + run.len))?;
            done += read;
            if read < run.len {
                return Ok(done);
            }
        }
    }
    Ok(done)
}
