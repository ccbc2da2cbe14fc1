//! What `OXMPI_LOG` tells of this layer.

use std::collections::BTreeSet;

use oxmpi_btl::Rank;
use oxmpi_tuning::{Log, Topic, log};

/// How a message's data moves, as one of its ends sees it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Eager,
    Held,
    Rendezvous,
    Frames,
    Put,
    Get,
    PutAndGet,
}

/// Tells of each protocol once for each peer and power of two of the length.
pub(crate) struct ChoiceLog {
    log: Log,
    told: BTreeSet<(Rank, Protocol, u32)>,
}

impl ChoiceLog {
    pub(crate) fn new(log: Log) -> Self {
        Self { log, told: BTreeSet::new() }
    }

    pub(crate) fn tells_protocols(&self) -> bool {
        self.log.is_on(Topic::Protocol)
    }

    pub(crate) fn transport(&self, peer: Rank, name: &str) {
        log!(self.log, Transport, "{name} reaches rank {peer}");
    }

    #[inline]
    pub(crate) fn protocol(&mut self, peer: Rank, len: usize, protocol: Protocol) {
        if self.tells_protocols() {
            self.tell(peer, len, protocol);
        }
    }

    #[cold]
    fn tell(&mut self, peer: Rank, len: usize, protocol: Protocol) {
        let (direction, how) = match protocol {
            Protocol::Eager => ("to", "eager"),
            Protocol::Held => ("to", "held for lack of credit"),
            Protocol::Rendezvous => ("to", "rendezvous"),
            Protocol::Frames => ("from", "asked for in frames"),
            Protocol::Put => ("from", "asked for by put"),
            Protocol::Get => ("from", "by get"),
            Protocol::PutAndGet => ("from", "partly by put, partly by get"),
        };
        if self.told.insert((peer, protocol, len.leading_zeros())) {
            log!(self.log, Protocol, "{len} bytes {direction} rank {peer}: {how}");
        }
    }
}
