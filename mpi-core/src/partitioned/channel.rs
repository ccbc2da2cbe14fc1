//! What a partitioned send announces, and its receive then goes by.

use std::sync::Arc;

use oxmpi_base::{Result, context};
use oxmpi_btl::Rank;
use oxmpi_pml::{Label, Sink, Source};
use oxmpi_progress::Transfer;

use crate::comm::Comm;

/// Its layout is that of its message.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Channel {
    pub(super) context: u64,
    pub(super) partitions: usize,
    /// The packed bytes of each.
    pub(super) each: usize,
    pub(super) signature: u64,
}

impl Channel {
    pub(super) fn label(&self, partition: usize) -> Label {
        Label { context: self.context, tag: partition as i32, signature: 0 }
    }

    /// Sends it to the peer, with no wait.
    pub(super) fn announce(self, comm: &Arc<Comm>, to: Rank, tag: i32) -> Result<()> {
        let (progress, label) = (comm.runtime().engine().clone(), meeting(comm, tag));
        let send = async move {
            let source = Source::bytes((&raw const self).cast(), size_of::<Self>());
            // SAFETY: it outlives the transfer.
            unsafe { Transfer::send(&progress, to, label, source) }.await.map(drop)
        };
        // SAFETY: all that the future holds is `Send`.
        comm.progress()
            .free(unsafe { comm.progress().spawn("MPI_Psend_init", label.context, send) })
    }

    /// Gives `then` the peer's next announcement, whenever that comes.
    pub(super) fn expect(
        comm: &Arc<Comm>,
        from: Rank,
        tag: i32,
        then: impl FnOnce(Result<Self>) + Send + 'static,
    ) -> Result<()> {
        let (progress, label) = (comm.runtime().engine().clone(), meeting(comm, tag));
        let receive = async move {
            let mut channel = Self::default();
            let sink = Sink::bytes((&raw mut channel).cast(), size_of::<Self>());
            // SAFETY: it outlives the transfer, and any bytes make one.
            let outcome = unsafe { Transfer::receive(&progress, from, label, sink) }.await;
            then(outcome.map(|_| channel));
            Ok(())
        };
        // SAFETY: all that the future holds is `Send`.
        comm.progress()
            .free(unsafe { comm.progress().spawn("MPI_Precv_init", label.context, receive) })
    }
}

fn meeting(comm: &Comm, tag: i32) -> Label {
    Label { context: context::partitioned(comm.context()), tag, signature: 0 }
}

/// Has reports name a communicator for a channel's messages, for as long as this lives.
pub(super) struct Alias(Arc<Comm>, usize);

impl Alias {
    pub(super) fn new(comm: &Arc<Comm>, channel: &Channel) -> Self {
        Self(
            comm.clone(),
            comm.runtime().registry().insert(channel.context, Arc::downgrade(comm) as _),
        )
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        self.0.runtime().registry().remove(self.1);
    }
}
