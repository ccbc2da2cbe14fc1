//! How awkward a simulated network is.

use super::random::Random;
use crate::Limits;

/// The sizes and odds of a [`Network`](super::Network). Start from a constructor and set fields.
///
/// Odds are percentages. Those of refusals must stay under 100, or nothing is ever sent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Decides every choice.
    pub seed: u64,
    /// What each endpoint reports. It has no one-sided access if `put_from` is `None`.
    pub limits: Limits,
    /// The most polls by which any step is put off.
    pub max_delay: usize,
    /// The frames that may be under way from one rank to another. At least 1.
    pub queue: usize,
    /// The frames that may be under way from one rank to all others, if they share buffers.
    pub buffers: Option<usize>,
    /// The odds that a frame on an idle link meets [`Busy::Connecting`](crate::Busy).
    pub connecting: u8,
    /// The odds that a frame or a put meets [`Busy::NoBuffers`](crate::Busy).
    pub no_buffers: u8,
    /// The odds that a frame is [`Taken::Buffered`](crate::Taken). A lent payload is then read
    /// only when it leaves.
    pub buffered: u8,
    /// The odds that a frame is offered to [`Receiver::place`](crate::Receiver::place).
    pub placed: u8,
    /// The odds that exposing memory, a put or a get is declined.
    pub declined: u8,
    /// Whether one-sided access includes gets. Some end at once, and some in a later poll.
    pub has_get: bool,
    /// Whether endpoints are [`InMemory`](crate::InMemory), unless frames can be `buffered`. A peek
    /// sometimes misses a frame, as one does while shared memory hands a ring over.
    pub in_memory: bool,
}

impl Config {
    /// A network that never delays or refuses: the cheapest to run.
    pub const fn calm() -> Self {
        Self {
            seed: 0,
            limits: Limits { max_frame: 8192, eager: 16384, put_from: None, poll_is_costly: false },
            max_delay: 0,
            queue: usize::MAX,
            buffers: None,
            connecting: 0,
            no_buffers: 0,
            buffered: 0,
            placed: 0,
            declined: 0,
            has_get: false,
            in_memory: false,
        }
    }

    /// Tiny frames and queues, with each trouble absent, rare or common as `seed` decides.
    pub fn harsh(seed: u64) -> Self {
        let mut random = Random::new(!seed);
        let in_memory = random.chance(30);
        Self {
            seed,
            limits: Limits {
                max_frame: random.pick(&[Limits::MIN_FRAME, 157, 280, 1024]),
                eager: random.pick(&[64, 100, 512, 2048]),
                put_from: random.pick(&[None, Some(1), Some(600)]),
                poll_is_costly: random.chance(25),
            },
            max_delay: random.pick(&[0, 2, 6, 20]),
            queue: random.pick(&[1, 2, 3, 16]),
            buffers: None,
            connecting: random.pick(&[0, 10, 40]),
            no_buffers: random.pick(&[0, 5, 30]),
            buffered: if in_memory { 0 } else { random.pick(&[0, 10, 60, 60]) },
            placed: random.pick(&[0, 50, 100]),
            declined: random.pick(&[0, 30]),
            has_get: random.chance(50),
            in_memory,
        }
    }
}
