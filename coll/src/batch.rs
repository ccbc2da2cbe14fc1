//! Transfers that are under way together.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use oxmpi_base::Result;
use oxmpi_progress::Transfer;
use smallvec::SmallVec;

use crate::round::PeerData;
use crate::team::Team;
use crate::view::View;

/// Transfers that have been posted and not yet waited for.
pub(crate) struct Batch<'a>(SmallVec<[Transfer<'a>; 16]>);

impl<'a> Batch<'a> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(SmallVec::new())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub(crate) fn send(&mut self, team: &Team<'a>, to: usize, data: View<'a>) {
        let send = team.post_send(to, data);
        if !send.has_ended() {
            self.0.push(send);
        }
    }

    #[inline(always)]
    pub(crate) fn recv(&mut self, team: &Team<'a>, from: usize, room: View<'a>) {
        self.0.push(team.post_recv(from, room, room.sink()));
    }

    /// Sends one rank's whole block.
    pub(crate) fn send_block(&mut self, team: &Team<'a>, to: usize, block: View<'a>) {
        self.send(&team.for_block(block.len()), to, block);
    }

    /// Receives one rank's whole block, which may be shorter than its `room`.
    pub(crate) fn recv_block(&mut self, team: &Team<'a>, from: usize, room: View<'a>) {
        self.recv(&team.for_any_block(), from, room);
    }

    /// Waits for all, or for the first to fail: after a mismatch, the others may never end.
    pub(crate) fn finish(&mut self) -> impl Future<Output = Result<()>> {
        poll_fn(|context| {
            let mut index = 0;
            while let Some(transfer) = self.0.get_mut(index) {
                match Pin::new(transfer).poll(context)? {
                    Poll::Ready(_) => drop(self.0.swap_remove(index)),
                    Poll::Pending => index += 1,
                }
            }
            if self.0.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }
}

/// Sends, receives, or does both at once.
pub(crate) async fn step(
    team: &Team<'_>,
    outgoing: Option<PeerData<'_>>,
    incoming: Option<PeerData<'_>>,
) -> Result<()> {
    let mut batch = Batch::new();
    if let Some((from, room)) = incoming {
        batch.recv(team, from, room);
    }
    if let Some((to, data)) = outgoing {
        batch.send(team, to, data);
    }
    batch.finish().await
}
