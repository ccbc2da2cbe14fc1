//! Picks the peers whose sockets are worth reading without asking epoll first.
//!
//! That saves a system call for each message, and a wake-up call in the kernel as it arrives. It
//! costs one call for each such socket in every poll, so it pays only when they are few.

use oxmpi_btl::Rank;

/// Up to two peers: one partner, or both neighbours in a ring.
pub type HotPeers = [Option<Rank>; 2];

#[derive(Default)]
pub struct RecentReads {
    reads: u32,
    peers: HotPeers,
    has_more_peers: bool,
}

impl RecentReads {
    /// Counts a read that found data.
    #[inline]
    pub fn count(&mut self, peer: Rank) {
        self.reads += 1;
        match self.peers.iter_mut().find(|slot| slot.is_none_or(|known| known == peer)) {
            Some(slot) => *slot = Some(peer),
            None => self.has_more_peers = true,
        }
    }

    /// After `round` reads, the peers that should be hot from then on.
    #[inline]
    pub fn choose(&mut self, round: u32) -> Option<HotPeers> {
        let round = (self.reads >= round).then(|| std::mem::take(self))?;
        Some(if round.has_more_peers { HotPeers::default() } else { round.peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_or_two_steady_peers_become_hot() {
        let mut recent = RecentReads::default();
        let mut round = |peers: &[Rank]| {
            for &peer in peers.iter().cycle().take(16) {
                assert_eq!(recent.choose(16), None);
                recent.count(peer);
            }
            recent.choose(16).unwrap()
        };
        assert_eq!(round(&[4]), [Some(4), None]);
        assert_eq!(round(&[1, 2, 3]), [None, None]);
        assert_eq!(round(&[7, 5]), [Some(7), Some(5)]);
    }
}
