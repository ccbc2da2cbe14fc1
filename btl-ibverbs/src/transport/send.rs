//! Posts frames, and whatever had to wait for room.

use oxmpi_btl::{Busy, Fault, RawBytesMut};

use super::Verbs;
use super::link::{Goodbye, State};
use crate::ffi::{Operation, Segment};
use crate::send_queues::{WorkId, WorkKind};

/// A frame's immediate data is its sender's rank, with this bit if it is a goodbye.
pub const GOODBYE: u32 = 1 << 31;

impl Verbs {
    /// Finds room for a frame, in the scratch space if it can go inline.
    #[inline]
    pub(super) fn reserve_on(&mut self, link: u32, len: usize) -> Result<RawBytesMut<'_>, Busy> {
        assert!(len <= self.adapter.pools.frame, "a frame is longer than the transport's limit");
        let start = match self.admit(link, len > self.adapter.inline)? {
            Some(buffer) => self.adapter.frames.start(buffer),
            None => self.scratch.as_mut_ptr(),
        };
        self.reserved = len;
        // SAFETY: either has room for `len` bytes, and is free until `commit`.
        Ok(unsafe { RawBytesMut::new(start, len) })
    }

    #[inline]
    pub(super) fn admit(&mut self, link: u32, buffered: bool) -> Result<Option<u16>, Busy> {
        let usage = &self.links[link as usize].usage;
        self.send_queues.admit(usage, buffered).inspect_err(|_| self.has_refused = true)
    }

    #[inline]
    pub(super) fn commit_frame(&mut self, link: u32) -> Result<(), Fault> {
        match self.links[link as usize].state {
            State::Active => {}
            State::Unused => self.activate(link)?,
            // The peer has finalized, so this is at most a credit that it has no use for.
            State::Ending => return Ok(()),
        }
        self.counts.frames_sent += 1;
        self.counts.frame_bytes_sent += self.reserved as u64;
        self.counts.frames_inline += u64::from(self.reserved <= self.adapter.inline);
        self.post_reserved(link, WorkKind::Frame)
    }

    #[inline]
    fn post_reserved(&mut self, link: u32, kind: WorkKind) -> Result<(), Fault> {
        let (len, inline) = (self.reserved, self.reserved <= self.adapter.inline);
        let work = self.record(link, kind, !inline);
        let segment = match work.buffer {
            Some(buffer) => self.adapter.frames.segment(buffer, len),
            None => {
                let addr = self.scratch.as_ptr().expose_provenance() as u64;
                Segment { addr, length: len as u32, lkey: 0 }
            }
        };
        let immediate = self.rank | if kind == WorkKind::Goodbye { GOODBYE } else { 0 };
        // SAFETY: the scratch space goes inline, and a buffer is reserved until its completion.
        unsafe { self.post(work, segment, Operation::Send { immediate, inline }) }
    }

    /// Sends a frame of the transport's own, and says whether there was room.
    pub(super) fn try_send(
        &mut self,
        link: u32,
        kind: WorkKind,
        bytes: &[u8],
    ) -> Result<bool, Fault> {
        let Ok(mut room) = self.reserve_on(link, bytes.len()) else { return Ok(false) };
        room.put(bytes.into());
        self.post_reserved(link, kind).map(|()| true)
    }

    #[inline]
    pub(super) fn record(&mut self, link: u32, kind: WorkKind, buffered: bool) -> WorkId {
        self.send_queues.record(&mut self.links[link as usize].usage, link, kind, buffered)
    }

    /// # Safety
    /// As for [`QueuePair::post`](crate::ffi::QueuePair::post).
    #[inline]
    pub(super) unsafe fn post(
        &self,
        work: WorkId,
        segment: Segment,
        operation: Operation<'_>,
    ) -> Result<(), Fault> {
        let link = &self.links[work.owner as usize];
        // SAFETY: by the caller's promise.
        let posted = unsafe { link.pair.post(work, segment, operation) };
        posted.map_err(|error| self.explain_refused_post(link.peer, error))
    }

    /// Posts a link's puts and then its goodbye, and keeps it in the backlog if some must wait.
    pub(super) fn post_backlog_of(&mut self, index: u32) -> Result<(), Fault> {
        let mut is_clear = self.post_puts(index)?;
        let link = &self.links[index as usize];
        if is_clear && link.state == State::Ending && link.goodbye == Goodbye::Unposted {
            is_clear = self.try_send(index, WorkKind::Goodbye, &[0])?;
            if is_clear {
                self.links[index as usize].goodbye = Goodbye::Posted;
            }
        }
        if !is_clear && !std::mem::replace(&mut self.links[index as usize].is_in_backlog, true) {
            self.backlog.push(index);
        }
        Ok(())
    }

    pub(super) fn post_backlog(&mut self) -> Result<(), Fault> {
        for index in self.backlog.take() {
            self.links[index as usize].is_in_backlog = false;
            self.post_backlog_of(index)?;
        }
        Ok(())
    }

    /// Finds out whether the peer is alive, unless a request that will show it is outstanding.
    /// Its adapter acknowledges an empty write without a key, a buffer or the peer's attention.
    pub(super) fn probe(&mut self, index: u32) -> Result<(), Fault> {
        let link = &self.links[index as usize];
        let is_needed = link.state != State::Unused
            && !link.has_received_goodbye
            && !link.usage.awaits_completion();
        if !is_needed || self.send_queues.admit(&link.usage, false).is_err() {
            return Ok(());
        }
        let work = self.record(index, WorkKind::Probe, false);
        let nothing = Segment { addr: 0, length: 0, lkey: 0 };
        // SAFETY: no memory is involved.
        unsafe { self.post(work, nothing, Operation::Write { address: 0, key: 0 }) }
    }
}
