//! What a rank tells `mpirun` about itself, inside [`FromRank::Report`](crate::control::FromRank).
//!
//! A message of an unknown kind, or a malformed one, decodes to nothing. So a layout never changes:
//! a new one takes a new kind, and a program built for another `mpirun` only goes undiagnosed.

mod codec;
mod sentence;
mod state;
#[cfg(test)]
mod tests;

use codec::{Codec, record};
pub use sentence::{Piece, Sentence};
pub use state::{Action, Listing, Operation, State, Wait};

/// `mpirun` asks for a rank's [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    /// Comes back in the answer. A rank that finds several queries answers only the last.
    pub round: u64,
}

/// A message from a rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// It has been blocked for a while, and nothing has moved. Sent once for each such spell.
    Stalled,
    /// The answer to a [`Query`].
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
}

record! {
    /// One rank's totals.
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
    pub struct Counter {
        /// What it counts.
        pub name: String,
        /// The count.
        pub value: u64,
    }

    /// A time that one thread spent waiting in a call.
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
}

const QUERY: u8 = 1;
const STALLED: u8 = 2;
const STATE: u8 = 3;
const STATS: u8 = 4;
const TRACE: u8 = 5;
const LEFTOVERS: u8 = 6;

impl Query {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        message(QUERY, &[&self.round])
    }

    /// Reads a whole message.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut body = bytes.strip_prefix(&[QUERY])?;
        Some(Self { round: Codec::take(&mut body)? }).filter(|_| body.is_empty())
    }
}

impl Report {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Stalled => message(STALLED, &[]),
            Self::State { round, state } => message(STATE, &[round, state]),
            Self::Leftovers(state) => message(LEFTOVERS, &[state]),
            Self::Stats(stats) => message(STATS, &[stats]),
            Self::Trace(spans) => message(TRACE, &[spans]),
        }
    }

    /// Reads a whole message.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&kind, mut body) = bytes.split_first()?;
        let body = &mut body;
        let report = match kind {
            STALLED => Self::Stalled,
            STATE => Self::State { round: Codec::take(body)?, state: Codec::take(body)? },
            LEFTOVERS => Self::Leftovers(Codec::take(body)?),
            STATS => Self::Stats(Codec::take(body)?),
            TRACE => Self::Trace(Codec::take(body)?),
            _ => return None,
        };
        body.is_empty().then_some(report)
    }
}

fn message(kind: u8, fields: &[&dyn Codec]) -> Vec<u8> {
    let mut bytes = vec![kind];
    fields.iter().for_each(|field| field.put(&mut bytes));
    bytes
}
