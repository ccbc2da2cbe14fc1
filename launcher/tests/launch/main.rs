//! `mpirun` from outside, with programs that need no MPI. Other "hosts" are this machine.

mod endings;
mod harness;
mod hosts;
mod library;
mod starting;
mod streams;
mod terminal;
