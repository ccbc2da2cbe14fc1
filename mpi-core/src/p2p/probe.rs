//! Looking at a message before receiving it.

use std::sync::Arc;

use oxmpi_base::Result;
use oxmpi_pml::{Envelope, MatchedMessage};
use oxmpi_progress::{Buffer, Completion, Origin, Peer, Probed, Progress, Request, Status};

use super::address::Address;
use crate::Comm;

/// `MPI_Message`: a message that only this can receive.
#[must_use = "the message is lost unless it is received"]
pub struct Message {
    progress: Arc<Progress>,
    /// There is none for the null process, or for a message of another signature than was asked for.
    claim: Option<MatchedMessage>,
    status: Status,
    context: u64,
}

impl Comm {
    /// `MPI_Probe`. It ignores signatures.
    #[inline(always)]
    pub fn probe(&self, from: Address) -> Result<Status> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Status::NULL) };
        Ok(self.status(from, &self.progress().probe("MPI_Probe", rank, label)))
    }

    /// `MPI_Iprobe`. It ignores signatures.
    #[inline(always)]
    pub fn iprobe(&self, from: Address) -> Result<Option<Status>> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Some(Status::NULL)) };
        Ok(self.progress().try_probe(rank, label).map(|found| self.status(from, &found)))
    }

    #[inline(always)]
    fn status(&self, asked: Address, found: &Envelope) -> Status {
        Status::of(found, self.sender(asked.peer, found.peer))
    }

    /// `MPI_Mprobe`. A message of another signature is [left](Message::is_refused) where it is.
    pub fn mprobe(&self, from: Address) -> Result<Message> {
        let found = self.claim(Some("MPI_Mprobe"), from)?;
        Ok(self.message(found.unwrap_or((Status::NULL, None))))
    }

    /// `MPI_Improbe`. A message of another signature is [left](Message::is_refused) where it is.
    pub fn improbe(&self, from: Address) -> Result<Option<Message>> {
        Ok(self.claim(None, from)?.map(|found| self.message(found)))
    }

    fn message(&self, (status, claim): (Status, Option<MatchedMessage>)) -> Message {
        Message {
            progress: self.runtime().engine().clone(),
            claim,
            status,
            context: self.context(),
        }
    }

    /// Claims a message, waiting for it if there is a `blocking_call`.
    fn claim(
        &self,
        blocking_call: Option<&'static str>,
        from: Address,
    ) -> Result<Option<(Status, Option<MatchedMessage>)>> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Some((Status::NULL, None))) };
        let found = self.progress().claim(blocking_call, rank, label);
        Ok(found.map(|Probed { envelope, claim }| (self.status(from, &envelope), claim)))
    }
}

impl Message {
    /// What a probe says of it.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The context of its communicator.
    pub fn context(&self) -> u64 {
        self.context
    }

    /// Whether it has another signature than was asked for, and so has been left for other
    /// receives. Receiving it from here gives what a receive from the null process does.
    pub fn is_refused(&self) -> bool {
        self.claim.is_none() && self.status.source != Peer::Null
    }

    /// `MPI_Mrecv`.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    pub unsafe fn recv(self, room: Buffer<'_>) -> Completion {
        let (progress, context) = (self.progress.clone(), self.context);
        // SAFETY: the caller's promise, and the receive ends before this returns.
        match unsafe { self.irecv(room) } {
            Ok(request) => progress.wait_in("MPI_Mrecv", request),
            Err(error) => Completion::from_result(context, Err(error)),
        }
    }

    /// `MPI_Imrecv`.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends.
    pub unsafe fn irecv(self, room: Buffer<'_>) -> Result<Request> {
        let (Some(claim), Peer::Rank(source)) = (self.claim, self.status.source) else {
            return Ok(Request::NULL_RECEIVE);
        };
        // SAFETY: the caller's promise, and the request keeps the datatype.
        let id = unsafe { self.progress.receive_claimed(claim, room.sink()) };
        self.progress.request(id, Origin::Rank(source), room.keep_alive())
    }
}
