//! The handshake's one datagram.

use oxmpi_btl::Rank;
use siphasher::sip::SipHasher24;

use super::{Endpoint, Stage};
use crate::address::{Card, take};

/// Marks datagrams as this job's, without putting the job's secret on the wire.
#[derive(Clone, Copy)]
pub struct Seal(pub [u8; 16]);

impl Seal {
    fn of(self, bytes: &[u8]) -> u64 {
        SipHasher24::new_with_key(&self.0).hash(bytes)
    }

    /// The key with which adapters drop other jobs' datagrams. Those with the top bit set are
    /// reserved for privileged users.
    pub fn queue_key(self) -> u32 {
        self.of(b"queue key") as u32 >> 1
    }

    /// A 24-bit first sequence number, so that a packet meant for an earlier job's queue pair of
    /// the same number is out of sequence.
    pub fn first_packet(self, from: Rank, to: Rank) -> u32 {
        self.of(&[from.to_le_bytes(), to.to_le_bytes()].concat()) as u32 >> 8
    }
}

/// Names the sender's end of a connection. It carries the sender's card, so that answering takes
/// no call to the launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub from: Rank,
    pub to: Rank,
    pub endpoint: Endpoint,
    pub stage: Stage,
    pub card: Card,
}

impl Hello {
    pub const LEN: usize = 17 + Card::LEN + 8;

    pub fn encode(&self, seal: Seal) -> Vec<u8> {
        let words = [self.from, self.to, self.endpoint.queue_pair, self.endpoint.first_packet];
        let mut bytes = words.map(u32::to_le_bytes).concat();
        bytes.push(self.stage as u8);
        bytes.extend(self.card.encode());
        bytes.extend(seal.of(&bytes).to_le_bytes());
        bytes
    }

    /// Reads a datagram, unless it is not from this job.
    pub fn decode(bytes: &[u8], seal: Seal) -> Option<Self> {
        let (mut body, mark) = bytes.split_last_chunk()?;
        if u64::from_le_bytes(*mark) != seal.of(body) {
            return None;
        }
        let mut word = || take(&mut body).map(u32::from_le_bytes);
        let (from, to) = (word()?, word()?);
        let endpoint = Endpoint { queue_pair: word()?, first_packet: word()? };
        let [stage] = take(&mut body)?;
        let stage = *[Stage::Asking, Stage::Joined, Stage::Open].get(usize::from(stage))?;
        Some(Self { from, to, endpoint, stage, card: Card::decode(body)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::tests::native;
    use crate::seeded::Seeded;

    #[test]
    fn only_an_intact_datagram_of_this_job_is_read() {
        let (seal, mut seeded) = (Seal([7; 16]), Seeded(3));
        let endpoint = Endpoint { queue_pair: 77, first_packet: seal.first_packet(1, 2) };
        let card = Card { address: native(3), doorbell: 5 };
        for stage in [Stage::Asking, Stage::Joined, Stage::Open] {
            let hello = Hello { from: 1, to: 2, endpoint, stage, card };
            let bytes = hello.encode(seal);
            assert_eq!((bytes.len(), Hello::decode(&bytes, seal)), (Hello::LEN, Some(hello)));
            assert_eq!(Hello::decode(&bytes, Seal([8; 16])), None);
            assert!((0..1000).all(|_| Hello::decode(&seeded.damage(&bytes), seal).is_none()));
        }
    }

    #[test]
    fn derived_numbers_fit_their_fields() {
        for seal in (0..=255).map(|byte| Seal([byte; 16])) {
            assert!(seal.queue_key() < 1 << 31 && seal.first_packet(0, 1) < 1 << 24);
        }
    }
}
