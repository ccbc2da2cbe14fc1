//! Whole jobs of Rust programs, started through the real launcher.

mod allocations;
mod background;
mod collective_forms;
mod collective_mistakes;
mod collective_tuning;
mod collectives;
mod communicators;
mod diagnosis;
mod examples;
mod failures;
mod features;
mod files;
mod hazards;
mod layouts;
mod messages;
mod processes;
mod requests;
mod shared_memory;
mod tcp;
mod threads;
mod wakers;
mod windows;

/// The next rank and the previous one.
fn ring(comm: &oxmpi::Communicator) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

#[track_caller]
fn kind_of<T>(outcome: oxmpi::Result<T>) -> oxmpi::ErrorKind {
    outcome.err().expect("the call fails").kind()
}
