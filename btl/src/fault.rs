//! Why a transport declines a frame, for now or for good.

use std::fmt;

use crate::rank::Rank;

/// A failure that ends the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    lost_peer: Option<Rank>,
}

impl Fault {
    /// A fault described by one line that names the cause and, where there is one, the remedy.
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), lost_peer: None }))
    }

    /// The loss of `peer`, whose own death may be the real cause and the better thing to report.
    #[cold]
    pub fn lost(peer: Rank, message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), lost_peer: Some(peer) }))
    }

    /// The transport of this name has broken its contract, in the way that `flaw` says.
    #[cold]
    pub fn faulty(transport: &str, flaw: fmt::Arguments<'_>) -> Self {
        Self::new(format!("the transport {transport} is faulty: {flaw}; leave it out of OXMPI_BTL"))
    }

    /// The transport of this name was asked to reserve `len` bytes, and gave another amount.
    #[cold]
    pub fn wrong_reservation(transport: &str, len: usize) -> Self {
        Self::faulty(transport, format_args!("it did not reserve exactly {len} bytes"))
    }

    /// The peer that was lost, if that is what happened.
    pub fn lost_peer(&self) -> Option<Rank> {
        self.0.lost_peer
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.message)
    }
}

impl std::error::Error for Fault {}

impl From<oxmpi_tuning::Invalid> for Fault {
    fn from(setting: oxmpi_tuning::Invalid) -> Self {
        Self::new(setting.to_string())
    }
}

/// Why there is no room for a frame now. The transport promises a wake-up when there may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busy {
    /// The connection is still being made.
    Connecting,
    /// The queue towards this peer is full.
    QueueFull,
    /// Buffers or work requests that all peers share are in use.
    NoBuffers,
}

impl Busy {
    /// Every reason, in the order of their discriminants.
    pub const ALL: [Self; 3] = [Self::Connecting, Self::QueueFull, Self::NoBuffers];
}

/// Why a transport did not take a frame.
#[derive(Debug)]
pub enum Refusal {
    /// Try again after a later poll.
    Busy(Busy),
    /// It never will.
    Fault(Fault),
}

impl From<Busy> for Refusal {
    fn from(reason: Busy) -> Self {
        Self::Busy(reason)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
