//! What the tests of whole jobs share: the built programs, and jobs over each transport.
//!
//! Programs of other packages are built here only if they are missing. `make test` rebuilds them.

pub mod syscalls;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

pub use oxmpi::testing::Job;

/// How the ranks of a job reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// All are on one node.
    SharedMemory,
    /// All are on one node, with shared memory turned off.
    Tcp,
    /// They are on two nodes, both of which are this machine.
    Mixed,
}

impl Transport {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::SharedMemory, Self::Tcp, Self::Mixed];
}

/// A job of `ranks` ranks that talk over `transport`, and only ever over the loopback interface.
pub fn job(ranks: usize, transport: Transport) -> Job {
    mpirun();
    let job = Job::new(ranks).env("OXMPI_TCP_IF", "lo");
    match transport {
        Transport::SharedMemory => job.env("OXMPI_BTL", "shm"),
        Transport::Tcp => job.env("OXMPI_BTL", "tcp"),
        Transport::Mixed => {
            let hosts = format!("first:{},second:{}", ranks.div_ceil(2), (ranks / 2).max(1));
            job.env("OXMPI_BTL", "shm,tcp")
                .args(["--host", &hosts, "--launch-agent"])
                .args([Path::new(env!("CARGO_MANIFEST_DIR")).join("local-agent")])
        }
    }
}

/// Runs `body` on `ranks` ranks over shared memory.
#[track_caller]
pub fn run(ranks: usize, body: impl FnOnce(&oxmpi::Communicator<'_>) -> oxmpi::Result<()>) {
    job(ranks, Transport::SharedMemory).run(body);
}

/// Runs `body` on `ranks` ranks over each transport in turn.
#[track_caller]
pub fn run_everywhere(ranks: usize, body: impl Fn(&oxmpi::Communicator<'_>) -> oxmpi::Result<()>) {
    for transport in Transport::ALL {
        job(ranks, transport).run(&body);
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().expect("the command can be started");
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?} failed with {}:\n{printed}{errors}",
        output.status
    );
    printed
}

/// Whether `TEST_FULL` asks for the long forms of the tests.
pub fn is_full() -> bool {
    env::var_os("TEST_FULL").is_some()
}

/// The path of the launcher.
pub fn mpirun() -> PathBuf {
    built("mpirun", &["-p", "oxmpi-launcher"])
}

/// The path of one of the `oxmpi` crate's examples.
pub fn example(name: &str) -> PathBuf {
    built(&format!("examples/{name}"), &["-p", "oxmpi", "--examples"])
}

fn built(relative: &str, selection: &[&str]) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock();
    let test = env::current_exe().expect("the test's binary has a path");
    let profile = test.ancestors().nth(2).expect("the test is in Cargo's target directory");
    let program = profile.join(relative);
    if !program.exists() {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .arg("build")
            .args(selection)
            .args(profile.ends_with("release").then_some("--release"));
        stdout_of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")));
    }
    program
}
