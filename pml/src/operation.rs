//! Sends and receives in progress.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use oxmpi_btl::{Rank, WindowKey};

use crate::data::Data;
use crate::message::Storage;
use crate::{Envelope, Label, Mode};

/// Names a send or receive until [`Engine::finish`](crate::Engine::finish). Ids are small, and
/// are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u32);

/// How a send or receive ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The send's data may be changed.
    Sent,
    /// The receive has as much of its message as it had room for.
    Received,
    /// The message that matched has another signature. It is still there to be received.
    Refused,
    /// No data moved, and none will.
    Cancelled,
}

/// What became of a send or receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// How it ended.
    pub end: End,
    /// The message as it was sent. If none matched, what was asked for.
    pub message: Envelope,
    /// The bytes that the receive had room for. A longer message was truncated.
    pub room: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Free,
    /// A send whose envelope waits for room.
    Queued(Mode),
    /// An eager send with more frames to go.
    Continuing,
    /// A send that waits for an `Accept`.
    Offered {
        held: bool,
    },
    /// An accepted send with data to go.
    Streaming,
    /// A send that the transport is moving directly.
    Putting,
    /// Its last frame is in the transport's buffer.
    Flushing(End),
    /// A receive that no message has matched.
    Posted,
    /// A receive whose `Accept` waits for room.
    Accepting,
    /// A receive that waits for its data.
    Arriving,
    Ended(End),
}

/// Who hears of an operation's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// It asks.
    Caller,
    /// It asks, and has asked the peer to forget the data's address.
    Leaver,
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
    /// The bytes that are to travel, and those that have.
    pub(crate) goal: usize,
    pub(crate) moved: usize,
    /// The id of the operation at the other end.
    pub(crate) partner: u32,
    pub(crate) window: Option<WindowKey>,
    /// Whether a frame is landing straight in a receive's room, or a send's address is out.
    pub(crate) is_pinned: bool,
    /// Where a receive may get its data from, or 0.
    pub(crate) address: u64,
    /// Whether a send is [`Mode::Crossing`], or there were pinned sends when a receive was matched.
    pub(crate) is_exchange: bool,
    /// Whether the transport is to hear when a receive's data has come.
    pub(crate) is_fetching: bool,
    /// Whether only a part is moving. A receive has the length that it is to accept next: first
    /// that part, and then 0 if it has got the rest, or all if it could not.
    pub(crate) sequel: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Operations {
    table: Vec<Operation>,
    free: Vec<u32>,
    /// The tokens of watched operations that have ended.
    pub(crate) woken: Vec<u32>,
    /// The sends that are pinned, and so may yet ask this rank to copy.
    pub(crate) pinned_sends: u32,
    /// The data of sends that their callers have abandoned.
    pub(crate) copies: BTreeMap<u32, Storage>,
}

impl Operations {
    #[inline(always)]
    pub(crate) fn insert(&mut self, stage: Stage, peer: Rank, label: Label, data: Data) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        // Field by field, since the rest is either set before it is used or left clear.
        let operation = &mut self[id];
        operation.stage = stage;
        operation.owner = Owner::Caller;
        operation.message = Envelope { peer, label, len: data.len() };
        operation.data = data;
        operation.moved = 0;
        id
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.table.push(Operation {
            stage: Stage::Free,
            owner: Owner::Nobody,
            message: Envelope::default(),
            data: Data::EMPTY,
            goal: 0,
            moved: 0,
            partner: 0,
            window: None,
            is_pinned: false,
            address: 0,
            is_exchange: false,
            is_fetching: false,
            sequel: None,
        });
        self.table.len() as u32 - 1
    }

    #[inline]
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

    /// Notes that the peer no longer has the address of a send's data.
    pub(crate) fn unpin(&mut self, send: u32) {
        self.pinned_sends -= u32::from(std::mem::take(&mut self[send].is_pinned));
    }

    /// Ends a send that has moved all that was accepted, or has it wait for the next `Accept`.
    pub(crate) fn end_part(&mut self, send: u32) {
        let operation = &mut self[send];
        if operation.sequel.take().is_some() {
            (operation.stage, operation.moved) = (Stage::Offered { held: false }, 0);
        } else {
            self.end(send, End::Sent);
        }
    }

    fn tell_owner(&mut self, id: u32) {
        match self[id].owner {
            Owner::Caller | Owner::Leaver => {}
            Owner::Watcher(token) => self.woken.push(token),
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

    /// Whether `id`, which `peer` named, is an operation with that peer at a `fitting` stage.
    pub(crate) fn is_with(&self, id: u32, peer: Rank, fitting: impl Fn(Stage) -> bool) -> bool {
        self.get(id).is_some_and(|found| found.message.peer == peer && fitting(found.stage))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.table.len()
    }

    pub(crate) fn high_water(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &Operation)> {
        (0..).zip(&self.table).filter(|(_, operation)| operation.stage != Stage::Free)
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
