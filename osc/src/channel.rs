//! The messages of a window, on its private communicator.

use oxmpi_core::{Comm, Label, Sink, Source, Transfer};
use oxmpi_pml::{ANY_SOURCE, Id, Mode};

use crate::control::{EVENTS, Event};

/// What a message is. Those of one kind between two ranks match in order.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    /// To a server: a batch or, if empty, word that a lock has been granted to one of its origins.
    Batch,
    /// The answer to a batch that asks for one.
    Reply,
    /// The data of a long put.
    Put,
    /// The data of a long get.
    Get,
    /// To a rank that has asked for it: this event has been counted.
    Event(Event),
    /// To a near origin, from any rank: it now holds the lock of this target.
    Grant(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Channel<'a>(pub &'a Comm, pub Tag);

impl Channel<'_> {
    #[inline]
    fn label(self) -> Label {
        let tag = match self.1 {
            Tag::Batch => 0,
            Tag::Reply => 1,
            Tag::Put => 2,
            Tag::Get => 3,
            Tag::Event(event) => 4 + event as i32,
            Tag::Grant(target) => 4 + EVENTS as i32 + target as i32,
        };
        Label { context: self.0.context(), tag, signature: 0 }
    }

    /// # Safety
    /// As for `Progress::send`.
    pub unsafe fn send(self, to: usize, source: Source) -> Option<Id> {
        let to = self.0.group().world_rank(to);
        // SAFETY: the caller's promise.
        unsafe { self.0.progress().send(to, self.label(), source, Mode::Standard) }
    }

    /// # Safety
    /// As for `Progress::receive`.
    pub unsafe fn receive(self, from: Option<usize>, sink: Sink) -> Id {
        let from = from.map_or(ANY_SOURCE, |rank| self.0.group().world_rank(rank));
        // SAFETY: the caller's promise.
        unsafe { self.0.progress().receive(from, self.label(), sink) }
    }

    /// Sends a message of no bytes.
    pub fn signal(self, to: usize) {
        // SAFETY: there is no data.
        if let Some(id) = unsafe { self.send(to, Source::EMPTY) } {
            self.0.progress().detach(id);
        }
    }

    pub async fn await_signal(self, from: Option<usize>) -> oxmpi_core::Result<()> {
        // SAFETY: there is no room.
        let id = unsafe { self.receive(from, Sink::EMPTY) };
        Transfer::of(self.0.progress(), Some(id), self.label()).await.map(drop)
    }
}
