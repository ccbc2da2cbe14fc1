//! Moving the shared pointer, in memory or by asking rank 0.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

use oxmpi_core::{Comm, Label, Result, Sink, Source, Transfer};
use oxmpi_pml::ANY_SOURCE;

use super::counter::Counter;

/// Tags above the sequence numbers, which two-phase I/O uses. Each request names a tag for its
/// reply, so threads never take each other's.
const REQUEST: i32 = i32::MAX;
const FIRST_REPLY: u32 = 1 << 30;
const REPLIES: u32 = 1 << 29;

/// The rank that asks, the tag of the reply, and the number to add. A rank that is none ends the task.
type Request = [u64; 3];

pub(crate) struct SharedPointer {
    /// Rank 0 always has it.
    counter: Option<Arc<Counter>>,
    is_serving: bool,
    requests: AtomicU32,
}

impl SharedPointer {
    /// `is_serving` is true on rank 0 if any rank has no counter.
    pub fn new(comm: &Arc<Comm>, counter: Option<Counter>, is_serving: bool) -> Result<Self> {
        let counter = counter.map(Arc::new);
        if let Some(counter) = counter.clone().filter(|_| is_serving) {
            let (call, progress) = ("MPI_File_open, for the shared file pointer", comm.progress());
            // SAFETY: the task holds nothing that is tied to this thread.
            progress.free(unsafe {
                progress.spawn(call, comm.context(), serve(comm.clone(), counter))
            })?;
        }
        Ok(Self { counter, is_serving, requests: AtomicU32::new(0) })
    }

    /// Moves it on by `etypes`, and says where it was.
    pub async fn advance(&self, comm: &Comm, etypes: u64) -> Result<u64> {
        if let Some(counter) = &self.counter {
            return Ok(counter.get().fetch_add(etypes, SeqCst));
        }
        let tag = FIRST_REPLY + self.requests.fetch_add(1, Relaxed) % REPLIES;
        send(comm, 0, REQUEST, &[comm.rank() as u64, tag.into(), etypes]).await?;
        let [before] = receive(comm, comm.group().world_rank(0), tag as i32).await?;
        Ok(before)
    }

    /// For rank 0, while all others wait.
    pub fn set(&self, offset: u64) {
        self.counter.iter().for_each(|counter| counter.get().store(offset, SeqCst));
    }

    /// Ends rank 0's task and frees its counter. Call it once, when no rank will move it again.
    pub async fn close(&self, comm: &Comm) -> Result<()> {
        self.counter.iter().for_each(|counter| counter.retire());
        if self.is_serving {
            send(comm, 0, REQUEST, &[u64::MAX; 3]).await?;
        }
        Ok(())
    }
}

async fn serve(comm: Arc<Comm>, counter: Arc<Counter>) -> Result<()> {
    loop {
        let [rank, tag, etypes]: Request = receive(&comm, ANY_SOURCE, REQUEST).await?;
        if rank >= comm.size() as u64 {
            return Ok(());
        }
        let before = counter.get().fetch_add(etypes, SeqCst);
        send(&comm, rank as usize, tag as i32 & i32::MAX, &[before]).await?;
    }
}

async fn send(comm: &Comm, to: usize, tag: i32, words: &[u64]) -> Result<usize> {
    let label = Label { context: comm.context(), tag, signature: 0 };
    let source = Source::bytes(words.as_ptr().cast(), size_of_val(words));
    // SAFETY: the words stay borrowed.
    unsafe { Transfer::send(comm.progress(), comm.group().world_rank(to), label, source) }.await
}

async fn receive<const N: usize>(comm: &Comm, world_rank: u32, tag: i32) -> Result<[u64; N]> {
    let (label, mut words) = (Label { context: comm.context(), tag, signature: 0 }, [0; N]);
    let sink = Sink::bytes(words.as_mut_ptr().cast(), size_of_val(&words));
    // SAFETY: the words outlive the transfer.
    unsafe { Transfer::receive(comm.progress(), world_rank, label, sink) }.await?;
    Ok(words)
}
