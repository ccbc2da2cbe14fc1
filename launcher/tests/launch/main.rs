//! `mpirun` from outside, with programs that need no MPI. Other "hosts" are this machine.

mod endings;
mod flags;
mod harness;
mod hosts;
mod library;
mod starting;
mod streams;
mod terminal;

use std::process::Command;

use harness::Scratch;

const MPIRUN: &str = env!("CARGO_BIN_EXE_mpirun");
/// Four ranks on this host, and four on three others of which one is started by another.
const LAYOUTS: [&str; 2] = ["-n 4", "--host a,b,c:2 --fanout 2"];

impl Scratch {
    fn mpirun(&self, words: &str) -> Command {
        let mut command = self.command(MPIRUN);
        command.args(words.split_whitespace());
        command
    }

    /// A job whose ranks run `script`.
    fn shell(&self, flags: &str, script: &str) -> Command {
        let mut command = self.mpirun(flags);
        command.args(["bash", "-c", script]);
        command
    }
}
