//! An origin's batches to one target, from their first command to their reply.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use oxmpi_core::{
    Buffer, Comm, Error, ErrorKind, Generalized, Request, Result, Sink, Source, Status,
};
use oxmpi_datatype::Datatype;
use oxmpi_pml::Id;
use oxmpi_tuning::osc::OneSided;

use crate::channel::{Channel, Tag};
use crate::update::Data;
use crate::wire::{BATCH_HEADER, Command, Flags};

/// What a batch counts for beside its bytes, so that empty ones are bounded too.
const OVERHEAD: usize = 256;

/// Where a result belongs.
struct Room {
    base: *mut u8,
    /// Unless its bytes are one run.
    datatype: Option<Datatype>,
    offset: usize,
    len: usize,
}

// SAFETY: the memory is lent to the operation, whichever thread completes it.
unsafe impl Send for Room {}

/// What the request of an operation reports.
#[derive(Clone, Default)]
pub(crate) struct Verdict(Arc<OnceLock<Error>>);

impl Generalized for Verdict {
    fn query(&self) -> (Status, Result<()>) {
        (Status::EMPTY, self.0.get().cloned().map_or(Ok(()), Err))
    }

    fn free(&self) -> Result<()> {
        Ok(())
    }

    fn cancel(&self, _: bool) -> Result<()> {
        Ok(())
    }
}

/// What waits for one batch's reply.
#[derive(Default)]
struct Expected {
    rooms: Vec<Room>,
    results_len: usize,
    requests: Vec<(Request, Verdict)>,
    reply: Vec<u8>,
}

struct Awaited {
    serial: u64,
    receive: Id,
    /// The cost of the batches that it acknowledges.
    cost: usize,
    expected: Expected,
}

#[derive(Default)]
pub(crate) struct Link {
    /// The batch that is being built, if there are commands.
    batch: Vec<u8>,
    pub flags: Flags,
    expected: Expected,
    /// Batches that the pml is still reading.
    sending: VecDeque<(Id, Vec<u8>)>,
    awaited: VecDeque<Awaited>,
    /// Keeps its allocations for the next batch.
    spare: Option<Expected>,
    /// Whether commands have been sent that no reply on its way will confirm.
    pub is_dirty: bool,
    /// The cost of the batches that no reply has been asked for, and of all that none has come for.
    unasked: usize,
    pub unacknowledged: usize,
    /// The requests that have not been completed.
    pub requests: usize,
    /// Whether it is on the list of those that the window's task looks at.
    pub is_listed: bool,
    pub was_refused: bool,
}

impl Link {
    /// Adds a command. `fill` stores its data, and its result goes to `result` from `offset` on.
    ///
    /// # Safety
    /// `fill` writes all of the command's data. The result's room stays writable until the reply.
    #[inline]
    pub unsafe fn push(
        &mut self,
        command: &Command<'_>,
        fill: impl FnOnce(*mut u8),
        (result, offset): (Option<Buffer<'_>>, usize),
    ) {
        if self.batch.is_empty() {
            self.batch.extend([0; BATCH_HEADER]);
        }
        command.encode(&mut self.batch);
        if let len @ 1.. = command.data_len() {
            self.batch.reserve(len);
            fill(self.batch.spare_capacity_mut().as_mut_ptr().cast());
            // SAFETY: the caller's promise.
            unsafe { self.batch.set_len(self.batch.len() + len) };
        }
        if let Some(result) = result.filter(|_| command.has_result()) {
            let (base, datatype) = (Data::of(result).base, result.keep_alive());
            self.expected.rooms.push(Room { base, datatype, offset, len: command.len });
            self.expected.results_len += 1 + command.len;
            self.flags |= Flags::REPLY;
        }
    }

    /// A request that completes with the batch that is being built.
    pub fn add_request(&mut self, comm: &Comm) -> Request {
        let verdict = Verdict::default();
        let request = comm.progress().generalized(verdict.clone());
        self.expected.requests.push((request, verdict));
        self.requests += 1;
        self.flags |= Flags::REPLY;
        request
    }

    pub fn has_commands(&self) -> bool {
        !self.batch.is_empty()
    }

    pub fn is_full(&self, tuning: &OneSided) -> bool {
        self.batch.len().max(self.expected.results_len) >= tuning.batch
    }

    /// Whether a reply has yet to come for the batch `serial`, or for one before it.
    pub fn awaits(&self, serial: u64) -> bool {
        self.awaited.front().is_some_and(|it| it.serial <= serial)
    }

    pub fn is_idle(&self) -> bool {
        let has_state = self.is_dirty || self.is_listed || self.was_refused;
        !has_state && self.flags.is_empty() && self.sending.is_empty() && self.unacknowledged == 0
    }

    /// Sends the batch, even if it has no commands.
    pub fn send(&mut self, (comm, target): (&Comm, usize), serial: u64, tuning: &OneSided) {
        self.is_dirty |= self.has_commands();
        self.batch.resize(self.batch.len().max(BATCH_HEADER), 0);
        let cost = OVERHEAD + self.batch.len() + self.expected.results_len;
        (self.unasked, self.unacknowledged) = (self.unasked + cost, self.unacknowledged + cost);
        let mut flags = std::mem::take(&mut self.flags);
        if self.unasked >= tuning.unacknowledged / 4 {
            flags |= Flags::REPLY;
        }
        self.batch[0] = flags.bits();
        let source = Source::bytes(self.batch.as_ptr(), self.batch.len());
        // SAFETY: the batch is kept, in place, until the send has ended.
        match unsafe { Channel(comm, Tag::Batch).send(target, source) } {
            Some(id) => self.sending.push_back((id, std::mem::take(&mut self.batch))),
            None => self.batch.clear(),
        }
        if flags.contains(Flags::REPLY) {
            let next = self.spare.take().unwrap_or_default();
            let mut expected = std::mem::replace(&mut self.expected, next);
            expected.reply.reserve(1 + expected.results_len);
            let sink = Sink::bytes(expected.reply.as_mut_ptr(), 1 + expected.results_len);
            // SAFETY: the room is kept, in place, until the receive has ended.
            let receive = unsafe { Channel(comm, Tag::Reply).receive(Some(target), sink) };
            let cost = std::mem::take(&mut self.unasked);
            self.awaited.push_back(Awaited { serial, receive, cost, expected });
            self.is_dirty = false;
        }
    }

    /// Takes in the replies that have come. With a `context`, its task is woken for the next.
    pub fn reap(&mut self, (comm, target): (&Comm, usize), context: Option<&Context<'_>>) {
        let progress = comm.progress();
        while self.sending.pop_front_if(|(id, _)| progress.try_finish(*id).is_some()).is_some() {}
        while let Some(&Awaited { receive, .. }) = self.awaited.front() {
            let outcome = match context.map(|it| progress.poll_finish(receive, it)) {
                Some(Poll::Ready(outcome)) => Some(outcome),
                Some(Poll::Pending) => None,
                None => progress.try_finish(receive),
            };
            let Some(outcome) = outcome else { return };
            let Some(Awaited { cost, mut expected, .. }) = self.awaited.pop_front() else { return };
            if outcome.message.len != outcome.room {
                progress.abort(1, &malformed(comm, target));
            }
            // SAFETY: the reply has filled its room, and operations lend theirs until now.
            let is_refused = unsafe {
                expected.reply.set_len(outcome.room);
                expected.deliver()
            };
            self.was_refused |= is_refused;
            self.requests -= expected.requests.len();
            for (request, verdict) in expected.requests.drain(..) {
                is_refused.then(|| verdict.0.set(not_attached(comm, target)));
                progress.complete_generalized(request).expect("only this completes it");
            }
            self.unacknowledged -= cost;
            self.spare = Some(expected);
        }
    }

    pub fn is_sending(&self) -> bool {
        !self.sending.is_empty()
    }
}

impl Expected {
    /// Copies out the results, and says whether any command was refused.
    ///
    /// # Safety
    /// The rooms are writable.
    unsafe fn deliver(&mut self) -> bool {
        let (is_refused, mut at) = (self.reply[0] != 0, 1);
        for Room { base, datatype, offset, len } in self.rooms.drain(..) {
            let room = Data { base, layout: datatype.as_ref().map(Datatype::layout) };
            if self.reply[at] == 0 {
                // SAFETY: the caller's promise.
                unsafe { room.write(offset, self.reply[at + 1..][..len].as_ptr(), len) };
            }
            at += 1 + len;
        }
        self.reply.clear();
        self.results_len = 0;
        is_refused
    }
}

#[cold]
pub(crate) fn not_attached(comm: &Comm, target: usize) -> Error {
    let window = comm.describe();
    let cause =
        format!("an access lies outside the memory that rank {target} has attached to {window}");
    Error::new(ErrorKind::OutsideWindow, cause)
}

#[cold]
pub(crate) fn malformed(comm: &Comm, peer: usize) -> String {
    format!(
        "rank {peer} of {} sent a message that makes no sense: check that the program does not \
         overwrite memory",
        comm.describe()
    )
}
