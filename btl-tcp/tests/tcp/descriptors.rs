//! Running out of file descriptors. The limit is the whole process's, so each test has its own.

use std::env;
use std::fs::File;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::job::{Job, LOOPBACK, Member, assert_mentions, pass};

const LIMIT: u64 = 64;

/// Whether this is the process of the running test alone. If not, that has now run and passed.
fn is_alone() -> bool {
    if env::var_os("TEST_ALONE").is_some() {
        return true;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", &name]).env("TEST_ALONE", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

/// Two ranks, and files that take every descriptor under the limit.
fn starved_pair(maximum: Option<u64>) -> ([Member; 2], Vec<File>) {
    let job = Job::new(2);
    let members = [0, 1].map(|rank| job.open(rank, LOOPBACK));
    setrlimit(Resource::Nofile, Rlimit { current: Some(LIMIT), maximum }).unwrap();
    (members, std::iter::from_fn(|| File::open("/dev/null").ok()).collect())
}

#[test]
fn the_soft_limit_is_raised_when_it_is_reached() {
    if is_alone() {
        let ([mut a, mut b], _files) = starved_pair(Some(4 * LIMIT));
        pass(&mut a, &mut b, 1, b"hello").unwrap();
        assert_eq!(getrlimit(Resource::Nofile).current, Some(2 * LIMIT));
    }
}

#[test]
fn the_hard_limit_is_named_by_dialler_and_listener() {
    if is_alone() {
        let ([mut a, mut b], mut files) = starved_pair(Some(LIMIT));
        files.pop();
        assert_eq!(a.offer(1, b"hello"), Ok(false));
        let advice = ["out of file descriptors", "limit of 64", "ulimit -Hn"];
        assert_mentions(&b.receive().unwrap_err(), &[&["accept"][..], &advice].concat());

        drop((a, b, files));
        let ([mut a, _b], _files) = starved_pair(Some(LIMIT));
        assert_mentions(&a.offer(1, b"hello").unwrap_err(), &advice);
    }
}
