//! The ways to run a call: blocking, nonblocking, persistent, or as a step of something larger.

use std::future::ready;
use std::pin::Pin;
use std::task::{Context, Poll};

use oxmpi_base::Result;
use oxmpi_progress::{Buffer, Completion, Request};
use pin_project_lite::pin_project;

use crate::call::{Call, Reduction};
use crate::communicator::Communicator;
use crate::owned::{Owned, Owner};
use crate::prepare::{self, Driver};
use crate::signature::{ElementType, Kind};

/// Set in the tag of a persistent collective. Those start in any order (MPI 4.1, 6.13) and keep
/// their tags, so they must not meet a later call whose number has come round to theirs.
const PERSISTENT: i32 = 1 << 30;

/// The number of the call whose messages have this tag.
pub fn call_number(tag: i32) -> i32 {
    tag & !PERSISTENT
}

fn next_tag(comm: &Communicator) -> i32 {
    comm.next_sequence() & !PERSISTENT
}

/// Polls the algorithm on the stack.
struct Blocking;

impl<'a> Driver<'a> for Blocking {
    type Output = ();
    const DONE: Option<()> = Some(());

    #[inline]
    fn tag(&self, comm: &Communicator) -> i32 {
        next_tag(comm)
    }

    #[inline(always)]
    fn drive<F: Future<Output = Result<()>> + 'a>(
        self,
        comm: &Communicator,
        kind: Kind,
        work: impl FnOnce() -> F,
    ) -> Result<()> {
        comm.progress().block_on(kind.blocking(), comm.collective_context(), work())
    }
}

// These are not generic, so the algorithms are compiled once and not in each crate that calls them.
// The calls whose latency matters most have their own, which spares them the dispatch.

/// # Safety
/// As for [`block_on`].
unsafe fn block_in(comm: &Communicator, element: ElementType, call: Call<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, element, call, Blocking) }
}

fn block_in_barrier(comm: &Communicator) -> Result<()> {
    // SAFETY: it has no buffers.
    unsafe { prepare::dispatch(comm, ElementType::UNSTATED, Call::Barrier, Blocking) }
}

/// # Safety
/// As for [`block_on`].
unsafe fn block_in_allgather(
    comm: &Communicator,
    element: ElementType,
    send: Option<Buffer<'_>>,
    recv: Buffer<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, element, Call::Allgather { send, recv }, Blocking) }
}

/// # Safety
/// As for [`block_on`].
unsafe fn block_in_allreduce(
    comm: &Communicator,
    element: ElementType,
    data: Reduction<'_>,
    count: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, element, Call::Allreduce { data, count }, Blocking) }
}

/// Hands the algorithm back as a future, which may have made its first send.
struct Deferred<'p> {
    /// Without one, the call takes the next.
    tag: Option<i32>,
    purpose: &'p mut Purpose,
}

enum Purpose {
    /// Only the arguments are checked, and no buffer is touched.
    Check,
    /// The future runs, and takes over whatever it borrows that the caller does not keep.
    Run(Option<Owned>),
}

type Work<'a> = Pin<Box<dyn Future<Output = Completion> + 'a>>;

impl<'a> Driver<'a> for Deferred<'_> {
    type Output = (Kind, Work<'a>);
    const DONE: Option<Self::Output> = None;

    fn tag(&self, comm: &Communicator) -> i32 {
        self.tag.unwrap_or_else(|| next_tag(comm))
    }

    #[inline(always)]
    fn drive<F: Future<Output = Result<()>> + 'a>(
        self,
        comm: &Communicator,
        kind: Kind,
        work: impl FnOnce() -> F,
    ) -> Result<Self::Output> {
        let Purpose::Run(owned) = self.purpose else { return Ok((kind, no_work())) };
        let context = comm.collective_context();
        // The room comes first, so that the future is built there and not copied.
        let task =
            Box::write(Box::new_uninit(), Task { work: work(), context, owned: owned.take() });
        Ok((kind, Box::into_pin(task)))
    }
}

#[cold]
fn no_work() -> Work<'static> {
    Box::pin(ready(Completion::EMPTY))
}

/// # Safety
/// As for [`block_on`], while the result lives.
unsafe fn defer<'a>(
    comm: &'a Communicator,
    element: ElementType,
    call: Call<'a>,
    driver: Deferred<'_>,
) -> Result<(Kind, Work<'a>)> {
    // SAFETY: the caller's promise.
    unsafe { prepare::dispatch(comm, element, call, driver) }
}

pin_project! {
    /// Work, and what it borrows. The fields drop in this order.
    struct Task<F> {
        #[pin]
        work: F,
        context: u64,
        owned: Option<Owned>,
    }
}

impl<F: Future<Output = Result<()>>> Future for Task<F> {
    type Output = Completion;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Completion> {
        let task = self.project();
        task.work.poll(context).map(|result| Completion::from_result(*task.context, result))
    }
}

/// Starts a call in the progress engine. A persistent one has its `tag` already.
///
/// # Safety
/// As for [`block_on`], until the request ends. `owned` keeps all that `comm` and `call` borrow.
#[inline(always)]
unsafe fn spawn(
    owned: Owned,
    // By reference, since what an argument itself borrows must outlive the call.
    &(comm, call): &(&'static Communicator, Call<'static>),
    tag: Option<i32>,
    element: ElementType,
) -> Result<Request> {
    let driver = Deferred { tag, purpose: &mut Purpose::Run(Some(owned)) };
    // SAFETY: the caller's promise.
    let (kind, work) = unsafe {
        match call {
            Call::Allreduce { .. } => prepare::dispatch(comm, element, call, driver),
            _ => defer(comm, element, call, driver),
        }
    }?;
    let name = if tag.is_some() { kind.persistent() } else { kind.nonblocking() };
    // SAFETY: the work holds only pointers that the caller vouches for, on any thread.
    Ok(unsafe { comm.progress().start_task(name, work, call.has_user_op()) })
}

/// # Safety
/// As for [`start`].
#[inline(always)]
unsafe fn keep_and_spawn(
    owner: Owner,
    tag: Option<i32>,
    element: ElementType,
    call: Call<'_>,
) -> Result<Request> {
    let mut owned = Owned::new(owner);
    // SAFETY: the caller's promise, and what is kept goes along with `owned`.
    unsafe {
        let kept = owned.keep(call);
        spawn(owned, &kept, tag, element)
    }
}

/// # Safety
/// As for [`start`].
unsafe fn start_any(
    owner: Owner,
    tag: Option<i32>,
    element: ElementType,
    call: Call<'_>,
) -> Result<Request> {
    // SAFETY: the caller's promise.
    unsafe { keep_and_spawn(owner, tag, element, call) }
}

/// # Safety
/// As for [`start`].
unsafe fn start_allreduce(
    owner: Owner,
    tag: Option<i32>,
    element: ElementType,
    data: Reduction<'_>,
    count: usize,
) -> Result<Request> {
    // SAFETY: the caller's promise.
    unsafe { keep_and_spawn(owner, tag, element, Call::Allreduce { data, count }) }
}

/// Runs a collective to its end.
///
/// A call with a bad argument fails before anything is sent, and takes no sequence number. Nor
/// does one that every rank knows to be empty. A call on which ranks disagree fails with
/// [`ErrorKind::Mismatch`](oxmpi_base::ErrorKind) on a rank that meets the other's message.
///
/// # Safety
/// Each buffer that MPI deems significant on this rank is valid for its count and datatype, and
/// nothing else writes it, or reads it if it receives.
#[inline(always)]
pub unsafe fn block_on(comm: &Communicator, element: ElementType, call: Call<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match call {
            Call::Barrier => block_in_barrier(comm),
            Call::Allgather { send, recv } => block_in_allgather(comm, element, send, recv),
            Call::Allreduce { data, count } => block_in_allreduce(comm, element, data, count),
            _ => block_in(comm, element, call),
        }
    }
}

/// Starts a collective. It copies the call's datatypes, operation, counts and displacements. With a
/// [reserved](reserve_persistent_tag) `tag`, it is a run of that persistent collective.
///
/// # Safety
/// As for [`block_on`], until the request ends, and no other run with this tag is active. `owner` is not
/// the last reference to its communicator.
#[inline(always)]
pub unsafe fn start(
    owner: Owner,
    tag: Option<i32>,
    element: ElementType,
    call: Call<'_>,
) -> Result<Request> {
    // SAFETY: the caller's promise.
    unsafe {
        match call {
            Call::Allreduce { data, count } => start_allreduce(owner, tag, element, data, count),
            _ => start_any(owner, tag, element, call),
        }
    }
}

/// Takes the sequence number of a persistent collective whose buffers may change between its runs.
pub fn reserve_persistent_tag(comm: &Communicator) -> i32 {
    next_tag(comm) | PERSISTENT
}

/// Makes an inactive request that runs a collective each time that it is started.
///
/// # Safety
/// As for [`block_on`], whenever the request is active.
pub unsafe fn persistent(owner: Owner, call: Call<'_>) -> Result<Request> {
    let comm = (*owner).as_ref();
    let driver = Deferred { tag: Some(PERSISTENT), purpose: &mut Purpose::Check };
    // SAFETY: checking arguments touches no buffer.
    drop(unsafe { defer(comm, ElementType::UNSTATED, call, driver) }?);
    let (mut owned, tag) = (Owned::new(owner.clone()), reserve_persistent_tag(comm));
    // SAFETY: the caller's promise. Any thread may use what is owned, and each run shares it.
    Ok(unsafe {
        let kept = owned.keep(call);
        comm.progress()
            .persistent(move || spawn(owned.clone(), &kept, Some(tag), ElementType::UNSTATED))
    })
}

/// A collective as a future, whose messages have the tag `sequence`.
///
/// # Safety
/// As for [`block_on`], while the future lives.
pub async unsafe fn run(comm: &Communicator, sequence: i32, call: Call<'_>) -> Result<()> {
    let driver = Deferred { tag: Some(sequence), purpose: &mut Purpose::Run(None) };
    // SAFETY: the caller's promise.
    let (_, work) = unsafe { defer(comm, ElementType::UNSTATED, call, driver) }?;
    work.await.into_result().map(drop)
}

/// The allgather of a split, which matches no allgather of the program's.
///
/// # Safety
/// As for [`run`].
pub async unsafe fn run_split(
    comm: &Communicator,
    sequence: i32,
    send: Buffer<'_>,
    recv: Buffer<'_>,
) -> Result<()> {
    let driver = Deferred { tag: Some(sequence), purpose: &mut Purpose::Run(None) };
    // SAFETY: the caller's promise.
    let (_, work) = unsafe { prepare::split(comm, send, recv, driver) }?;
    work.await.into_result().map(drop)
}

/// `MPI_Reduce_local`: replaces each element of `recv` by `send ∘ recv`.
///
/// # Safety
/// Both buffers are valid for `count` elements, and nothing else uses them.
pub unsafe fn reduce_local(data: Reduction<'_>, count: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { prepare::reduce_local(data, count) }
}
