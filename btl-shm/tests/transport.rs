//! The transport, with every rank's end in one process.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use oxmpi_btl::conformance::Suite;
use oxmpi_btl::settings::Settings;
use oxmpi_btl::{
    Access, Armed, Flow, Rank, RawBytes, Receiver, Refusal, RemoteKey, Rendezvous, Transport,
};
use oxmpi_btl_shm::{Host, Node, Shm};

fn node(ranks: u32, cma: &str) -> Vec<Box<dyn Transport>> {
    node_with(ranks, &Settings::from_iter([("OXMPI_SHM_CMA", cma)]))
}

fn node_with(ranks: u32, settings: &Settings) -> Vec<Box<dyn Transport>> {
    let ranks = &Vec::from_iter(0..ranks);
    let node = |me| Node { ranks, me, is_crowded: false };
    let host = Host::new(ranks.len()).unwrap();
    let card = host.card();
    std::thread::scope(|threads| {
        let first = threads.spawn(|| Shm::host(host, node(0), settings));
        let others =
            Vec::from_iter(ranks[1..].iter().map(|&me| Shm::join(&card, node(me), settings)));
        let all = [first.join().unwrap()].into_iter().chain(others);
        all.map(|shm| Box::new(shm.unwrap()) as Box<dyn Transport>).collect()
    })
}

fn counter(transport: &dyn Transport, name: &str) -> u64 {
    transport.counters().into_iter().find(|(known, _)| *known == name).unwrap().1
}

/// Checks that each sender's frames count up from 0.
struct InOrder(Vec<u32>);

impl Receiver for InOrder {
    fn frame(&mut self, from: Rank, frame: &[u8]) -> Flow {
        assert_eq!(frame[..4], self.0[from as usize].to_le_bytes());
        self.0[from as usize] += 1;
        // So that rings still hold frames when they are given back.
        Flow::Pause
    }

    fn put_done(&mut self, _: u64) {
        unreachable!("these tests make no puts");
    }
}

/// More ranks than there are rings, who read only when a queue is full.
struct Crowd {
    ranks: Vec<Box<dyn Transport>>,
    sent: Vec<Vec<u32>>,
    received: Vec<InOrder>,
}

impl Crowd {
    const RANKS: usize = 24;

    fn new() -> Self {
        let zeros = || vec![0; Self::RANKS];
        let received = (0..Self::RANKS).map(|_| InOrder(zeros())).collect();
        Self { ranks: node(Self::RANKS as u32, "off"), sent: vec![zeros(); Self::RANKS], received }
    }

    fn send(&mut self, from: usize, to: usize, frames: u32) {
        for _ in 0..frames {
            let serial = self.sent[to][from];
            let padding = &[0; 100][..serial as usize % 100];
            while let Err(refusal) =
                self.ranks[from].send(to as Rank, &serial.to_le_bytes(), padding.into())
            {
                assert!(matches!(refusal, Refusal::Busy(_)), "{refusal:?}");
                self.ranks[to].poll(&mut self.received[to]).unwrap();
                self.ranks[from].poll(&mut self.received[from]).unwrap();
            }
            self.sent[to][from] += 1;
        }
    }

    fn drain(&mut self) {
        for (to, transport) in self.ranks.iter_mut().enumerate() {
            while transport.poll(&mut self.received[to]).unwrap() {}
            assert_eq!(self.received[to].0, self.sent[to]);
        }
    }
}

#[test]
fn it_conforms_without_cma() {
    Suite::new(|ranks| node(ranks, "off")).run().unwrap();
}

#[test]
fn it_conforms_with_cma() {
    Suite::new(|ranks| node(ranks, "on")).run().unwrap();
}

#[test]
fn it_conforms_with_the_least_of_every_parameter() {
    let least = "shm.eager=0,shm.longest_piece=1K,shm.uncached_piece=64,shm.method=uncached,\
                 shm.ring_after=1,shm.ring_review=1,shm.cells_per_peer=0,shm.poll_batch=1,\
                 shm.prefetch=0,shm.spins=0";
    let settings = Settings::from_iter([("OXMPI_TUNE", least)]);
    assert_eq!(node_with(2, &settings)[0].limits().max_frame, 24 + 1024);
    Suite::new(|ranks| node_with(ranks, &settings)).run().unwrap();
}

#[test]
fn only_eight_busy_senders_get_rings_and_all_keep_their_order() {
    let mut crowd = Crowd::new();
    for _ in 0..20 {
        (1..Crowd::RANKS).for_each(|from| crowd.send(from, 0, 50));
    }
    crowd.drain();
    assert_eq!(crowd.ranks.iter().map(|it| counter(&**it, "rings_borrowed")).sum::<u64>(), 8);
}

#[test]
fn a_ring_that_falls_idle_goes_to_another_sender() {
    let mut crowd = Crowd::new();
    (1..=9).for_each(|from| crowd.send(from, 0, 100));
    assert_eq!(counter(&*crowd.ranks[9], "rings_borrowed"), 0);

    // Rank 1 turns to ranks whose rings are all taken, and so keeps reviewing its own.
    (2..=9).for_each(|from| crowd.send(from, 20, 100));
    crowd.send(1, 20, 3000);
    assert_eq!(counter(&*crowd.ranks[1], "rings_returned"), 1);
    crowd.send(1, 0, 10);
    crowd.drain();

    crowd.send(9, 0, 100);
    assert_eq!(counter(&*crowd.ranks[9], "rings_borrowed"), 2);
    crowd.drain();
}

#[test]
fn a_receiver_recalls_the_rings_of_quiet_senders_for_a_busy_one() {
    let mut crowd = Crowd::new();
    (1..=8).for_each(|from| crowd.send(from, 0, 100));
    for _ in 0..40 {
        crowd.send(9, 0, 100);
        crowd.drain();
    }
    assert!((1..=8).all(|quiet| counter(&*crowd.ranks[quiet], "rings_returned") == 1));
    assert_eq!(counter(&*crowd.ranks[9], "rings_borrowed"), 1);
    (1..=8).for_each(|from| crowd.send(from, 0, 100));
    crowd.drain();
}

#[test]
fn cells_come_back_with_a_ring_for_the_next_pair() {
    let mut crowd = Crowd::new();
    // Rank 0 spends all of its cells on eight peers, who then have better senders.
    (1..=8).for_each(|to| crowd.send(0, to, 100));
    assert_eq!(counter(&*crowd.ranks[0], "cell_frames"), 8 * 16);
    (10..17).for_each(|from| crowd.send(from, 1, 100));
    for _ in 0..40 {
        crowd.send(17, 1, 100);
        crowd.drain();
    }
    crowd.send(0, 9, 100);
    assert_eq!(counter(&*crowd.ranks[0], "cell_frames"), 9 * 16);
    crowd.drain();
}

#[test]
fn a_receiver_reads_all_of_a_message_whose_sender_has_not_polled_since() {
    let mut ranks = node_with(2, &Settings::from_iter([("OXMPI_TUNE", "shm.method=cma")]));
    let mut data = vec![0_u8; 1 << 20];
    let (start, len) = (data.as_mut_ptr(), data.len());
    // SAFETY: nothing is transferred.
    let source = unsafe { ranks[1].one_sided().unwrap().expose(0, start, len, Access::Read) };
    let rendezvous =
        Rendezvous { source: source.unwrap(), target: start.addr(), len, is_exchange: false };
    assert_eq!(ranks[0].one_sided().unwrap().share_to_get(1, rendezvous), Some(len));
    ranks[1].poll(&mut InOrder(Vec::new())).unwrap();
    assert!(ranks[0].one_sided().unwrap().share_to_get(1, rendezvous).unwrap() < len);
}

/// Two ranks, of which the first has a ring to the second, and the second sleeps.
fn ring_to_sleeper(sleeps_through_fins: bool) -> Vec<Box<dyn Transport>> {
    let (mut ranks, mut received) = (node(2, "on"), InOrder(vec![0; 2]));
    while counter(&*ranks[0], "rings_borrowed") == 0 {
        ranks[0].send(1, &received.0[0].to_le_bytes(), RawBytes::EMPTY).unwrap();
        while ranks[1].poll(&mut received).unwrap() {}
    }
    if sleeps_through_fins {
        ranks[1].one_sided().unwrap().sleep_through_fins();
    }
    assert_ne!(ranks[1].arm().unwrap(), Armed::Ready);
    ranks
}

#[test]
fn a_fin_wakes_a_sleeper_unless_that_asked_to_sleep_through_it() {
    for sleeps_through_fins in [false, true] {
        let mut ranks = ring_to_sleeper(sleeps_through_fins);
        ranks[0].one_sided().unwrap().send_fin(1, &[0; 24]).unwrap();
        assert_eq!(counter(&*ranks[0], "wake_ups_sent"), u64::from(!sleeps_through_fins));
        ranks[0].send(1, &[0; 24], RawBytes::EMPTY).unwrap();
        assert_eq!(counter(&*ranks[0], "wake_ups_sent"), 1);
    }
}

#[test]
fn a_sleeper_is_woken_when_fins_fill_its_ring() {
    let mut ranks = ring_to_sleeper(true);
    while ranks[0].one_sided().unwrap().send_fin(1, &[0; 24]).is_ok() {}
    assert_eq!(counter(&*ranks[0], "wake_ups_sent"), 1);
}

#[test]
fn long_frames_go_in_cells_for_as_long_as_the_peer_sends_them_back() {
    let mut crowd = Crowd::new();
    // Frames 53 to 99 of each hundred are too long for a slot.
    crowd.send(1, 0, 100);
    assert_eq!(counter(&*crowd.ranks[1], "cell_frames"), 16);
    crowd.drain();
    crowd.send(0, 1, 100);
    assert_eq!(counter(&*crowd.ranks[0], "cell_frames"), 32);
    crowd.drain();
    crowd.send(1, 0, 100);
    assert_eq!(counter(&*crowd.ranks[1], "cell_frames"), 48);
    crowd.drain();
}

#[test]
fn an_empty_ring_has_room_for_any_frame_wherever_the_last_ended() {
    let (mut ranks, mut received) = (node(2, "off"), InOrder(vec![0; 2]));
    let padding = vec![0; ranks[1].limits().max_frame - 4];
    let mut rng = fastrand::Rng::with_seed(1);
    for serial in 0..20_000_u32 {
        // Runs of long frames, which leave the front of the ring, between frames of any length.
        let (random, most) = (rng.usize(..), padding.len());
        let len = if serial % 64 < 40 { most - random % (most / 2) } else { most >> (random % 12) };
        ranks[1].send(0, &serial.to_le_bytes(), padding[..len].into()).unwrap();
        while ranks[0].poll(&mut received).unwrap() {}
    }
    assert_eq!(received.0[1], 20_000);
}

#[test]
fn frames_that_are_written_past_the_cache_arrive_whole() {
    struct Last(Vec<u8>);
    impl Receiver for Last {
        fn frame(&mut self, _: Rank, frame: &[u8]) -> Flow {
            self.0 = frame.into();
            Flow::Continue
        }

        fn put_done(&mut self, _: u64) {}
    }
    let (mut ranks, mut last) = (node(2, "on"), Last(Vec::new()));
    let source = RemoteKey([4096, 1 << 20]);
    let rendezvous = Rendezvous { source, target: 4096, len: 1 << 20, is_exchange: false };
    // Enough transfers for a trial of every method.
    for serial in 0..30 {
        ranks[0].one_sided().unwrap().share_to_get(1, rendezvous);
        let frame = Vec::from_iter((0..30_000 + serial).map(|at| (at % 251 + serial) as u8));
        ranks[1].send(0, &frame[..24], frame[24..].into()).unwrap();
        while ranks[0].poll(&mut last).unwrap() {}
        assert!(last.0 == frame);
        ranks[0].one_sided().unwrap().rendezvous_ended(1);

        let uncached = counter(&*ranks[1], "uncached_frames");
        ranks[1].send(0, &frame[..24], frame[24..].into()).unwrap();
        assert_eq!(counter(&*ranks[1], "uncached_frames"), uncached, "it outlasted its transfer");
        while ranks[0].poll(&mut last).unwrap() {}
    }
    assert!(counter(&*ranks[1], "uncached_frames") > 0);
}

#[test]
fn a_node_of_too_many_ranks_is_refused_with_the_limit() {
    assert!(Host::new(4097).err().unwrap().to_string().contains("4096"));
}

#[test]
fn a_poll_that_delivers_says_so_although_the_frame_came_while_it_ran() {
    const FRAMES: u32 = 20_000;
    let mut crowd = Crowd::new();
    // Rank 0 is stalled on rank 2, and has no ring left for rank 1.
    (3..=10).for_each(|from| crowd.send(from, 0, 100));
    crowd.drain();
    while crowd.ranks[0].send(2, &[0; 4], RawBytes::EMPTY).is_ok() {}
    let ([receiver, sender, ..], received) = (&mut crowd.ranks[..], &mut crowd.received[0]) else {
        unreachable!("there are many ranks")
    };
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for serial in 0..FRAMES {
                while sender.send(0, &serial.to_le_bytes(), RawBytes::EMPTY).is_err() {
                    std::thread::yield_now();
                }
            }
        });
        let mut unreported = 0;
        while let before @ ..FRAMES = received.0[1] {
            unreported += u32::from(!receiver.poll(received).unwrap() && received.0[1] != before);
        }
        assert_eq!(unreported, 0);
    });
}

#[test]
fn senders_that_keep_the_shared_queue_full_leave_room_for_another() {
    for len in [4, 32 << 10] {
        let mut crowd = Crowd::new();
        (1..=8).for_each(|from| crowd.send(from, 0, 100));
        crowd.drain();
        let padding = vec![0; len];
        let try_send = |crowd: &mut Crowd, from: usize| {
            let serial = crowd.sent[0][from].to_le_bytes();
            let is_sent = crowd.ranks[from].send(0, &serial, padding[..].into()).is_ok();
            crowd.sent[0][from] += u32::from(is_sent);
            is_sent
        };
        for _ in 0..500 {
            while try_send(&mut crowd, 9) || try_send(&mut crowd, 10) {}
            try_send(&mut crowd, 11);
            crowd.ranks[0].poll(&mut crowd.received[0]).unwrap();
        }
        assert!(crowd.received[0].0[11] >= 2, "{len} bytes: {:?}", crowd.received[0].0);
        crowd.drain();
    }
}

#[test]
fn stray_connections_to_the_first_rank_are_not_taken_for_ranks() {
    let (host, settings) = (Host::new(2).unwrap(), &Settings::default());
    let (card, node) = (host.card(), |me| Node { ranks: &[0, 1], me, is_crowded: false });
    let address = SocketAddr::from_abstract_name(&card).unwrap();
    let [silent, mut garbage, closed] =
        [(); 3].map(|()| UnixStream::connect_addr(&address).unwrap());
    garbage.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    drop(closed);
    std::thread::scope(|threads| {
        let first = threads.spawn(|| Shm::host(host, node(0), settings).map(drop));
        assert_eq!((&silent).read(&mut [0]).unwrap(), 0, "a stray was sent the segment");
        Shm::join(&card, node(1), settings).unwrap();
        first.join().unwrap().unwrap();
    });
}
