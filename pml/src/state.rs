//! All of an engine but its transports, so that their polls can change it.

use oxmpi_btl::{Busy, Fault, Rank, RemoteKey};
use oxmpi_tuning::pml::Pml;
use slab::Slab;

use crate::budget::Budget;
use crate::config::Config;
use crate::hash::Map;
use crate::log::ChoiceLog;
use crate::matching::{Posted, Unexpected};
use crate::message::Message;
use crate::operation::Operations;
use crate::peer::Peers;
use crate::room_prefetch::RoomPrefetch;
use crate::storage::Spares;

pub(crate) struct State {
    pub(crate) rank: Rank,
    /// Peers from this number on are of other jobs.
    pub(crate) job_size: u32,
    pub(crate) peers: Peers,
    pub(crate) operations: Operations,
    pub(crate) posted: Posted,
    pub(crate) room_prefetch: RoomPrefetch,
    pub(crate) unexpected: Unexpected,
    pub(crate) messages: Slab<Message>,
    /// The messages whose data is still with their sender, by sender and send id, for recalls.
    pub(crate) remote_messages: Map<(Rank, u32), u32>,
    /// The sends whose data is exposed, and which so may yet ask this rank to copy.
    pub(crate) exposed_sends: u32,
    pub(crate) spares: Spares,
    pub(crate) budget: Budget,
    pub(crate) counts: Counts,
    pub(crate) tuning: Pml,
    pub(crate) log: ChoiceLog,
    /// The transport that is being polled.
    pub(crate) polled: usize,
    /// Calls to each peer's transport, which are made before the engine's own call returns.
    pub(crate) deferred: Vec<(Rank, DeferredCall)>,
    /// What a poll found wrong.
    pub(crate) fault: Option<Fault>,
}

pub(crate) enum DeferredCall {
    Revoke(RemoteKey),
    RendezvousEnded,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) held: u64,
    pub(crate) stalls: [u64; Busy::ALL.len()],
    pub(crate) most_unexpected: usize,
}

impl State {
    pub(crate) fn new(rank: Rank, job_size: u32, config: &Config) -> Self {
        Self {
            rank,
            job_size,
            peers: Peers::new(job_size, config.most_credit() - config.credit(job_size)),
            operations: Operations::default(),
            posted: Posted::default(),
            room_prefetch: RoomPrefetch::default(),
            unexpected: Unexpected::default(),
            messages: Slab::new(),
            remote_messages: Map::default(),
            exposed_sends: 0,
            spares: Spares::new(&config.tuning),
            budget: Budget::new(config, job_size),
            counts: Counts::default(),
            tuning: config.tuning,
            log: ChoiceLog::new(config.log.for_rank(rank)),
            polled: 0,
            deferred: Vec::new(),
            fault: None,
        }
    }
}
