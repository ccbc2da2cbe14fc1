use std::collections::BTreeMap;

use oxmpi_btl::conformance::Suite;
use oxmpi_btl::sim::{Config, Network};
use oxmpi_btl::{Flow, Foreign, Rank, RawBytes, Receiver, Refusal, Transport};

#[derive(Default)]
struct Senders(Vec<Rank>);

impl Receiver for Senders {
    fn frame(&mut self, from: Rank, _: &[u8]) -> Flow {
        self.0.push(from);
        Flow::Continue
    }
}

/// Has every rank send `frames` to rank 0, running only ranks that the network picks. Returns the
/// senders in order of arrival, and the sums of the counters.
fn gather(network: &Network, frames: usize) -> (Vec<Rank>, BTreeMap<&'static str, u64>) {
    let mut transports = network.transports();
    let mut left = vec![frames; transports.len()];
    let mut senders = Senders::default();
    let mut first_turns = 1..transports.len() as Rank;
    while let Some(rank) = first_turns.next().or_else(|| network.pick_ready()) {
        let (transport, left) = (&mut transports[rank as usize], &mut left[rank as usize]);
        transport.poll(&mut senders).unwrap();
        while rank != 0 && *left > 0 && transport.send(0, &[7; 30], RawBytes::EMPTY).is_ok() {
            *left -= 1;
        }
    }
    let mut sums = BTreeMap::new();
    for (name, count) in transports.iter().flat_map(|transport| transport.counters()) {
        *sums.entry(name).or_default() += count;
    }
    (senders.0, sums)
}

fn troubled(seed: u64) -> Config {
    let mut config = Config::harsh(seed);
    (config.connecting, config.no_buffers, config.buffered) = (30, 10, 30);
    (config.queue, config.max_delay) = (2, 5);
    config
}

#[test]
fn calm_and_harsh_networks_conform() {
    for config in (0..30).map(Config::harsh).chain([Config::calm()]) {
        let outcome = Suite::new(|ranks| Network::new(ranks, config).transports()).light().run();
        assert_eq!(outcome, Ok(()), "{config:?}");
    }
}

#[test]
fn a_foreign_transport_conforms_and_keeps_its_capabilities() {
    for config in (0..8).map(Config::harsh) {
        let wrapped = |ranks| -> Vec<Box<dyn Transport>> {
            let transports = Network::new(ranks, config).transports().into_iter();
            transports.map(|it| Box::new(Foreign::new(it)) as _).collect()
        };
        assert_eq!(Suite::new(wrapped).light().run(), Ok(()), "{config:?}");
        let mut transports = wrapped(2);
        assert!(Foreign::is_among(&transports));
        assert!(!Foreign::is_among(&Network::new(2, config).transports()));
        assert_eq!(transports[0].in_memory().is_some(), config.in_memory);
        let has_get = transports[0].one_sided().map(|it| it.has_get());
        assert_eq!(has_get, config.limits.put_from.map(|_| config.has_get));
    }
}

#[test]
fn the_seed_alone_decides_the_order() {
    let order = |seed| gather(&Network::new(8, troubled(seed)), 10).0;
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn thousands_of_ranks_meet_every_trouble_and_leave_nothing_behind() {
    let network = Network::new(4608, troubled(3));
    let (senders, counts) = gather(&network, 4);
    assert_eq!(senders.len(), 4607 * 4);
    for trouble in ["busy_connecting", "busy_queue_full", "busy_no_buffers", "frames_buffered"] {
        assert!(counts[trouble] > 0, "{trouble}");
    }
    assert_eq!(network.in_use(), 0);
}

#[test]
fn a_lost_peer_and_a_bad_frame_are_faults() {
    let network = Network::new(3, Config::calm());
    let mut endpoint = network.endpoint(0);
    network.lose(2);
    let mut fault = |peer, frame: &[u8]| match endpoint.send(peer, frame, RawBytes::EMPTY) {
        Err(Refusal::Fault(fault)) => fault.lost_peer(),
        other => panic!("{other:?}"),
    };
    assert_eq!(fault(2, b"x"), Some(2));
    for (peer, frame) in [(0, &b"x"[..]), (3, b"x"), (1, b""), (1, &[0; 8193])] {
        assert_eq!(fault(peer, frame), None);
    }
}

#[test]
fn an_endpoint_can_be_kept_to_a_node() {
    let mut endpoint = Network::new(4, Config::calm()).endpoint(2).within(2..4);
    let reached = [0, 1, 2, 3].map(|peer| endpoint.reaches(peer).unwrap());
    assert_eq!(reached, [false, false, false, true]);
}
