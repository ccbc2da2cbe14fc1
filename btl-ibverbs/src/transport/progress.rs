//! Polling, sleeping, and what to make of failures.

use std::io;
use std::time::Duration;

use oxmpi_btl::{Armed, Fault, Flow, Rank, Receiver};

use super::send::GOODBYE;
use super::{Goodbye, NO_LINK, State, Verbs};
use crate::budget::FRAME;
use crate::ffi::Completion;
use crate::ledger::{Purpose, Ticket};

/// Polls between looks at the clock.
const POLLS_PER_GLANCE: u32 = 256;
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
/// Few, so that a large idle job puts next to nothing on the fabric.
const PROBES_PER_ROUND: usize = 16;

/// What is done now and then: reading asynchronous events, probing peers, and freeing unmapped pages.
#[derive(Default)]
pub struct Chores {
    polls: u32,
    due: Duration,
    next_probed: usize,
}

impl Verbs {
    #[inline]
    pub(super) fn progress(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let moved = self.fetch()? && self.take_completions(receiver)?;
        self.chores.polls += 1;
        if self.chores.polls >= POLLS_PER_GLANCE || self.handshakes.deadline().is_some() {
            self.mind_the_clock()?;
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
            let ticket = Ticket::from_id(completion.id);
            moved |= ticket.purpose != Purpose::Probe;
            if completion.has_failed() {
                self.excuse(ticket, &completion)?;
            }
            match (ticket.purpose, ticket.buffer) {
                (Purpose::Receive, Some(buffer)) => {
                    if self.deliver(buffer, &completion, receiver)? == Flow::Pause {
                        break;
                    }
                }
                (Purpose::DatagramReceive, Some(buffer)) => {
                    self.hear_datagram(buffer, completion.len)?;
                }
                (Purpose::DatagramSend, Some(buffer)) => {
                    self.free_datagrams.push(buffer);
                    self.send_datagrams()?;
                }
                _ => self.retire(ticket, receiver),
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
            link.pair.number() == completion.queue_pair && (1..=FRAME).contains(&completion.len)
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
            self.hear_goodbye(index)?;
            Flow::Continue
        };
        self.adapter.recycle(buffer).map_err(|error| self.port_fault(error))?;
        Ok(flow)
    }

    #[inline]
    fn retire(&mut self, ticket: Ticket, receiver: &mut dyn Receiver) {
        self.ledger.retire(&mut self.links[ticket.owner as usize].account, ticket);
        if ticket.purpose == Purpose::Goodbye {
            self.step_towards_end(ticket.owner, |link| link.goodbye = Goodbye::Done);
        } else if ticket.purpose == Purpose::Notice
            && let Some(token) = self.finish_put(ticket.owner)
        {
            receiver.put_done(token);
        }
    }

    /// Passes over a failed completion that does no harm. Any other is a fault.
    #[cold]
    fn excuse(&mut self, ticket: Ticket, completion: &Completion) -> Result<(), Fault> {
        let status = completion.describe(&self.adapter.device);
        let link = match ticket.purpose {
            Purpose::Receive | Purpose::DatagramReceive => {
                return Err(self.queue_pair_fault(completion.queue_pair, &status));
            }
            Purpose::DatagramSend => return Err(self.peer_fault(ticket.owner, "call", status)),
            _ => &self.links[ticket.owner as usize],
        };
        // Having had our goodbye and said its own, a peer may exit before its adapter has
        // acknowledged everything.
        if link.has_heard_goodbye && link.puts.is_empty() {
            return Ok(());
        }
        let peer = link.peer;
        self.check_events()?;
        Err(if completion.suggests_a_lost_peer() {
            let message = format!(
                "lost {}: {status}; it has probably died, or the fabric has failed",
                self.way_to(peer)
            );
            Fault::lost(peer, message)
        } else {
            self.peer_fault(peer, "send to", status)
        })
    }

    /// A queue pair that has failed may refuse a request before its completion has been polled.
    #[cold]
    pub(super) fn explain_refused_post(&self, peer: Rank, error: io::Error) -> Fault {
        let lost =
            Fault::lost(peer, format!("lost {}: cannot post a send: {error}", self.way_to(peer)));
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

    fn mind_the_clock(&mut self) -> Result<(), Fault> {
        self.chores.polls = 0;
        if self.handshakes.deadline().is_some() {
            self.retry_handshakes()?;
        }
        let now = self.now();
        if now < self.chores.due {
            return Ok(());
        }
        self.chores.due = now + CHORE_INTERVAL;
        self.check_events()?;
        self.cache.forget_changed();
        for _ in 0..self.links.len().min(PROBES_PER_ROUND) {
            self.chores.next_probed = (self.chores.next_probed + 1) % self.links.len();
            self.probe(self.chores.next_probed as u32)?;
        }
        Ok(())
    }

    pub(super) fn prepare_to_sleep(&mut self) -> Result<Armed, Fault> {
        // Either kind of event, left unread, would keep the descriptor readable.
        self.check_events()?;
        self.adapter.completions.consume_wake_ups();
        self.mind_the_clock()?;
        self.adapter.completions.request_wake_up().map_err(|error| self.port_fault(error))?;
        if self.fetch()? {
            return Ok(Armed::Ready);
        }
        let chores = (self.unfinished > 0).then_some(self.chores.due);
        Ok(match chores.into_iter().chain(self.handshakes.deadline()).min() {
            Some(when) => Armed::IdleFor(when.saturating_sub(self.now())),
            None => Armed::Idle,
        })
    }
}
