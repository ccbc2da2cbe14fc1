//! Looking at a message before receiving it.

use std::sync::Arc;

use oxmpi_base::Result;
use oxmpi_pml::MatchedMessage;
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
    pub fn probe(&self, from: Address) -> Result<Status> {
        Ok(self.find(Some("MPI_Probe"), from, false)?.map_or(Status::NULL, |(status, _)| status))
    }

    /// `MPI_Iprobe`. It ignores signatures.
    pub fn iprobe(&self, from: Address) -> Result<Option<Status>> {
        Ok(self.find(None, from, false)?.map(|(status, _)| status))
    }

    /// `MPI_Mprobe`. A message of another signature is [left](Message::is_refused) where it is.
    pub fn mprobe(&self, from: Address) -> Result<Message> {
        let found = self.find(Some("MPI_Mprobe"), from, true)?;
        Ok(self.message(found.unwrap_or((Status::NULL, None))))
    }

    /// `MPI_Improbe`. A message of another signature is [left](Message::is_refused) where it is.
    pub fn improbe(&self, from: Address) -> Result<Option<Message>> {
        Ok(self.find(None, from, true)?.map(|found| self.message(found)))
    }

    fn message(&self, (status, claim): (Status, Option<MatchedMessage>)) -> Message {
        Message {
            progress: self.runtime().engine().clone(),
            claim,
            status,
            context: self.context(),
        }
    }

    /// Finds a message, waiting for it if there is a `blocking_call`, and claims it if `claims`.
    fn find(
        &self,
        blocking_call: Option<&'static str>,
        from: Address,
        claims: bool,
    ) -> Result<Option<(Status, Option<MatchedMessage>)>> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Some((Status::NULL, None))) };
        let found = self.progress().probe(blocking_call, rank, label, claims);
        Ok(found.map(|Probed { envelope, claim }| {
            (Status::of(&envelope, self.sender(from.peer, envelope.peer)), claim)
        }))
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
