//! Two hosts with several interfaces, dead routes and cut cables.

use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{Fault, Transport};

use crate::job::{Job, LOOPBACK, Member, assert_mentions, pass};
use crate::namespace::Host;

const HASTY: (&str, &str) = ("OXMPI_TCP_TIMEOUT", "2");

fn open(hosts: &[Host; 2], settings: &[(&str, &str)]) -> [Member; 2] {
    let job = Job::new(2);
    [0, 1].map(|rank| hosts[rank as usize].run(|| job.open(rank, settings)))
}

/// Has each rank send to the other at once.
fn greet(hosts: &[Host; 2], members: &mut [Member; 2]) {
    thread::scope(|scope| {
        for (rank, (host, member)) in (0..).zip(hosts.iter().zip(members)) {
            scope.spawn(move || {
                host.run(|| {
                    member.send(1 - rank, &[rank as u8]).unwrap();
                    assert_eq!(member.receive().unwrap(), [1 - rank as u8]);
                });
            });
        }
    });
}

fn cabled() -> Option<[Host; 2]> {
    let hosts = Host::pair()?;
    hosts[0].link(&hosts[1], "cable", ["10.1.0.1/24", "10.1.0.2/24"]);
    Some(hosts)
}

/// Gives both hosts a `docker0` with one address, and a network on which packets vanish.
fn add_traps([a, b]: &[Host; 2]) {
    for (host, own, other) in [(a, "10.9.0.1", "10.9.0.2"), (b, "10.9.0.2", "10.9.0.1")] {
        host.add_stub("docker0", "172.17.0.1/16");
        host.add_stub("dead", &format!("{own}/24"));
        host.swallow("dead", other);
    }
}

#[test]
fn the_working_path_is_found_behind_a_shared_address_and_a_dead_route() {
    let Some(hosts) = Host::pair() else { return };
    add_traps(&hosts);
    hosts[0].link(&hosts[1], "cable", ["10.1.0.1/24", "10.1.0.2/24"]);
    // The dead route is tried first, and would outlast the test.
    let mut members = open(&hosts, &[("OXMPI_TCP_TIMEOUT", "3600")]);
    greet(&hosts, &mut members);
    assert_eq!(members.map(|member| member.count("connections")), [1, 1]);
}

#[test]
fn hosts_that_share_only_ipv6_connect() {
    let Some(hosts) = Host::pair() else { return };
    hosts[0].link(&hosts[1], "cable", ["fd00:1::1/64", "fd00:1::2/64"]);
    for filter in ["all", "cable", "fd00:1::/32"] {
        greet(&hosts, &mut open(&hosts, &[("OXMPI_TCP_IF", filter)]));
    }
}

#[test]
fn with_no_path_the_error_names_both_ranks_and_every_address() {
    let Some(hosts) = Host::pair() else { return };
    add_traps(&hosts);
    hosts[1].add_stub("far", "192.168.7.2/24");
    let [mut a, _b] = open(&hosts, &[HASTY]);
    let fault = hosts[0].run(|| a.send(1, b"hello")).unwrap_err();
    assert_mentions(&fault, &["rank 0 on host0", "rank 1 on host1", "OXMPI_TCP_IF"]);
    assert_mentions(&fault, &["10.9.0.2:", "timed out", "192.168.7.2:", "unreachable"]);
    assert_mentions(&fault, &["172.17.0.1:", "this host's own"]);
}

#[test]
fn only_the_named_network_is_offered_listened_on_and_used() {
    let Some(hosts) = cabled() else { return };
    hosts[0].link(&hosts[1], "second", ["10.2.0.1/24", "10.2.0.2/24"]);
    for filter in ["second", "10.2.0.0/16"] {
        let settings = [("OXMPI_TCP_IF", filter), ("OXMPI_TCP_PORTS", "5000")];
        let offered = hosts[1].run(|| oxmpi_btl_tcp::describe(&Settings::from_iter(settings)));
        assert_eq!(offered.unwrap(), ["second 10.2.0.2/24"]);
        let mut members = open(&hosts, &settings);
        assert!(hosts[0].run(|| TcpStream::connect("10.1.0.2:5000")).is_err());
        greet(&hosts, &mut members);
    }
}

#[test]
fn ranks_share_out_a_range_of_ports_until_it_is_used_up() {
    let Some([host, _]) = Host::pair() else { return };
    host.run(|| {
        let (job, settings) = (Job::new(3), [("OXMPI_TCP_PORTS", "5000-5001")]);
        let _members = [0, 1].map(|rank| job.open(rank, &settings));
        assert!(TcpStream::connect("127.0.0.1:5001").is_ok());
        let fault = job.try_open(2, &settings).err().unwrap();
        assert_mentions(&fault, &["OXMPI_TCP_PORTS=5000-5001"]);
    });
}

#[test]
fn more_ranks_than_one_accept_queue_holds_can_wait_for_a_rank_that_computes() {
    const RANKS: u32 = 80;
    let Some([host, _]) = Host::pair() else { return };
    host.run(|| {
        std::fs::write("/proc/sys/net/core/somaxconn", "48").unwrap();
        let (job, settings) = (Job::new(RANKS), [LOOPBACK[0], HASTY]);
        let mut root = job.open(0, &settings);
        let mut others = Vec::from_iter((1..RANKS).map(|rank| job.open(rank, &settings)));
        others.iter_mut().for_each(|other| assert_eq!(other.offer(0, b"hello"), Ok(false)));
        thread::sleep(Duration::from_secs(4));
        others.iter_mut().for_each(|other| _ = other.poll().unwrap());
        others.iter_mut().for_each(|other| pass(other, &mut root, 0, b"hello").unwrap());
    });
}

#[test]
fn a_rank_that_has_several_listeners_shares_its_port_with_no_other() {
    let Some([host, _]) = Host::pair() else { return };
    host.run(|| {
        std::fs::write("/proc/sys/net/core/somaxconn", "1").unwrap();
        let (job, settings) = (Job::new(2), [LOOPBACK[0], ("OXMPI_TCP_PORTS", "5000")]);
        let _first = job.open(0, &settings);
        assert_mentions(&job.try_open(1, &settings).err().unwrap(), &["OXMPI_TCP_PORTS"]);
    });
}

/// Connects two ranks, lets rank 0 `prepare`, cuts the cable, and expects `go_on` to say so.
fn cut(
    prepare: impl FnOnce(&mut Member) + Send,
    go_on: impl FnMut(&mut Member) -> Result<bool, Fault> + Send,
) {
    let Some(hosts) = cabled() else { return };
    let mut members = open(&hosts, &[HASTY]);
    greet(&hosts, &mut members);
    prepare(&mut members[0]);
    hosts[0].swallow("cable", "10.1.0.2");
    hosts[1].swallow("cable", "10.1.0.1");
    let fault = members[0].wait(go_on).unwrap_err();
    assert_eq!(fault.lost_peer(), Some(1));
    assert_mentions(&fault, &["rank 1 on host1", "not answered for 2 s", "OXMPI_TCP_TIMEOUT"]);
}

#[test]
fn a_host_that_vanishes_is_noticed_by_a_rank_that_only_waits() {
    cut(|_| {}, |_| Ok(false));
}

#[test]
fn a_host_that_vanishes_is_noticed_by_a_rank_that_sends() {
    cut(|_| {}, |member| member.offer(1, &[0; 100_000]).map(|_| false));
}

#[test]
fn a_host_that_vanishes_with_a_full_receive_buffer_is_noticed() {
    cut(|member| _ = member.fill(1).unwrap(), |member| Ok(member.tcp.is_flushed(1)));
}
