//! Polling, sleeping, and failed completions.

use std::io;

use oxmpi_btl::{Armed, Fault, Flow, Rank, Receiver};

use super::link::{Goodbye, State};
use super::send::GOODBYE;
use super::{NO_LINK, Verbs};
use crate::ffi::Completion;
use crate::send_queues::{WorkId, WorkKind};

impl Verbs {
    #[inline]
    pub(super) fn progress(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let moved = self.fetch()? && self.take_completions(receiver)?;
        self.timers.polls_left = self.timers.polls_left.saturating_sub(1);
        if self.timers.polls_left == 0 || self.handshakes.deadline().is_some() {
            self.run_timers()?;
        }
        Ok(moved)
    }

    #[inline]
    fn fetch(&mut self) -> Result<bool, Fault> {
        self.adapter.completions.fetch().map_err(|error| self.port_fault(error))
    }

    fn take_completions(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut moved = std::mem::take(&mut self.has_refused);
        while let Some(completion) = self.adapter.completions.take() {
            let work = WorkId::from_id(completion.id);
            moved |= work.kind != WorkKind::Probe;
            if completion.has_failed() {
                self.check_failure(work, &completion)?;
            }
            match (work.kind, work.buffer) {
                (WorkKind::Receive, Some(buffer)) => {
                    if self.deliver(buffer, &completion, receiver)? == Flow::Pause {
                        break;
                    }
                }
                (WorkKind::DatagramReceive, Some(buffer)) => {
                    self.receive_datagram(buffer, completion.len)?;
                }
                (WorkKind::DatagramSend, Some(buffer)) => {
                    self.free_datagrams.push(buffer);
                    self.send_datagrams()?;
                }
                _ => self.retire(work, receiver),
            }
        }
        if !self.backlog.is_empty() {
            self.post_backlog()?;
        }
        Ok(moved)
    }

    #[inline]
    fn deliver(
        &mut self,
        buffer: u16,
        completion: &Completion,
        receiver: &mut dyn Receiver,
    ) -> Result<Flow, Fault> {
        let immediate = completion.immediate.unwrap_or(u32::MAX);
        let peer = immediate & !GOODBYE;
        let index = self.link_of.get(peer as usize).copied().unwrap_or(NO_LINK);
        let link = self.links.get(index as usize).filter(|link| {
            link.pair.number() == completion.queue_pair
                && (1..=self.adapter.pools.frame).contains(&completion.len)
        });
        let Some(link) = link else {
            return Err(self.queue_pair_fault(completion.queue_pair, "a frame is malformed"));
        };
        if link.state == State::Unused {
            self.activate(index)?;
        }
        let flow = if immediate & GOODBYE == 0 {
            self.counts.frames_received += 1;
            self.counts.frame_bytes_received += completion.len as u64;
            // SAFETY: the adapter has filled that much, and gets the buffer back only below.
            let frame = unsafe {
                std::slice::from_raw_parts(self.adapter.frames.start(buffer), completion.len)
            };
            receiver.frame(peer, frame)
        } else {
            self.receive_goodbye(index)?;
            Flow::Continue
        };
        self.adapter.recycle(buffer).map_err(|error| self.port_fault(error))?;
        Ok(flow)
    }

    #[inline]
    fn retire(&mut self, work: WorkId, receiver: &mut dyn Receiver) {
        self.send_queues.retire(&mut self.links[work.owner as usize].usage, work);
        if work.kind == WorkKind::Goodbye {
            self.advance_close(work.owner, |link| link.goodbye = Goodbye::Done);
        } else if work.kind == WorkKind::Notice
            && let Some(token) = self.finish_put(work.owner)
        {
            receiver.put_done(token);
        }
    }

    /// Ignores a failed completion that does no harm. Any other is a fault.
    #[cold]
    fn check_failure(&mut self, work: WorkId, completion: &Completion) -> Result<(), Fault> {
        let status = completion.describe(&self.adapter.device);
        let link = match work.kind {
            WorkKind::Receive | WorkKind::DatagramReceive => {
                return Err(self.queue_pair_fault(completion.queue_pair, &status));
            }
            WorkKind::DatagramSend => {
                return Err(self.peer_fault(work.owner, "send a connection request to", status));
            }
            _ => &self.links[work.owner as usize],
        };
        // Having had our goodbye and said its own, a peer may exit before its adapter has
        // acknowledged everything.
        if link.has_received_goodbye && link.puts.is_empty() {
            return Ok(());
        }
        let peer = link.peer;
        self.check_events()?;
        Err(if completion.suggests_a_lost_peer() {
            let message = format!(
                "lost {}: {status}; it has probably died, or the fabric has failed",
                self.describe_route(peer)
            );
            Fault::lost(peer, message)
        } else {
            self.peer_fault(peer, "send to", status)
        })
    }

    /// A queue pair that has failed may refuse a request before its completion has been polled.
    #[cold]
    pub(super) fn explain_refused_post(&self, peer: Rank, error: io::Error) -> Fault {
        let lost = Fault::lost(
            peer,
            format!("lost {}: cannot post a send: {error}", self.describe_route(peer)),
        );
        self.check_events().err().unwrap_or(lost)
    }

    #[cold]
    fn queue_pair_fault(&self, number: u32, cause: &str) -> Fault {
        match self.links.iter().find(|link| link.pair.number() == number) {
            Some(link) => self.peer_fault(link.peer, "receive from", cause),
            None => self.port_fault(cause),
        }
    }

    fn check_events(&self) -> Result<(), Fault> {
        match self.adapter.device.next_failure(self.adapter.port.number) {
            Ok(None) => Ok(()),
            Ok(Some(event)) => Err(match event.queue_pair {
                Some(number) => self.queue_pair_fault(number, &event.name),
                None => self.port_fault(event.name),
            }),
            Err(error) => Err(self.port_fault(error)),
        }
    }

    fn run_timers(&mut self) -> Result<(), Fault> {
        let (now, tuning) = (self.now(), self.config.tuning);
        // A rank that polls rarely reads the clock every time, or its checks would be rarer still.
        let is_rare =
            now - std::mem::replace(&mut self.timers.last_read, now) > tuning.check_every / 16;
        self.timers.polls_left = if is_rare { 1 } else { tuning.polls_per_clock };
        if self.handshakes.deadline().is_some() {
            self.retry_handshakes()?;
        }
        if now < self.timers.due {
            return Ok(());
        }
        self.timers.due = now + tuning.check_every;
        self.check_events()?;
        self.cache.forget_changed();
        for _ in 0..self.links.len().min(tuning.probes as usize) {
            self.timers.next_probed = (self.timers.next_probed + 1) % self.links.len();
            self.probe(self.timers.next_probed as u32)?;
        }
        Ok(())
    }

    pub(super) fn prepare_to_sleep(&mut self) -> Result<Armed, Fault> {
        // Either kind of event, left unread, would keep the descriptor readable.
        self.check_events()?;
        self.adapter.completions.consume_wake_ups();
        self.run_timers()?;
        self.adapter.completions.request_wake_up().map_err(|error| self.port_fault(error))?;
        if self.fetch()? {
            return Ok(Armed::Ready);
        }
        let timers = (self.unfinished > 0).then_some(self.timers.due);
        Ok(match timers.into_iter().chain(self.handshakes.deadline()).min() {
            Some(when) => Armed::IdleFor(when.saturating_sub(self.now())),
            None => Armed::Idle,
        })
    }
}
