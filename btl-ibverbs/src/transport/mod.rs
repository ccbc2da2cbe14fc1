//! The transport itself: it acts on what the handshake, the send queues and the cache decide.

mod adapter;
mod connect;
mod link;
mod open;
mod progress;
mod put;
mod registry;
mod send;

use std::fmt::Display;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use oxmpi_btl::{
    Access, Armed, Directory, Fault, Limits, OneSided, Put, Rank, RawBytesMut, Receiver, Refusal,
    Registration, RemoteKey, Taken, Transport,
};
use oxmpi_tuning::Log;
use slab::Slab;

use crate::address::Card;
use crate::backlog::Backlog;
use crate::cache::{Cache, Lease, span};
use crate::handshake::{Handshakes, JobKey};
use crate::send_queues::SendQueues;
use crate::settings::Config;
use adapter::Adapter;
use link::Link;
pub use open::{describe, is_expected};

/// In `Verbs::link_of`, for a peer that has no connection.
const NO_LINK: u32 = u32::MAX;

/// Frames and direct transfers over reliable connections on one port.
pub struct Verbs {
    // Dropped in order: connections first, which ends all access to the memory that follows.
    links: Vec<Link>,
    cache: Cache<registry::Pinning>,
    adapter: Adapter,

    /// For each rank, its index in `links`.
    link_of: Vec<u32>,
    handshakes: Handshakes,
    free_datagrams: Vec<u16>,
    send_queues: SendQueues,
    /// Holds a frame that is to be sent inline.
    scratch: Box<[u8]>,
    /// The length of the frame between `reserve` and `commit`.
    reserved: usize,
    exposed: Slab<Lease>,
    /// Links that have part of a put or a goodbye to post when there is room.
    backlog: Backlog,
    /// Links that have carried frames and not yet ended in good order.
    unfinished: usize,
    is_closing: bool,
    /// Whether something was refused since a poll last said that anything moved.
    has_refused: bool,
    timers: Timers,
    began: Instant,
    counts: Counts,

    rank: Rank,
    job_key: JobKey,
    config: Config,
    log: Log,
    directory: Arc<dyn Directory>,
}

/// When to read asynchronous events, probe peers, and free unmapped pages.
#[derive(Default)]
struct Timers {
    /// The polls until the clock is read again.
    polls_left: u32,
    last_read: Duration,
    due: Duration,
    next_probed: usize,
}

#[derive(Default)]
struct Counts {
    frames_sent: u64,
    frames_inline: u64,
    frame_bytes_sent: u64,
    frames_received: u64,
    frame_bytes_received: u64,
    puts: u64,
    put_bytes: u64,
    writes: u64,
    datagrams_sent: u64,
    datagrams_ignored: u64,
}

impl Verbs {
    /// The name by which `OXMPI_BTL` knows this transport.
    pub const NAME: &'static str = "ibverbs";

    /// What peers need to reach this rank.
    pub fn card(&self) -> Vec<u8> {
        self.own_card().encode()
    }

    fn own_card(&self) -> Card {
        Card {
            address: self.adapter.port.address,
            ud_pair: self.adapter.ud_pair.number(),
            frame: self.adapter.pools.frame as u32,
        }
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    /// Names `peer` and the port, for messages.
    fn describe_route(&self, peer: Rank) -> String {
        format!("rank {peer} on {} through {}", self.directory.host(peer), self.adapter.port)
    }

    #[cold]
    fn peer_fault(&self, peer: Rank, action: &str, cause: impl Display) -> Fault {
        Fault::new(format!("cannot {action} {}: {cause}", self.describe_route(peer)))
    }

    #[cold]
    fn port_fault(&self, cause: impl Display) -> Fault {
        Fault::new(format!("the RDMA port {} has failed: {cause}", self.adapter.port))
    }
}

impl Transport for Verbs {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn limits(&self) -> Limits {
        let tuning = &self.config.tuning;
        Limits {
            max_frame: self.adapter.pools.frame,
            eager: tuning.eager,
            put_from: Some(tuning.rdma_from),
            poll_is_costly: false,
        }
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        Ok(self.reachable_card(peer)?.is_some())
    }

    #[inline]
    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        let link = self.open_link(peer)?;
        Ok(self.reserve_on(link, len)?)
    }

    #[inline]
    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        self.commit_frame(self.link_of[peer as usize]).map(|()| Taken::Gone)
    }

    #[inline]
    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        self.progress(receiver)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.adapter.wake_ups.as_fd())
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        self.prepare_to_sleep()
    }

    fn disarm(&mut self) {
        self.adapter.completions.consume_wake_ups();
    }

    fn close(&mut self) -> Result<bool, Fault> {
        if !std::mem::replace(&mut self.is_closing, true) {
            (0..self.links.len() as u32).try_for_each(|link| self.end(link))?;
        }
        Ok(self.unfinished == 0)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let (counts, cache) = (&self.counts, self.cache.counts());
        vec![
            ("connections", self.links.len() as u64),
            ("datagrams_sent", counts.datagrams_sent),
            ("datagrams_ignored", counts.datagrams_ignored),
            ("frames_sent", counts.frames_sent),
            ("frames_inline", counts.frames_inline),
            ("frame_bytes_sent", counts.frame_bytes_sent),
            ("frames_received", counts.frames_received),
            ("frame_bytes_received", counts.frame_bytes_received),
            ("puts", counts.puts),
            ("put_bytes", counts.put_bytes),
            ("writes", counts.writes),
            ("registrations", cache.registrations),
            ("registrations_declined", cache.refusals),
            ("cache_hits", cache.hits),
            ("cache_invalidations", cache.invalidations),
            ("cache_evictions", cache.evictions),
            ("registered_bytes", self.cache.bytes() as u64),
            ("pool_bytes", self.adapter.pools.bytes() as u64),
        ]
    }

    fn own_threads(&self) -> usize {
        crate::monitor::threads()
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        Some(self)
    }

    fn registration(&mut self) -> Option<&mut dyn Registration> {
        Some(self)
    }
}

// SAFETY: a reliable connection delivers each frame whole and once, and a put's notice after its
// writes. The put is reported only when that notice has completed.
unsafe impl OneSided for Verbs {
    unsafe fn expose(
        &mut self,
        _: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        self.expose_region(start, len, access)
    }

    fn revoke(&mut self, key: RemoteKey) {
        self.revoke_region(key);
    }

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        let link = self.open_link(peer)?;
        Ok(self.start_put(link, put)?)
    }
}

impl Registration for Verbs {
    unsafe fn adopt(&mut self, start: *mut u8, len: usize) {
        self.cache.adopt(span(start, len));
    }

    fn disown(&mut self, start: *mut u8) {
        self.cache.disown(start.addr());
    }
}
