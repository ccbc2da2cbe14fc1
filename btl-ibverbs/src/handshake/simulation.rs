//! Many ranks connect at once, over a network that loses, repeats and reorders datagrams.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use fastrand::Rng;

#[derive(Default)]
struct Node {
    handshakes: Handshakes,
    /// For each peer: this rank's queue pair, and the one that it is joined to.
    pairs: BTreeMap<Rank, (Endpoint, Option<Endpoint>)>,
    unsent: BTreeSet<Rank>,
}

#[derive(Clone, Copy, PartialEq)]
enum Planted {
    Nothing,
    /// A request that crosses this rank's own gets a second queue pair.
    ReplacedConnection,
    NoRetries,
}

struct World {
    nodes: Vec<Node>,
    datagrams: Vec<(Rank, Rank, Endpoint, Stage)>,
    pairs_made: u32,
    planted: Planted,
}

impl World {
    fn pair(&mut self, rank: Rank, peer: Rank) -> &mut (Endpoint, Option<Endpoint>) {
        self.nodes[rank as usize].pairs.entry(peer).or_insert_with(|| {
            self.pairs_made += 1;
            (Endpoint { queue_pair: self.pairs_made, first_packet: 0 }, None)
        })
    }

    fn deliver(&mut self, (from, to, endpoint, stage): (Rank, Rank, Endpoint, Stage)) {
        let node = &mut self.nodes[to as usize];
        if node.handshakes.on_datagram(from, endpoint, stage) {
            if self.planted == Planted::ReplacedConnection && stage == Stage::Asking {
                node.pairs.remove(&from);
            }
            assert_eq!(self.pair(to, from).1.replace(endpoint), None, "joined twice");
        }
    }

    /// Does what a rank does in one poll, and tries to send one frame.
    fn step(&mut self, rank: Rank, now: Duration, random: &mut Rng) -> Result<(), &'static str> {
        let node = &mut self.nodes[rank as usize];
        if self.planted != Planted::NoRetries {
            node.handshakes.advance(now);
        }
        if let Some(&peer) = node.unsent.iter().nth(random.usize(..node.unsent.len().max(1))) {
            node.handshakes.want(peer, now);
            if node.handshakes.is_open(peer) {
                node.unsent.remove(&peer);
                let (ours, theirs) = (*self.pair(rank, peer), *self.pair(peer, rank));
                if ours.1 != Some(theirs.0) || theirs.1 != Some(ours.0) {
                    return Err("a frame was lost");
                }
                self.nodes[peer as usize].handshakes.on_frame(rank);
            }
        }
        while let Some((peer, stage)) = self.nodes[rank as usize].handshakes.next_datagram() {
            let endpoint = self.pair(rank, peer).0;
            self.datagrams.push((rank, peer, endpoint, stage));
        }
        Ok(())
    }

    fn is_quiet(&self) -> bool {
        let is_done = |node: &Node| node.unsent.is_empty() && node.handshakes.unsent.is_empty();
        self.datagrams.is_empty() && self.nodes.iter().all(is_done)
    }
}

fn storm(seed: u64, planted: Planted) -> Result<(), &'static str> {
    let mut random = Rng::with_seed(seed);
    let size = 2 + random.usize(..7);
    let (loss, sparsity) = (random.usize(..60), random.usize(..3));
    let nodes = (0..size as Rank).map(|rank| {
        let unsent = (0..size as Rank).filter(|&to| to != rank && random.usize(..3) >= sparsity);
        Node { unsent: unsent.collect(), ..Node::default() }
    });
    let mut world = World { nodes: nodes.collect(), datagrams: Vec::new(), pairs_made: 0, planted };
    for tick in 0..100_000 {
        if world.is_quiet() {
            let has_one_each = world.pairs_made as usize <= size * (size - 1);
            return if has_one_each { Ok(()) } else { Err("a second connection was made") };
        }
        world.step(random.usize(..size) as Rank, Duration::from_millis(tick), &mut random)?;
        if !world.datagrams.is_empty() && random.usize(..3) != 0 {
            let datagram = world.datagrams.swap_remove(random.usize(..world.datagrams.len()));
            if random.usize(..8) == 0 {
                world.datagrams.push(datagram);
            }
            if random.usize(..100) >= loss {
                world.deliver(datagram);
            }
        }
    }
    Err("the ranks never finished")
}

#[test]
fn crossed_requests_make_one_connection_and_lose_no_frame() {
    for seed in 0..1000 {
        assert_eq!(storm(seed, Planted::Nothing), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_simulation_catches_a_replaced_connection_and_a_missing_retry() {
    // A peer ignores a second queue pair, so no frame goes to it: the connection never opens.
    for planted in [Planted::ReplacedConnection, Planted::NoRetries] {
        assert!((0..20).any(|seed| storm(seed, planted) == Err("the ranks never finished")));
    }
}

#[test]
fn a_joined_connection_ignores_another_endpoint() {
    let mut handshakes = Handshakes::default();
    let endpoint = |queue_pair| Endpoint { queue_pair, first_packet: 0 };
    assert!(handshakes.on_datagram(1, endpoint(5), Stage::Asking));
    assert!(!handshakes.on_datagram(1, endpoint(6), Stage::Joined));
    assert!(!handshakes.is_open(1));
}

#[test]
fn a_silent_peer_is_asked_ever_more_slowly_and_reported_once() {
    let warn_after = Duration::from_secs(50);
    let mut handshakes = Handshakes::new(Ibverbs { warn_after, ..Ibverbs::DEFAULT });
    handshakes.want(4, Duration::ZERO);
    let (mut asked, mut reports) = (0, Vec::new());
    while let Some(now) = handshakes.deadline().filter(|&now| now < 3 * warn_after) {
        reports.extend(handshakes.advance(now).map(|peer| (peer, now.as_secs())));
        asked += std::iter::from_fn(|| handshakes.next_datagram()).count();
    }
    assert_eq!(reports, [(4, warn_after.as_secs())]);
    assert!((150..160).contains(&asked), "{asked}");

    assert!(handshakes.on_datagram(4, Endpoint { queue_pair: 1, first_packet: 0 }, Stage::Joined));
    handshakes.advance(3 * warn_after);
    assert_eq!(handshakes.deadline(), None);
}

#[test]
fn a_rank_that_polls_once_a_day_connects_in_its_first_poll() {
    let [mut rare, mut busy] = [(); 2].map(|()| Handshakes::default());
    let endpoint = |queue_pair| Endpoint { queue_pair, first_packet: 0 };
    let day = Duration::from_secs(86_400);
    rare.want(1, Duration::ZERO);
    assert!(busy.on_datagram(0, endpoint(5), rare.next_datagram().unwrap().1));
    let (_, answer) = busy.next_datagram().unwrap();
    busy.advance(day);
    assert!(rare.on_datagram(1, endpoint(6), answer));
    assert_eq!((rare.advance(day), rare.is_open(1)), (None, true));
}
