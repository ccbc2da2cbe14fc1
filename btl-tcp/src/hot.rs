//! Picks the peers whose sockets are worth reading without asking epoll first.
//!
//! That saves a system call for each message, and a wake-up call in the kernel as it arrives. It
//! costs one call for each such socket in every poll, so it pays only when they are few.

use oxmpi_btl::Rank;

/// Up to two peers: one partner, or both neighbours in a ring.
pub type Few = [Option<Rank>; 2];

/// The reads after which the choice is made again.
const ROUND: u32 = 16;

#[derive(Default)]
pub struct Tally {
    reads: u32,
    peers: Few,
    is_crowded: bool,
}

impl Tally {
    /// Counts a read that found data.
    #[inline]
    pub fn count(&mut self, peer: Rank) {
        self.reads += 1;
        match self.peers.iter_mut().find(|slot| slot.is_none_or(|known| known == peer)) {
            Some(slot) => *slot = Some(peer),
            None => self.is_crowded = true,
        }
    }

    /// At the end of a round, the peers that should be hot in the next.
    #[inline]
    pub fn verdict(&mut self) -> Option<Few> {
        let round = (self.reads >= ROUND).then(|| std::mem::take(self))?;
        Some(if round.is_crowded { Few::default() } else { round.peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_or_two_steady_peers_become_hot() {
        let mut tally = Tally::default();
        let mut round = |peers: &[Rank]| {
            for &peer in peers.iter().cycle().take(ROUND as usize) {
                assert_eq!(tally.verdict(), None);
                tally.count(peer);
            }
            tally.verdict().unwrap()
        };
        assert_eq!(round(&[4]), [Some(4), None]);
        assert_eq!(round(&[1, 2, 3]), [None, None]);
        assert_eq!(round(&[7, 5]), [Some(7), Some(5)]);
    }
}
