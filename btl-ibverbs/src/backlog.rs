//! The connections that have work requests to post as soon as there is room.

use std::collections::VecDeque;

/// Connections by index. They share the room, so they take turns at being served first.
#[derive(Default)]
pub struct Backlog(VecDeque<u32>);

impl Backlog {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, link: u32) {
        self.0.push_back(link);
    }

    /// Removes all, in the order in which to serve them. Those that must still wait are pushed again.
    pub fn take(&mut self) -> VecDeque<u32> {
        let mut links = std::mem::take(&mut self.0);
        links.rotate_left(links.len().min(1));
        links
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_link_gets_room_although_the_first_served_always_takes_it_all() {
        let mut backlog = Backlog::default();
        (0..5).for_each(|link| backlog.push(link));
        let served = (0..5).map(|_| {
            let links = backlog.take();
            links.iter().for_each(|&link| backlog.push(link));
            links[0]
        });
        assert_eq!(BTreeSet::from_iter(served).len(), 5);
    }
}
