//! Flow control: charging unexpected messages to the [budget](crate::budget), giving credit back,
//! fetching held messages, and lending.

use std::mem;

use oxmpi_btl::{Fault, Rank};

use crate::backlog::Control;
use crate::budget::{Charge, cost};
use crate::engine::{Effort, Engine};
use crate::state::State;
use crate::wire::Frame;

impl Engine {
    /// Whether [`lend_credit`](Self::lend_credit) would lend now.
    pub fn is_withholding_credit(&self) -> bool {
        self.state.least_need().is_some()
    }

    /// Makes room beyond the budget for held messages that wait only for that, and says whether it
    /// did. They move at the next [`progress`](Self::progress).
    ///
    /// The first call lends one more budget, and each later one doubles the loan, up to
    /// [`Config::lending_ceiling`](crate::Config::lending_ceiling). It is never taken back, since a
    /// program that needed it once is likely to again.
    pub fn lend_credit(&mut self) -> bool {
        let state = &mut self.state;
        let Some(need) = state.least_need() else { return false };
        state.budget.lend(need);
        for sender in mem::take(&mut state.budget.waiting) {
            state.peers[sender].awaits_room = false;
            state.fetch_held(sender);
        }
        state.release_credit();
        true
    }

    /// Polls if a message of `len` bytes would be held, once for each time that credit runs out. A
    /// program that starts many sends in a row would not otherwise see the credit that has come.
    #[inline]
    pub(crate) fn poll_for_credit(&mut self, to: Rank, len: usize) -> Result<(), Fault> {
        let peer = self.state.peers.known_or_blank(to);
        if peer.is_routed
            && len <= peer.route.eager
            && peer.spent + cost(len) > self.state.budget.most_credit
            && !mem::replace(&mut peer.has_polled_for_credit, true)
        {
            self.has_unreported_moves = self.progress(Effort::Full)?;
        }
        Ok(())
    }

    /// Stops giving credit back, which peers do not need, and may not be there for, once this rank
    /// is finalizing.
    pub fn stop_crediting(&mut self) {
        self.state.budget.is_closed = true;
    }
}

impl State {
    /// Notes that an eager message no longer needs its credit.
    #[inline(always)]
    pub(crate) fn owe(&mut self, sender: Rank, len: usize) {
        if self.peers[sender].owe(len, self.budget.credit) {
            self.repay(sender);
        }
    }

    #[cold]
    pub(crate) fn repay(&mut self, sender: Rank) {
        let peer = &mut self.peers[sender];
        let bytes = mem::replace(&mut peer.owed, peer.owed_offset) - peer.owed_offset;
        if !self.budget.is_closed && !peer.has_departed {
            self.peers.backlog(sender).control.push_back(Control::Frame(Frame::Credit { bytes }));
        }
    }

    /// Raises the credit of a sender by what a message has lacked, if there is room.
    #[cold]
    pub(crate) fn grant(&mut self, sender: Rank, len: usize) {
        let room = self.peers.ungranted - self.peers[sender].granted;
        // Another job's senders start with a credit of their own.
        if sender < self.job_size
            && cost(len) <= room.min(self.budget.grantable).min(self.budget.pool_left)
        {
            self.peers[sender].granted += cost(len);
            self.budget.grantable -= cost(len);
            self.budget.pool_left -= cost(len);
            self.owe(sender, len);
        }
    }

    /// Accounts for an eager message that has to be stored.
    #[inline]
    pub(crate) fn charge_eager(&mut self, sender: Rank, len: usize) -> Charge {
        if cost(len) > self.budget.pool_left {
            return self.budget.spend(Charge::Credit, cost(len));
        }
        self.owe(sender, len);
        self.budget.spend(Charge::Pool, cost(len))
    }

    /// Accounts for a message that came with no credit, if there is room to store it.
    pub(crate) fn charge_held(&mut self, sender: Rank, len: usize) -> Option<Charge> {
        let reserve_used = &mut self.peers[sender].reserve_used;
        let charge = if cost(len) <= self.budget.pool_left {
            Charge::Pool
        } else if *reserve_used + cost(len) <= self.budget.credit {
            *reserve_used += cost(len);
            Charge::Reserve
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
            Charge::Credit => self.owe(sender, len),
            Charge::Reserve => self.peers[sender].reserve_used -= cost(len),
        }
        self.budget.used -= cost(len);
        if !self.budget.waiting.is_empty() {
            self.serve_waiting(sender);
        }
    }

    /// The pool goes to the senders that have waited for it, in turn.
    #[cold]
    fn serve_waiting(&mut self, refunded: Rank) {
        while let Some(sender) = self.budget.waiting.pop_front() {
            if self.budget.held.oldest(sender).is_none() {
                self.peers[sender].awaits_room = false;
            } else if self.fetch_oldest_held(sender) {
                self.budget.waiting.push_back(sender);
            } else {
                self.budget.waiting.push_front(sender);
                break;
            }
        }
        self.fetch_held(refunded);
    }

    /// Fetches held messages of `sender` while there is room, and has the rest wait.
    pub(crate) fn fetch_held(&mut self, sender: Rank) {
        while self.fetch_oldest_held(sender) {}
        if self.budget.held.oldest(sender).is_some()
            && !mem::replace(&mut self.peers[sender].awaits_room, true)
        {
            self.budget.waiting.push_back(sender);
        }
    }

    /// Says whether there was one, and room for it.
    fn fetch_oldest_held(&mut self, sender: Rank) -> bool {
        let Some(id) = self.budget.held.oldest(sender) else { return false };
        let len = self.messages[id as usize].envelope.len;
        let Some(charge) = self.charge_held(sender, len) else { return false };
        self.messages[id as usize].charge = charge;
        let rts = self.unlist_rts(id);
        let receive = self.start_filling(id);
        self.match_rts(receive, rts);
        true
    }

    /// The cost of the cheapest message that waits for room, if lending can make that much.
    fn least_need(&self) -> Option<usize> {
        let budget = &self.budget;
        let heads = budget.waiting.iter().filter_map(|&sender| budget.held.oldest(sender));
        let least = heads.map(|id| cost(self.messages[id as usize].envelope.len)).min()?;
        (budget.lendable > 0 && least <= budget.pool_left + budget.lendable).then_some(least)
    }

    /// Moves stored messages from their senders' credit to the pool. Otherwise every later message
    /// of those senders would be held, and take a round trip.
    fn release_credit(&mut self) {
        let mut released = Vec::new();
        for (_, message) in self.messages.iter_mut().filter(|(_, it)| it.charge == Charge::Credit) {
            let Some(left) = self.budget.pool_left.checked_sub(cost(message.envelope.len)) else {
                break;
            };
            (self.budget.pool_left, message.charge) = (left, Charge::Pool);
            released.push((message.envelope.peer, message.envelope.len));
        }
        released.into_iter().for_each(|(sender, len)| self.owe(sender, len));
    }
}
