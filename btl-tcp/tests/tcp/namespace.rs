//! Hosts that are network namespaces with no name, so they end with the test.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{self, Command};
use std::thread;

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

pub struct Host(File);

impl Host {
    /// Two hosts with only loopback, or `None` after saying why there can be none.
    pub fn pair() -> Option<[Self; 2]> {
        let hosts = Self::new().zip(Self::new()).map(<[Self; 2]>::from);
        if hosts.is_none() {
            let reason = "making a network namespace needs root";
            assert!(std::env::var_os("CI").is_none(), "{reason}");
            // Not `eprintln!`, which the test harness hides.
            let name = thread::current().name().unwrap_or_default().to_owned();
            let _ = writeln!(std::io::stderr(), "{name} did not run: {reason}");
        }
        hosts
    }

    fn new() -> Option<Self> {
        let make = || {
            // SAFETY: a new network namespace leaves descriptors and memory shared as before.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.ok()?;
            Some(Self(File::open("/proc/thread-self/ns/net").unwrap()))
        };
        let host = thread::spawn(make).join().unwrap()?;
        host.ip("link set lo up");
        Some(host)
    }

    /// Runs `work` on a thread of this host.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let enter_and_work = || {
            move_into_link_name_space(self.0.as_fd(), None).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
    }

    pub fn ip(&self, arguments: &str) {
        let status = self.run(|| Command::new("ip").args(arguments.split(' ')).status());
        assert!(status.expect("these tests need iproute2").success(), "ip {arguments}");
    }

    pub fn add_address(&self, device: &str, address: &str) {
        let at_once = if address.contains(':') { " nodad" } else { "" };
        self.ip(&format!("address add {address} dev {device}{at_once}"));
        self.ip(&format!("link set {device} up"));
    }

    /// Joins this host to `other` by a cable, whose ends both have this name.
    pub fn link(&self, other: &Self, name: &str, addresses: [&str; 2]) {
        let far = format!("/proc/{}/fd/{}", process::id(), other.0.as_raw_fd());
        self.ip(&format!("link add {name} type veth peer name {name} netns {far}"));
        self.add_address(name, addresses[0]);
        other.add_address(name, addresses[1]);
    }

    /// Adds an interface that leads nowhere.
    pub fn add_stub(&self, name: &str, address: &str) {
        self.ip(&format!("link add {name} type veth peer name {name}x"));
        self.ip(&format!("link set {name}x up"));
        self.add_address(name, address);
    }

    /// Makes packets for `address` leave on `device` and vanish, with no error.
    pub fn swallow(&self, device: &str, address: &str) {
        self.ip(&format!("neighbour replace {address} lladdr 02:00:00:00:00:99 dev {device}"));
    }
}
