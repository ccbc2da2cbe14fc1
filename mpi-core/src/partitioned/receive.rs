//! The receiving side.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_btl::Rank;
use oxmpi_pml::Label;
use oxmpi_progress::{Buffer, Completion, Origin, Peer, Request, Status};

use super::array::{Array, Piece};
use super::channel::{Alias, Channel};
use crate::comm::Comm;
use crate::p2p::Address;

/// A receive whose partitions can be used as each arrives.
pub struct PartitionedReceive {
    comm: Arc<Comm>,
    array: Array,
    from: Address,
    must_be_filled: bool,
    /// `None` for the null process.
    sender: Option<Rank>,
    /// No task runs, and no progress is made, while this is held.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    channel: Option<Result<Channel>>,
    alias: Option<Alias>,
    run: Run,
}

#[derive(Default)]
enum Run {
    #[default]
    None,
    /// The task, once it has been spawned, waits for the announcement.
    Starting(Option<Request>),
    /// The receive of each of the sender's partitions, which have so many bytes, until it has ended.
    Posted(Vec<Option<Request>>, usize),
}

impl PartitionedReceive {
    /// `MPI_Precv_init`, for `whole` cut into equal `partitions`. If it `must_be_filled`, a shorter send
    /// is an error, as a longer one always is.
    pub fn new(
        comm: &Arc<Comm>,
        whole: Buffer<'_>,
        partitions: usize,
        from: Address,
        must_be_filled: bool,
    ) -> Result<Arc<Self>> {
        if from.peer == Peer::Any || from.tag < 0 {
            let kind = if from.tag < 0 { ErrorKind::Tag } else { ErrorKind::Rank };
            return Err(Error::new(
                kind,
                "a partitioned receive takes no wildcard: name its source and tag",
            ));
        }
        let (array, sender) = (Array::new(whole, partitions)?, comm.source(from)?.map(|it| it.0));
        let state = Mutex::default();
        let receive =
            Arc::new(Self { comm: comm.clone(), array, from, must_be_filled, sender, state });
        let weak = Arc::downgrade(&receive);
        let hear = move |channel| weak.upgrade().map_or((), |it| it.hear(channel));
        sender.map_or(Ok(()), |sender| Channel::expect(comm, sender, from.tag, hear))?;
        Ok(receive)
    }

    fn hear(&self, channel: Result<Channel>) {
        let mut state = self.state();
        state.alias = channel.as_ref().ok().map(|channel| Alias::new(&self.comm, channel));
        state.channel = Some(channel);
        if let Run::Starting(Some(task)) = state.run {
            self.comm.progress().wake(task);
        }
    }

    /// Starts a run.
    ///
    /// # Safety
    /// The last run has ended. Each partition stays writable, and nothing else uses it, until it has
    /// arrived or this one has ended.
    pub unsafe fn start(self: &Arc<Self>) -> Request {
        let Some(sender) = self.sender else { return Request::NULL_RECEIVE };
        self.state().run = Run::Starting(None);
        let (receive, progress) = (self.clone(), self.comm.progress());
        let run = async move {
            let outcome = receive.run(sender).await;
            receive.state().run = Run::None;
            let status = *outcome.as_ref().unwrap_or(&Status::EMPTY);
            Completion { status, error: outcome.err(), context: receive.comm.context() }
        };
        // SAFETY: all that the future holds is `Send`, or only names memory.
        let task = unsafe { progress.spawn_with_status("MPI_Precv_init", run) };
        if let Run::Starting(place) = &mut self.state().run {
            *place = Some(task);
            // The announcement may have come since the first poll.
            progress.wake(task);
        }
        task
    }

    /// `MPI_Parrived`. It makes progress once. Outside a run, every partition has arrived.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        let (bytes, progress) = (self.array.bytes_of(partition)?, self.comm.progress());
        let look = || match &self.state().run {
            Run::None => true,
            Run::Starting(_) => false,
            Run::Posted(receives, each) => {
                let (ours, theirs) = (self.array.partitions, receives.len());
                let (first, end) = match each {
                    // With no bytes to go by, each partition stands for its share of the sender's.
                    0 => (partition * theirs / ours, ((partition + 1) * theirs).div_ceil(ours)),
                    &each => (bytes.start / each, bytes.end.div_ceil(each)),
                };
                let overlapping = receives.iter().take(end).skip(first);
                overlapping.flatten().all(|&receive| progress.is_complete(receive))
            }
        };
        Ok(look() || (progress.poll() && look()))
    }

    async fn run(&self, sender: Rank) -> Result<Status> {
        let channel =
            poll_fn(|_| self.state().channel.clone().map_or(Poll::Pending, Poll::Ready)).await?;
        let len = channel.partitions.saturating_mul(channel.each);
        // What is refused is still received, into nothing, so that its sender ends.
        let verdict = self.admit(&channel, len);
        let each = if verdict.is_ok() { channel.each } else { 0 };
        let pieces = Vec::from_iter(
            (0..channel.partitions).map(|it| self.array.piece(it * each..(it + 1) * each)),
        );
        let receives = pieces
            .iter()
            .enumerate()
            .map(|(it, piece)| Some(self.post(sender, channel.label(it), piece)));
        let receives = receives.collect();
        self.state().run = Run::Posted(receives, channel.each);
        for partition in 0..channel.partitions {
            poll_fn(|context| self.poll_receive(partition, context)).await;
        }
        let Address { peer: source, tag, .. } = self.from;
        verdict.map(|()| Status {
            source,
            tag,
            bytes: len,
            signature: channel.signature,
            cancelled: false,
        })
    }

    fn admit(&self, channel: &Channel, len: usize) -> Result<()> {
        let (Address { peer, tag, signature }, room) = (self.from, self.array.len());
        let (kind, flaw) = if !(Label { signature, ..Label::default() }).admits(channel.signature) {
            (ErrorKind::Type, "holds another type than this receive asks for".into())
        } else if len > room || len < room && self.must_be_filled {
            let kind = if len > room { ErrorKind::Truncated } else { ErrorKind::Count };
            (kind, format!("has {len} bytes, but the receive has {room}: make them the same"))
        } else {
            return Ok(());
        };
        Err(Error::new(kind, format!("the partitioned send from {peer} with tag {tag} {flaw}")))
    }

    fn post(&self, sender: Rank, label: Label, piece: &Piece) -> Request {
        let progress = self.comm.progress();
        // SAFETY: the promise of `start`, and the run keeps the piece until it has ended.
        let id = unsafe { progress.receive(sender, label, piece.sink()) };
        // Those that have been posted are using their pieces, so the run cannot return.
        progress
            .request(id, Origin::Rank(0), None)
            .unwrap_or_else(|it| progress.abort(1, &it.to_string()))
    }

    fn poll_receive(&self, partition: usize, context: &Context<'_>) -> Poll<()> {
        if let Run::Posted(receives, _) = &mut self.state().run
            && let Some(receive) = receives[partition]
        {
            // Its only error is that of a send which was refused.
            let _ = ready!(self.comm.progress().poll_request(receive, context));
            receives[partition] = None;
        }
        Poll::Ready(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
