//! What waits to go to one peer, and whose turn it is.

use std::collections::VecDeque;

use oxmpi_btl::Busy;

use crate::list::List;
use crate::wire::{Frame, Recall};

/// A frame that is neither an envelope nor data, and needs no credit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Frame(Frame),
    /// The CTS or FIN of this receive.
    Reply(u32),
    /// A recall by this send, unless the send has had its reply by then.
    Recall(u32, Recall),
}

/// The oldest entry of one of a backlog's queues.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Control(Control),
    Envelope(u32),
    Data(u32),
}

#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) control: VecDeque<Control>,
    /// Sends, in the order in which they must match (MPI 4.1 §3.5).
    pub(crate) envelopes: List,
    /// Sends that have had a CTS.
    pub(crate) data: VecDeque<u32>,
    /// The frames that each of those three has sent in this round.
    sent: [u32; 3],
    /// Operations that end when the transport has flushed.
    pub(crate) unflushed: Vec<u32>,
    /// The frames that have gone since the oldest of them.
    pub(crate) behind_flush: u32,
    /// Why the last frame was refused, if it was.
    pub(crate) stall: Option<Busy>,
}

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.control.is_empty()
            && self.envelopes.oldest().is_none()
            && self.data.is_empty()
            && self.unflushed.is_empty()
    }

    /// Weighted round robin: the most urgent queue that has not had its `quota` of this round. A
    /// round outlasts refusals, so each queue gets its share of however little room there is.
    #[inline]
    pub(crate) fn next_turn(&mut self, quota: u32) -> Option<Turn> {
        self.turn_within(quota).or_else(|| {
            self.sent = [0; 3];
            self.turn_within(u32::MAX)
        })
    }

    #[inline]
    fn turn_within(&self, quota: u32) -> Option<Turn> {
        let [control, envelopes, data] = self.sent.map(|sent| sent < quota);
        (self.control.front().filter(|_| control).copied().map(Turn::Control))
            .or_else(|| self.envelopes.oldest().filter(|_| envelopes).map(Turn::Envelope))
            .or_else(|| self.data.front().filter(|_| data).copied().map(Turn::Data))
    }

    /// Counts a turn that the transport did not refuse.
    #[inline]
    pub(crate) fn count(&mut self, turn: &Turn) {
        let queue = match turn {
            Turn::Control(_) => 0,
            Turn::Envelope(_) => 1,
            Turn::Data(_) => 2,
        };
        self.sent[queue] += 1;
        self.behind_flush += u32::from(!self.unflushed.is_empty());
    }
}
