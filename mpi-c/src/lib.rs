//! `libmpi.so.12`: MPI's C functions, with MPICH's binary interface.
//!
//! The library resolves handles, checks arguments and reports errors. MPI's logic is all in
//! `oxmpi::raw`. A call passes through these modules in order:
//!
//! - `exports` has the symbols, generated from the tables in `functions/`.
//! - `boundary` turns C's arguments into checked types, and a failure into an error handler's call.
//! - `objects` keeps what the handles stand for.
//! - `functions` has a module for each section of the table.
//!
//! `abi` holds everything that is particular to MPICH's interface.

mod abi;
mod boundary;
mod exports;
mod functions;
mod objects;
