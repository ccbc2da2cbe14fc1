//! Reductions: MPI's predefined ones, and users' closures.

mod builtin;
mod kernel;
mod operation;
mod reduction;
mod table;

pub use reduction::Op;
