//! The sending side.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Poll, ready};

use crossbeam_queue::ArrayQueue;
use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_btl::Rank;
use oxmpi_progress::{Buffer, Request, Transfer};

use super::array::Array;
use super::channel::{Alias, Channel};
use crate::comm::Comm;
use crate::p2p::Address;
use crate::thread_level::ThreadLevel;

/// A send whose partitions travel as each is marked ready.
///
/// The program orders each start before that run's marks, and those before the next start. The queue
/// publishes a partition's data to the task, so the other atomics need no ordering.
pub struct PartitionedSend {
    comm: Arc<Comm>,
    array: Array,
    /// `None` for the null process.
    to: Option<Rank>,
    channel: Channel,
    /// Whether each partition has yet to be marked in this run.
    is_awaited: Box<[AtomicBool]>,
    marked: ArrayQueue<usize>,
    /// The bits of this run's request.
    task: AtomicU32,
    _alias: Alias,
}

impl PartitionedSend {
    /// `MPI_Psend_init`, for `whole` cut into equal `partitions`.
    pub fn new(
        comm: &Arc<Comm>,
        whole: Buffer<'_>,
        partitions: usize,
        to: Address,
    ) -> Result<Arc<Self>> {
        let (array, peer) = (Array::new(whole, partitions)?, comm.destination(to)?.map(|it| it.0));
        let context = comm.runtime().issue_context();
        let channel = Channel { context, partitions, each: array.each, signature: to.signature };
        peer.map_or(Ok(()), |peer| channel.announce(comm, peer, to.tag))?;
        Ok(Arc::new(Self {
            comm: comm.clone(),
            array,
            to: peer,
            channel,
            is_awaited: (0..partitions).map(|_| AtomicBool::new(false)).collect(),
            marked: ArrayQueue::new(partitions.max(1)),
            task: AtomicU32::new(Request::SENT.bits()),
            _alias: Alias::new(comm, &channel),
        }))
    }

    /// Starts a run, whose request ends once every partition has been marked and has left.
    ///
    /// # Safety
    /// The last run has ended. Each partition stays readable and unchanged from its mark until this one does.
    pub unsafe fn start(self: &Arc<Self>) -> Request {
        // SAFETY: the caller's promise.
        unsafe { self.spawn(false) }
    }

    /// As [`start`](Self::start), where threads that may not call MPI mark partitions. Until they have, the
    /// rank is never taken for deadlocked.
    ///
    /// # Safety
    /// As for `start`.
    pub unsafe fn start_for_any_thread(self: &Arc<Self>) -> Request {
        // SAFETY: the caller's promise.
        unsafe { self.spawn(self.comm.runtime().thread_level() < ThreadLevel::Multiple) }
    }

    unsafe fn spawn(self: &Arc<Self>, leaves_doubt: bool) -> Request {
        self.is_awaited.iter().for_each(|it| it.store(true, Relaxed));
        // SAFETY: all that the future holds is `Send`, or only names memory.
        let task = unsafe {
            self.comm.progress().spawn(
                "MPI_Psend_init",
                self.comm.context(),
                self.clone().run(leaves_doubt),
            )
        };
        self.task.store(task.bits(), Relaxed);
        task
    }

    /// `MPI_Pready`. Any thread may call it at any thread level, and it takes no lock. The partition leaves at
    /// the rank's next progress.
    pub fn mark_ready(&self, partition: usize) -> Result<()> {
        self.array.bytes_of(partition)?;
        if !self.is_awaited[partition].swap(false, Relaxed) {
            let text = format!(
                "partition {partition} is ready already, or its request has not been started"
            );
            return Err(Error::new(ErrorKind::Request, text));
        }
        self.marked.push(partition).expect("each partition is marked once in a run");
        self.comm.progress().wake(Request::from_bits(self.task.load(Relaxed)));
        Ok(())
    }

    async fn run(self: Arc<Self>, leaves_doubt: bool) -> Result<()> {
        let (mut unmarked, mut leaving) = (self.array.partitions, VecDeque::new());
        let mut doubt = None;
        poll_fn(|context| {
            while let Some(partition) = self.marked.pop() {
                unmarked -= 1;
                let Some(to) = self.to else { continue };
                let (piece, label) = (
                    self.array.piece(self.array.bytes_of(partition)?),
                    self.channel.label(partition),
                );
                // SAFETY: the promise of `start`, and the piece is dropped after the transfer.
                leaving.push_back((
                    unsafe { Transfer::send(self.comm.progress(), to, label, piece.source()) },
                    piece,
                ));
            }
            // A waker that is kept tells diagnosis that something outside MPI may end the wait.
            doubt = (leaves_doubt && unmarked > 0).then(|| context.waker().clone());
            while let Some((transfer, _)) = leaving.front_mut() {
                ready!(Pin::new(transfer).poll(context))?;
                leaving.pop_front();
            }
            if unmarked == 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }
}
