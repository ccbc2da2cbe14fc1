//! The steps by which a file's ranks come to one decision, or one error.

use oxmpi_core::coll::{self, Call, Reduction, Root};
use oxmpi_core::{Buffer, Comm, Error, ErrorKind, Result};
use oxmpi_datatype::{Datatype, Op, Primitive};
use smallvec::SmallVec;

use crate::error::{decode_kind, encode_kind, refuse};

/// The most bytes of an error's text that other ranks are told.
const MAX_TEXT: usize = 1 << 13;

/// The sequence numbers of one [`agree`]. They are taken when a call starts, so that calls which
/// run at once never meet each other's messages.
#[derive(Clone, Copy)]
pub(crate) struct Agreement {
    outcome: i32,
    text: i32,
}

impl Agreement {
    pub fn reserve(comm: &Comm) -> Self {
        Self { outcome: comm.next_sequence(), text: comm.next_sequence() }
    }
}

/// Replaces each word by its maximum over all ranks.
pub(crate) async fn maximum(comm: &Comm, sequence: i32, words: &mut [u64]) -> Result<()> {
    let (recv, datatype) = (words.as_mut_ptr().cast(), Primitive::Uint64.datatype());
    let data = Reduction { send: None, recv, datatype, op: &Op::MAX };
    // SAFETY: the words stay borrowed.
    unsafe { coll::run(comm, sequence, Call::Allreduce { data, count: words.len() }) }.await
}

/// Every rank's pair of numbers.
pub(crate) async fn gather(comm: &Comm, sequence: i32, ours: [i64; 2]) -> Result<Vec<[i64; 2]>> {
    let mut all = vec![ours; comm.size()];
    let datatype = Primitive::Int64.datatype();
    let recv = Buffer { base: all.as_mut_ptr().cast(), count: ours.len(), datatype };
    // SAFETY: there is a pair for each rank.
    unsafe { coll::run(comm, sequence, Call::Allgather { send: None, recv }) }.await?;
    Ok(all)
}

/// Waits for all ranks, and fails on all if `ours` is an error on any. A rank without an error of
/// its own gets that of the lowest rank with one. Otherwise it takes the [`maximum`] of `words`.
///
/// `what` is the same on all ranks that make the same call.
pub(crate) async fn agree<T>(
    comm: &Comm,
    sequences: Agreement,
    what: &str,
    ours: Result<T>,
    words: &mut [u64],
) -> Result<T> {
    let failed = ours.as_ref().err().map_or(0, |error| {
        let (len, kind) = (text_of(error).len() as u64, encode_kind(error.kind()));
        ((comm.size() - comm.rank()) as u64) << 32 | len << 8 | kind
    });
    let call = oxmpi_base::digest(what.bytes().map(u64::from));
    let mut all: SmallVec<[u64; 32]> = [failed, call, !call].into_iter().collect();
    all.extend_from_slice(words);
    maximum(comm, sequences.outcome, &mut all).await?;
    if all[1] != !all[2] {
        return different_calls(comm, what);
    }
    if all[0] == 0 {
        words.copy_from_slice(&all[3..]);
        return ours;
    }
    let root = comm.size().wrapping_sub((all[0] >> 32) as usize);
    let mut text = ours.as_ref().err().map(text_of).unwrap_or_default();
    text.resize((all[0] as u32 as usize >> 8).min(MAX_TEXT), 0);
    let data = Buffer { base: text.as_mut_ptr(), count: text.len(), datatype: &Datatype::BYTE };
    let call = Call::Bcast { data: Some(data), root: Root::Rank(root) };
    // SAFETY: the text outlives the call.
    unsafe { coll::run(comm, sequences.text, call) }.await?;
    ours.and(Err(Error::new(decode_kind(all[0] & 0xff), String::from_utf8_lossy(&text))))
}

fn text_of(error: &Error) -> Vec<u8> {
    error.to_string().bytes().take(MAX_TEXT).collect()
}

#[cold]
pub(crate) fn different_calls<T>(comm: &Comm, what: &str) -> Result<T> {
    let (rank, file) = (comm.runtime().rank(), comm.describe());
    let cause = format!(
        "rank {rank} is to {what} {file}, but another rank makes another call: all must make a \
         file's collective calls in the same order"
    );
    refuse(ErrorKind::Mismatch, cause)
}

/// The words from whose maximum [`is_same`] tells whether all ranks have this `value`.
pub(crate) fn both_ways(value: u64) -> [u64; 2] {
    [value, !value]
}

pub(crate) fn is_same(words: [u64; 2]) -> bool {
    words[0] == !words[1]
}
