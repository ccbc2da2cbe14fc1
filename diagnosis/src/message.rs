//! The messages between `mpirun` and a rank, and their encoding.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::State;

/// A message from `mpirun`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Asks for the rank's [`State`].
    Query {
        /// Comes back in the answer. A rank that finds several queries answers only the last.
        round: u64,
    },
    /// No rank can go on, and a send to this one lacks credit: lend more, up to the hard limit.
    LendCredit,
}

/// A message from a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// It has been blocked for a while, and nothing has moved. Sent once for each such wait.
    Stalled,
    /// The answer to a [`Command::Query`].
    State {
        /// The query's round.
        round: u64,
        /// What the rank is doing.
        state: State,
    },
    /// The requests and messages that it still has when it finalizes, if there are any.
    Leftovers(State),
    /// Its totals, sent when it finalizes.
    Stats(Stats),
    /// More of its timeline.
    Trace(Vec<Span>),
    /// A mistake that the program survives. `mpirun` warns of each kind once for the whole job.
    Tolerated {
        /// The same for all mistakes of a kind.
        kind: String,
        /// What to print.
        message: String,
    },
}

/// One rank's totals.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// Nanoseconds from initialisation to finalisation.
    pub elapsed: u64,
    /// Nanoseconds that its threads spent waiting, for each call that did.
    pub waiting: Vec<Counter>,
    /// Counts that add up over ranks.
    pub totals: Vec<Counter>,
    /// High-water marks.
    pub peaks: Vec<Counter>,
}

/// A named number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// What it counts.
    pub name: String,
    /// The count.
    pub value: u64,
}

/// A time that one thread spent waiting in a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The call.
    pub call: String,
    /// The thread, numbered within the rank.
    pub thread: u32,
    /// Nanoseconds since 1970, by the clock of the rank's host.
    pub start: u64,
    /// Nanoseconds.
    pub duration: u64,
}

impl Command {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Reads a whole message.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        decode(bytes)
    }
}

impl Report {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Reads a whole message.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        decode(bytes)
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("postcard encodes every derived type")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (message, rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(message)
}
