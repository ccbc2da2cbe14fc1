//! Divides the memory that a rank may lock between its pools and the program's buffers.

use std::fmt;

use oxmpi_tuning::ibverbs::Ibverbs;

/// A cache line for the header of a frame.
const HEADER_ROOM: usize = 64;
const FEWEST_RECEIVES: usize = 8;
/// The room for one connection request, after the 40 bytes that precede every datagram.
pub const DATAGRAM: usize = 128;

/// The limit on locked memory, which registered memory counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memlock(pub Option<usize>);

impl Memlock {
    /// How to raise it.
    pub const REMEDY: &str = "raise it with `ulimit -l unlimited`, memlock in \
        /etc/security/limits.conf, or LimitMEMLOCK in the unit of sshd or slurmd";

    /// The limit that binds this process.
    pub fn current() -> Self {
        const CAP_IPC_LOCK: u64 = 1 << 14;
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let capabilities = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
        if capabilities.is_some_and(|held| held & CAP_IPC_LOCK != 0) {
            return Self(None);
        }
        Self::nominal()
    }

    /// The limit as `ulimit -l` has it. It also binds a container's root, whose capabilities the
    /// kernel does not honour here, so this is the one to name when a registration has failed.
    pub fn nominal() -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Memlock).current;
        Self(limit.and_then(|bytes| bytes.try_into().ok()))
    }

    /// What is left for the program's buffers. An eighth is kept back for the queues of
    /// connections, which adapters also lock.
    pub fn left_beside(self, pools: Pools) -> Option<usize> {
        self.0.map(|limit| (limit - limit / 8).saturating_sub(pools.bytes()))
    }
}

impl fmt::Display for Memlock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(bytes) => write!(out, "the memlock limit (ulimit -l) is {}", Size(bytes)),
            None => out.write_str("there is no memlock limit"),
        }
    }
}

/// A number of bytes, shown in the largest unit that keeps it exact or nearly so.
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        let fits =
            |unit: usize| self.0 >= unit && (self.0.is_multiple_of(unit) || self.0 / unit >= 16);
        match units.into_iter().find(|&(unit, _)| fits(unit)) {
            Some((unit, name)) => write!(out, "{} {name}", self.0 / unit),
            None => write!(out, "{} bytes", self.0),
        }
    }
}

/// The sizes of a rank's pools and queues. None depends on the number of peers or messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pools {
    /// Frames in the shared receive queue. Everything else is in proportion.
    pub receives: usize,
    /// The longest frame.
    pub frame: usize,
}

impl Pools {
    /// The sizes where no limit binds.
    pub fn full(tuning: &Ibverbs) -> Self {
        let frame = tuning.piece.next_multiple_of(HEADER_ROOM) + HEADER_ROOM;
        Self { receives: 1 << tuning.receive_buffers.ilog2(), frame }
    }

    pub fn least(self) -> Self {
        Self { receives: FEWEST_RECEIVES, ..self }
    }

    /// The sizes to try, largest first. All but the last leave half of the limit for other uses.
    pub fn candidates(self, memlock: Memlock) -> impl Iterator<Item = Self> {
        let halve = |pools: &Self| {
            (*pools != pools.least()).then_some(Self { receives: pools.receives / 2, ..*pools })
        };
        std::iter::successors(Some(self), halve).filter(move |&pools| {
            pools == self.least() || memlock.0.is_none_or(|limit| pools.bytes() <= limit / 2)
        })
    }

    pub fn sends(self) -> usize {
        self.receives / 2
    }

    pub fn datagram_receives(self) -> usize {
        self.receives
    }

    pub fn datagram_sends(self) -> usize {
        self.receives.min(64)
    }

    /// How many used receive buffers are posted again at once.
    pub fn refill(self) -> usize {
        (self.receives / 4).min(32)
    }

    /// The depth of each connection's send queue.
    pub fn depth(self) -> usize {
        (self.receives * 2).min(128)
    }

    /// The most work requests that all send queues hold together.
    pub fn requests(self) -> usize {
        self.receives * 16
    }

    /// The completion queue has an entry for every request that can be outstanding, since a failed
    /// connection reports even those that asked for no completion.
    pub fn completions(self) -> usize {
        self.requests() + self.receives + self.datagram_receives() + self.datagram_sends()
    }

    pub fn frame_bytes(self) -> usize {
        (self.receives + self.sends()) * self.frame
    }

    pub fn datagram_bytes(self) -> usize {
        (self.datagram_receives() + self.datagram_sends()) * DATAGRAM
    }

    pub fn bytes(self) -> usize {
        self.frame_bytes() + self.datagram_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pools_shrink_to_half_of_the_limit_and_no_further_than_the_least() {
        let full = Pools::full(&Ibverbs::DEFAULT);
        let first = |limit| full.candidates(Memlock(limit)).next().unwrap();
        assert_eq!(first(None), full);
        assert_eq!(first(Some(8 << 20)).receives, 256);
        assert_eq!(first(Some(1 << 20)).receives, 32);
        assert_eq!(first(Some(0)), full.least());
        assert_eq!(full.candidates(Memlock(None)).last(), Some(full.least()));
    }

    #[test]
    fn sizes_are_shown_as_they_were_set() {
        let shown = [0, 1000, 64 << 10, 1536 << 10, 8 << 20, (20 << 30) + 5].map(Size);
        let expected = ["0 bytes", "1000 bytes", "64 KiB", "1536 KiB", "8 MiB", "20 GiB"];
        assert_eq!(shown.map(|size| size.to_string()), expected);
    }
}
