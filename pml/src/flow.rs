//! Flow control: what unexpected messages may cost their receiver.
//!
//! A sender spends credit, out of a fixed *window* for each receiver, on every eager message. The
//! receiver owes it back when the message is received, or at once if the message can be charged to
//! the *pool* that all senders share. Without credit, a sender offers the message as *held*, and the
//! receiver fetches it as soon as the pool has room, or the sender has less than a window fetched.
//! So one sender's flood never takes another's minimum, and every envelope can always be matched.

use std::collections::VecDeque;

use oxmpi_btl::Rank;

use crate::Config;
use crate::engine::State;
use crate::matching::Chains;
use crate::message::Body;
use crate::peer::Control;
use crate::wire::Frame;

/// What a message of `len` bytes costs, with its entries in the tables.
#[inline]
pub(crate) const fn cost(len: usize) -> usize {
    len + 192
}

/// What an unexpected message's data counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    /// There is no data here.
    Nothing,
    Pool,
    /// The sender's credit.
    Window,
    /// The sender's allowance for held messages.
    Fetched,
}

pub(crate) struct Budget {
    pub(crate) window: usize,
    pool_left: usize,
    /// The cost of all data here, and the most that it has been.
    pub(crate) used: usize,
    pub(crate) most_used: usize,
    /// Each sender's held messages.
    pub(crate) held: Chains<Rank>,
    starved: VecDeque<Rank>,
    /// Whether this rank is finalizing, so that peers need nothing more and may be gone.
    pub(crate) is_closed: bool,
}

impl Budget {
    pub(crate) fn new(config: &Config, job_size: u32) -> Self {
        Self {
            window: config.window(job_size),
            pool_left: config.pool(),
            used: 0,
            most_used: 0,
            held: Chains::default(),
            starved: VecDeque::new(),
            is_closed: false,
        }
    }

    fn spend(&mut self, charge: Charge, cost: usize) -> Charge {
        self.pool_left -= if charge == Charge::Pool { cost } else { 0 };
        self.used += cost;
        self.most_used = self.most_used.max(self.used);
        charge
    }
}

impl State {
    /// Notes that an eager message no longer needs its credit.
    #[inline(always)]
    pub(crate) fn owe(&mut self, sender: Rank, len: usize) {
        if self.peers[sender].owe(len, self.budget.window) {
            self.repay(sender);
        }
    }

    #[cold]
    pub(crate) fn repay(&mut self, sender: Rank) {
        let bytes = std::mem::take(&mut self.peers[sender].owed);
        if !self.budget.is_closed {
            self.peers.backlog(sender).control.push_back(Control::Frame(Frame::Credit { bytes }));
        }
    }

    /// Accounts for an eager message that has to be stored.
    #[inline]
    pub(crate) fn charge_eager(&mut self, sender: Rank, len: usize) -> Charge {
        if cost(len) > self.budget.pool_left {
            return self.budget.spend(Charge::Window, cost(len));
        }
        self.owe(sender, len);
        self.budget.spend(Charge::Pool, cost(len))
    }

    /// Accounts for a message that came with no credit, if there is room to store it.
    pub(crate) fn charge_held(&mut self, sender: Rank, len: usize) -> Option<Charge> {
        let fetched = &mut self.peers[sender].fetched;
        let charge = if cost(len) <= self.budget.pool_left {
            Charge::Pool
        } else if *fetched + cost(len) <= self.budget.window {
            *fetched += cost(len);
            Charge::Fetched
        } else {
            return None;
        };
        Some(self.budget.spend(charge, cost(len)))
    }

    /// Accounts for the end of a stored message, and spends the room on held ones.
    #[inline]
    pub(crate) fn refund(&mut self, sender: Rank, len: usize, charge: Charge) {
        match charge {
            Charge::Nothing => return,
            Charge::Pool => self.budget.pool_left += cost(len),
            Charge::Window => self.owe(sender, len),
            Charge::Fetched => self.peers[sender].fetched -= cost(len),
        }
        self.budget.used -= cost(len);
        if !self.budget.starved.is_empty() {
            self.feed_starved(sender);
        }
    }

    #[cold]
    fn feed_starved(&mut self, refunded: Rank) {
        self.fetch_held(refunded);
        while let Some(&sender) = self.budget.starved.front()
            && self.fetch_held(sender)
        {
            self.budget.starved.pop_front();
            self.peers[sender].is_starved = false;
        }
    }

    /// Fetches held messages of `sender` while there is room, and says whether none is left.
    pub(crate) fn fetch_held(&mut self, sender: Rank) -> bool {
        while let Some(id) = self.budget.held.oldest(sender) {
            let message = &self.messages[id as usize];
            let (envelope, &Body::Offered(offer)) = (message.envelope, &message.body) else {
                unreachable!("a held message is an offer");
            };
            let Some(charge) = self.charge_held(sender, envelope.len) else {
                if !std::mem::replace(&mut self.peers[sender].is_starved, true) {
                    self.budget.starved.push_back(sender);
                }
                return false;
            };
            self.budget.held.remove(sender, id);
            self.messages[id as usize].charge = charge;
            let receive = self.start_filling(id);
            self.accept(receive, offer);
        }
        true
    }
}
