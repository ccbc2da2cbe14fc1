//! The ways to run a call: blocking, nonblocking, persistent, or as a step of something larger.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::call::{Call, Reduction};
use super::kept::Kept;
use super::prepare::{self, Driver};
use super::signature::Kind;
use crate::Result;
use crate::{Buffer, Comm, Request};

/// Set in the tag of a persistent collective. Those start in any order and keep their tags, so they
/// must not meet a later call whose number has come round to theirs.
const PERSISTENT: i32 = 1 << 30;

/// The number of the call whose messages have this tag.
pub(crate) fn call_number(tag: i32) -> i32 {
    tag & !PERSISTENT
}

fn next_tag(comm: &Comm) -> i32 {
    comm.next_collective() & !PERSISTENT
}

/// Polls the algorithm on the stack.
struct Blocking;

impl<'a> Driver<'a> for Blocking {
    type Output = ();
    const DONE: Option<()> = Some(());

    #[inline]
    fn tag(&self, comm: &Comm) -> i32 {
        next_tag(comm)
    }

    #[inline(always)]
    fn drive(
        self,
        comm: &Comm,
        kind: Kind,
        work: impl Future<Output = Result<()>> + 'a,
    ) -> Result<()> {
        comm.runtime().block_on(kind.blocking(), comm.context() | 1, work)
    }
}

// These are not generic, so the algorithms are compiled once and not in each crate that calls them.
// The calls whose latency matters most have their own, which spares them the dispatch.

/// # Safety
/// As for [`Comm::collective`].
unsafe fn block_in(comm: &Comm, call: Call<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, call, Blocking) }
}

fn block_in_barrier(comm: &Comm) -> Result<()> {
    // SAFETY: it has no buffers.
    unsafe { prepare::dispatch(comm, Call::Barrier, Blocking) }
}

/// # Safety
/// As for [`Comm::collective`].
unsafe fn block_in_allgather(
    comm: &Comm,
    send: Option<Buffer<'_>>,
    recv: Buffer<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, Call::Allgather { send, recv }, Blocking) }
}

/// # Safety
/// As for [`Comm::collective`].
unsafe fn block_in_allreduce(comm: &Comm, data: Reduction<'_>, count: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, Call::Allreduce { data, count }, Blocking) }
}

/// Hands the algorithm back, not yet started. Without a tag, the call takes the next.
struct Deferred(Option<i32>);

type Work<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

impl<'a> Driver<'a> for Deferred {
    type Output = (Kind, Work<'a>);
    const DONE: Option<Self::Output> = None;

    fn tag(&self, comm: &Comm) -> i32 {
        self.0.unwrap_or_else(|| next_tag(comm))
    }

    fn drive(
        self,
        _: &Comm,
        kind: Kind,
        work: impl Future<Output = Result<()>> + 'a,
    ) -> Result<Self::Output> {
        Ok((kind, Box::pin(work)))
    }
}

/// # Safety
/// As for [`Comm::collective`], while the result lives.
unsafe fn defer<'a>(comm: &'a Comm, tag: Option<i32>, call: Call<'a>) -> Result<(Kind, Work<'a>)> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, call, Deferred(tag)) }
}

/// Work, and what it borrows. The fields drop in this order.
struct Task {
    work: Work<'static>,
    _kept: Arc<Kept>,
}

impl Future for Task {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.work.as_mut().poll(context)
    }
}

/// Starts a call in the progress engine. A persistent one has its `tag` already.
///
/// # Safety
/// As for [`Comm::collective`], until the request ends.
unsafe fn spawn(kept: Arc<Kept>, tag: Option<i32>) -> Result<Request> {
    // SAFETY: the task below drops `kept` only after the work that borrows it.
    let borrowed: &'static Kept = unsafe { &*Arc::as_ptr(&kept) };
    let comm = borrowed.comm();
    // SAFETY: the caller's promise.
    let (kind, work) = unsafe { defer(comm, tag, borrowed.call()) }?;
    let task = Task { work, _kept: kept.clone() };
    let name = if tag.is_some() { kind.persistent() } else { kind.nonblocking() };
    // SAFETY: the work holds only pointers that the caller vouches for, on any thread.
    Ok(unsafe { comm.runtime().spawn(name, comm.context() | 1, task) })
}

impl Comm {
    /// Runs a collective to its end.
    ///
    /// A call with a bad argument fails before anything is sent, and does not count as this rank's
    /// turn. A call on which ranks disagree fails with [`ErrorKind::Mismatch`](crate::ErrorKind) on
    /// a rank that meets the other's message.
    ///
    /// # Safety
    /// Each buffer that MPI deems significant on this rank is valid for its count and datatype, and
    /// nothing else writes it, or reads it if it receives.
    #[inline(always)]
    pub unsafe fn collective(&self, call: Call<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match call {
                Call::Barrier => block_in_barrier(self),
                Call::Allgather { send, recv } => block_in_allgather(self, send, recv),
                Call::Allreduce { data, count } => block_in_allreduce(self, data, count),
                _ => block_in(self, call),
            }
        }
    }

    /// Starts a collective. It copies the call's datatypes, operation, counts and displacements.
    ///
    /// # Safety
    /// As for [`collective`](Self::collective), until the request ends.
    pub unsafe fn start_collective(self: &Arc<Self>, call: Call<'_>) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { spawn(Kept::new(self, call), None) }
    }

    /// Takes the turn of a persistent collective whose buffers may change between its runs.
    pub fn reserve_persistent_tag(&self) -> i32 {
        next_tag(self) | PERSISTENT
    }

    /// As [`start_collective`](Self::start_collective). With a [reserved](Self::reserve_persistent_tag)
    /// tag, it is a run of that persistent collective, and takes no turn.
    ///
    /// # Safety
    /// As for `start_collective`, and no other run with this tag is active.
    pub unsafe fn start_collective_as(
        self: &Arc<Self>,
        tag: Option<i32>,
        call: Call<'_>,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { spawn(Kept::new(self, call), tag) }
    }

    /// Makes an inactive request that runs a collective each time that it is started.
    ///
    /// # Safety
    /// As for [`collective`](Self::collective), whenever the request is active.
    pub unsafe fn persistent_collective(self: &Arc<Self>, call: Call<'_>) -> Result<Request> {
        // SAFETY: the work is dropped unpolled, and checking arguments touches no buffer.
        drop(unsafe { defer(self, Some(PERSISTENT), call) }?);
        let (kept, tag) = (Kept::new(self, call), self.reserve_persistent_tag());
        // SAFETY: the caller's promise, and any thread may use what is kept.
        Ok(unsafe { self.runtime().persistent(move || spawn(kept.clone(), Some(tag))) })
    }
}

/// A collective as a future, whose messages have the tag `sequence`.
///
/// # Safety
/// As for [`Comm::collective`], while the future lives.
pub async unsafe fn run(comm: &Comm, sequence: i32, call: Call<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { defer(comm, Some(sequence), call) }?.1.await
}

/// The allgather of a split, which matches no allgather of the program's.
///
/// # Safety
/// As for [`run`].
pub(crate) async unsafe fn run_split(
    comm: &Comm,
    sequence: i32,
    send: Buffer<'_>,
    recv: Buffer<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::split(comm, send, recv, Deferred(Some(sequence))) }?.1.await
}

/// `MPI_Reduce_local`: replaces each element of `recv` by `send ∘ recv`.
///
/// # Safety
/// Both buffers are valid for `count` elements, and nothing else uses them.
pub unsafe fn reduce_local(data: Reduction<'_>, count: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::reduce_local(data, count) }
}
