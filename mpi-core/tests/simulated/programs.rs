//! Random programs that every rank can work out from a seed, and that check themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use oxmpi_btl::sim::Random;
use oxmpi_core::simulation::{completion, pause};
use oxmpi_core::{ANY_TAG, Address, Comm, Mode, Peer};

use crate::collectives::FORMS;
use crate::oracle::{self, Case, Kind};
use crate::support::words;

const LONGEST: usize = 400;

#[derive(Clone, Copy)]
struct Message {
    number: usize,
    from: usize,
    to: usize,
    tag: i32,
    words: usize,
    synchronous: bool,
}

impl Message {
    fn data(&self) -> Vec<u64> {
        let mut random = Random::new(self.number as u64);
        (0..self.words).map(|_| random.bits()).collect()
    }
}

/// Random messages, and then a few random collectives, with messages still under way during those.
pub async fn mixed(world: Arc<Comm>, seed: u64) {
    let mut shared = Random::new(seed);
    let calls: Vec<_> = (0..3)
        .map(|_| Case::random(shared.pick(&Kind::ALL), &FORMS, &[0, 1, 9, 80], &mut shared))
        .collect();
    messages(&world, shared.bits(), async || oracle::check(&world, calls[0]).await).await;
    for &case in &calls[1..] {
        oracle::check(&world, case).await;
    }
}

/// Checks that each of many messages arrives once, whole, and in MPI's order. Each rank runs
/// `meanwhile` at a random point among its sends and receives.
pub async fn messages(world: &Arc<Comm>, seed: u64, meanwhile: impl AsyncFnOnce()) {
    let (rank, size) = (world.rank(), world.size());
    let mut shared = Random::new(seed);
    let (count, hot) = (shared.below(60), shared.below(size));
    let all: Vec<_> = (0..count)
        .map(|number| Message {
            number,
            from: shared.below(size),
            to: if shared.chance(50) { hot } else { shared.below(size) },
            tag: shared.below(3) as i32,
            words: shared.pick(&[0, 1, 1, 7, 13, 60, LONGEST]),
            synchronous: shared.chance(10),
        })
        .collect();

    // A rank keeps to one kind of wildcard, so that its receives match whatever the timing.
    let mut own = Random::new(shared.bits() ^ rank as u64);
    let (any_source, any_tag) = (own.chance(50), own.chance(50));
    let mut outgoing: Vec<_> =
        all.iter().filter(|it| it.from == rank).map(|it| (it, it.data())).collect();
    let mut incoming: Vec<_> =
        all.iter().filter(|it| it.to == rank).map(|it| (it, vec![0; LONGEST])).collect();
    for index in 1..incoming.len() {
        incoming.swap(index, own.below(index + 1));
    }

    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    let posts = outgoing.len() + incoming.len();
    let (interlude, mut meanwhile) = (own.below(posts + 1), Some(meanwhile));
    for post in 0..=posts {
        if let Some(meanwhile) = meanwhile.take_if(|_| post == interlude) {
            meanwhile().await;
        }
        pause(own.pick(&[0, 0, 0, 1, 30])).await;
        let sends_next = receives.len() == incoming.len() || own.chance(60);
        if let Some((message, data)) = outgoing.get_mut(sends.len()).filter(|_| sends_next) {
            let mode = if message.synchronous { Mode::Synchronous } else { Mode::Standard };
            let address = Address { peer: Peer::Rank(message.to), tag: message.tag, signature: 0 };
            // SAFETY: the data is left alone until the request has ended.
            sends.push(unsafe { world.isend(words(data), address, mode) }.unwrap());
        } else if let Some((message, room)) = incoming.get_mut(receives.len()) {
            let peer = if any_source { Peer::Any } else { Peer::Rank(message.from) };
            let address =
                Address { peer, tag: if any_tag { ANY_TAG } else { message.tag }, signature: 0 };
            // SAFETY: the room is left alone until the request has ended.
            receives.push(unsafe { world.irecv(words(room), address) }.unwrap());
        }
    }

    for (request, (_, data)) in sends.into_iter().zip(&mut outgoing) {
        assert_eq!(completion(world, request).await.error, None);
        // A send that has ended no longer needs its data.
        data.fill(0);
    }
    // Of the messages that a receive could take from a rank, it must get the earliest.
    let mut left: BTreeMap<_, _> =
        all.iter().filter(|it| it.to == rank).map(|it| (it.number, it)).collect();
    for (request, (asked, room)) in receives.into_iter().zip(&incoming) {
        let done = completion(world, request).await;
        assert_eq!(done.error, None);
        let from = if any_source { done.status.source } else { Peer::Rank(asked.from) };
        let fits = |it: &&&Message| Peer::Rank(it.from) == from && (any_tag || it.tag == asked.tag);
        let due = **left.values().find(fits).expect("a message arrived that was never sent");
        assert_eq!((done.status.source, done.status.tag), (from, due.tag));
        assert!(
            room[..done.status.bytes / 8] == due.data(),
            "message {} is wrong or out of order",
            due.number
        );
        left.remove(&due.number);
    }
}

/// Every other rank sends rank 0 `each` messages of 840 bytes, and it wants the last ones first.
/// It calls `consumed` for each that it has received.
pub async fn flood(world: &Arc<Comm>, each: usize, consumed: impl Fn()) {
    let message = |from: usize, index: usize| [(from * each + index) as u64; 105];
    let address = |peer, index| Address {
        peer: Peer::Rank(peer),
        tag: i32::from(index == each - 1),
        signature: 0,
    };
    if world.rank() != 0 {
        let mut messages: Vec<_> = (0..each).map(|index| message(world.rank(), index)).collect();
        let send = |(index, data): (usize, &mut [u64; 105])| {
            // SAFETY: the data is left alone until the request has ended.
            unsafe { world.isend(words(data), address(0, index), Mode::Standard) }.unwrap()
        };
        for request in messages.iter_mut().enumerate().map(send).collect::<Vec<_>>() {
            assert_eq!(completion(world, request).await.error, None);
        }
        return;
    }
    let lasts = (1..world.size()).map(|from| (from, each - 1));
    let rest = (1..world.size()).flat_map(|from| (0..each - 1).map(move |index| (from, index)));
    for (from, index) in lasts.chain(rest) {
        let mut room = [0; 105];
        // SAFETY: the room is left alone until the request has ended.
        let request = unsafe { world.irecv(words(&mut room), address(from, index)) }.unwrap();
        assert_eq!(completion(world, request).await.error, None);
        assert_eq!(room, message(from, index));
        consumed();
    }
}
