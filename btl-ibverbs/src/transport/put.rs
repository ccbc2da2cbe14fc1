//! Direct transfers: RDMA writes, then a frame that the connection delivers after them.

use oxmpi_btl::{Access, Fault, Put, RemoteKey};
use oxmpi_tuning::log;

use super::link::{Outgoing, State};
use super::{Verbs, registry};
use crate::cache::{Lease, Rights, Span, span};
use crate::ffi::{Operation, Segment};
use crate::send_queues::WorkKind;

impl Verbs {
    fn acquire(&mut self, span: Span, rights: Rights) -> Option<Lease> {
        let len = span.len();
        if len < self.config.tuning.uncached_rdma_from
            && self.cache.allocation_of(&span).is_none()
            && let Err(why) = self.cache.memory().watcher()
        {
            log!(self.log, Protocol, "ibverbs: {len} bytes are copied, since {why}");
            return None;
        }
        let hits = self.cache.counts().hits;
        let lease = self.cache.acquire(span, rights);
        log!(
            self.log,
            Protocol,
            "ibverbs: {len} bytes {}",
            match lease {
                Some(_) if self.cache.counts().hits > hits => "are registered already",
                Some(_) => "are registered afresh",
                None => "cannot be registered, and are copied",
            }
        );
        if let Some(error) = self.cache.take_report() {
            let warning = registry::warning(error, &self.cache, &self.adapter, &self.config);
            self.directory.warn(&warning);
        }
        lease
    }

    /// The key is the memory's address, then its index here above its region's remote key.
    pub(super) fn expose_region(
        &mut self,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        if access != Access::Write {
            return None;
        }
        let lease = self.acquire(span(start, len), Rights::RemoteWrite)?;
        let remote_key = self.cache.region(&lease).remote_key();
        let index = self.exposed.insert(lease) as u64;
        Some(RemoteKey([start.addr() as u64, index << 32 | u64::from(remote_key)]))
    }

    pub(super) fn revoke_region(&mut self, RemoteKey([_, keys]): RemoteKey) {
        if let Some(lease) = self.exposed.try_remove((keys >> 32) as usize) {
            self.cache.release(lease);
        }
    }

    pub(super) fn start_put(&mut self, link: u32, put: Put<'_>) -> Result<bool, Fault> {
        match self.links[link as usize].state {
            State::Active => {}
            State::Unused => self.activate(link)?,
            State::Ending => return Ok(false),
        }
        let rest = span(put.source, put.len);
        let Some(lease) = self.acquire(rest.clone(), Rights::Read) else { return Ok(false) };
        let mut notice = ([0; 32], put.notice.len());
        notice.0[..notice.1].copy_from_slice(put.notice);
        let RemoteKey([target, keys]) = put.key;
        let target = target.wrapping_add(put.offset as u64);
        let outgoing =
            Outgoing { rest, target, remote_key: keys as u32, lease, notice, token: put.token };
        self.links[link as usize].puts.puts.push_back(outgoing);
        self.counts.puts += 1;
        self.counts.put_bytes += put.len as u64;
        self.post_backlog_of(link).map(|()| true)
    }

    /// Posts as much of a link's puts as there is room for, and says whether that was all.
    pub(super) fn post_puts(&mut self, index: u32) -> Result<bool, Fault> {
        loop {
            let link = &mut self.links[index as usize];
            let Some(put) = link.puts.puts.get_mut(link.puts.posted) else { return Ok(true) };
            if put.rest.is_empty() {
                let (notice, len) = put.notice;
                if !self.try_send(index, WorkKind::Notice, &notice[..len])? {
                    return Ok(false);
                }
                self.links[index as usize].puts.posted += 1;
                continue;
            }
            if self.send_queues.admit(&link.usage, false).is_err() {
                return Ok(false);
            }
            let len = put.rest.len().min(link.path.max_message.min(1 << 30) as usize);
            let lkey = self.cache.region(&put.lease).local_key();
            let segment = Segment { addr: put.rest.start as u64, length: len as u32, lkey };
            let operation = Operation::Write { address: put.target, key: put.remote_key };
            put.rest.start += len;
            put.target = put.target.wrapping_add(len as u64);
            self.counts.writes += 1;
            let work = self.record(index, WorkKind::Write, false);
            // SAFETY: the caller of `put` keeps the source until its notice, which follows, completes.
            unsafe { self.post(work, segment, operation) }?;
        }
    }

    /// Ends the oldest put of a link, whose notice has completed, and returns its token.
    pub(super) fn finish_put(&mut self, link: u32) -> Option<u64> {
        let queue = &mut self.links[link as usize].puts;
        let put = queue.puts.pop_front()?;
        queue.posted -= 1;
        self.cache.release(put.lease);
        Some(put.token)
    }
}
