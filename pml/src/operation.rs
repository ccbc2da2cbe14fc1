//! The table of sends and receives in progress.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use oxmpi_btl::Rank;

use crate::data::Data;
use crate::envelope::{Envelope, Label};
use crate::hash::Map;
use crate::receive_state::ReceiveState;
use crate::send_state::Sending;
use crate::storage::Storage;

/// Names a send or receive until [`Engine::finish`](crate::Engine::finish). Ids are small, and
/// are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Id(pub u32);

/// How a send or receive ended. It fills a word, since copying round padding stalls store forwarding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum End {
    /// The send's data may be changed.
    Sent,
    /// The receive has as much of its message as it had room for.
    Received,
    /// The message that matched has another signature. It is still there to be received.
    SignatureMismatch,
    /// No data moved, and none will.
    Cancelled,
}

/// What became of a send or receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Outcome {
    /// How it ended.
    pub end: End,
    /// The message as it was sent. If none matched, what was asked for.
    pub message: Envelope,
    /// The bytes that the receive had room for. A longer message was truncated.
    pub room: usize,
}

/// The tag has a byte of its own, which the small-message path tests in one instruction.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Stage {
    Free,
    Send(Sending),
    Receive(ReceiveState),
    /// Its last frame is in the transport's buffer.
    Flushing(End),
    Ended(End),
}

/// Who hears of an operation's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// It asks.
    Caller,
    /// This token is put on the list of woken ones.
    Watcher(u32),
    /// The receive is the engine's own, and fills this unexpected message.
    Message(u32),
    Nobody,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub(crate) stage: Stage,
    pub(crate) owner: Owner,
    /// A receive's pattern, until a message matches.
    pub(crate) message: Envelope,
    pub(crate) data: Data,
}

impl Operation {
    /// The bytes of its message that a receive has room for.
    pub(crate) fn wanted(&self) -> usize {
        self.message.len.min(self.data.len())
    }

    /// The state of what is known to be a send.
    pub(crate) fn sending(&mut self) -> &mut Sending {
        let Stage::Send(sending) = &mut self.stage else { unreachable!("it is a send") };
        sending
    }
}

#[derive(Default)]
pub(crate) struct Operations {
    table: Vec<Operation>,
    free: Vec<u32>,
    /// The tokens of watched operations that have ended, oldest first.
    pub(crate) woken: VecDeque<u32>,
    /// The data of sends that their callers have abandoned.
    pub(crate) copies: Map<u32, Storage>,
}

impl Operations {
    #[inline(always)]
    pub(crate) fn insert(&mut self, stage: Stage, peer: Rank, label: Label, data: Data) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let operation = &mut self[id];
        operation.stage = stage;
        operation.owner = Owner::Caller;
        operation.message = Envelope { peer, label, len: data.len() };
        operation.data = data;
        id
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.table.push(Operation {
            stage: Stage::Free,
            owner: Owner::Nobody,
            message: Envelope::default(),
            data: Data::EMPTY,
        });
        self.table.len() as u32 - 1
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: u32) {
        self[id].stage = Stage::Free;
        self.free.push(id);
    }

    #[inline]
    pub(crate) fn end(&mut self, id: u32, end: End) {
        let operation = &mut self[id];
        operation.stage = Stage::Ended(end);
        if operation.owner != Owner::Caller {
            self.tell_owner(id);
        }
    }

    fn tell_owner(&mut self, id: u32) {
        match self[id].owner {
            Owner::Caller => {}
            Owner::Watcher(token) => self.woken.push_back(token),
            Owner::Message(_) | Owner::Nobody => {
                self.copies.remove(&id);
                self.remove(id);
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<&Operation> {
        self.table.get(id as usize)
    }

    /// The state of `id`, if that is a send to `peer`. Any id may be asked about.
    pub(crate) fn send_to(&mut self, id: u32, peer: Rank) -> Option<&mut Sending> {
        let Stage::Send(sending) = self.stage_with(id, peer)? else { return None };
        Some(sending)
    }

    /// The state of `id`, if that is a receive from `peer`. Any id may be asked about.
    pub(crate) fn receive_from(&mut self, id: u32, peer: Rank) -> Option<&mut ReceiveState> {
        let Stage::Receive(state) = self.stage_with(id, peer)? else { return None };
        Some(state)
    }

    fn stage_with(&mut self, id: u32, peer: Rank) -> Option<&mut Stage> {
        let operation = self.table.get_mut(id as usize)?;
        (operation.message.peer == peer).then_some(&mut operation.stage)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.table.len()
    }

    pub(crate) fn high_water(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &Operation)> {
        (0..).zip(&self.table).filter(|(_, operation)| !matches!(operation.stage, Stage::Free))
    }
}

impl Index<u32> for Operations {
    type Output = Operation;

    #[inline]
    fn index(&self, id: u32) -> &Operation {
        &self.table[id as usize]
    }
}

impl IndexMut<u32> for Operations {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut Operation {
        &mut self.table[id as usize]
    }
}
