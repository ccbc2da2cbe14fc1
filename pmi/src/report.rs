//! The former home of [`oxmpi_diagnosis`].

pub use oxmpi_diagnosis::*;

/// [`Command::Query`] alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    /// Comes back in the answer.
    pub round: u64,
}

impl Query {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        Command::Query { round: self.round }.encode()
    }

    /// Reads a whole message.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match Command::decode(bytes)? {
            Command::Query { round } => Some(Self { round }),
            Command::LendCredit => None,
        }
    }
}
