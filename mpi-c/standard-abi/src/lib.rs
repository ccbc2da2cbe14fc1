//! `libmpi_abi.so.1`: the C layer, with MPI 5's standard binary interface.

#![allow(dead_code, reason = "the shared modules also serve Fortran, which this interface lacks")]

#[path = "../../src/abi/mod.rs"]
mod abi;
#[path = "../../src/boundary/mod.rs"]
mod boundary;
#[path = "../../src/exports.rs"]
mod exports;
#[path = "../../src/functions/mod.rs"]
mod functions;
mod interface;
#[path = "../../src/objects/mod.rs"]
mod objects;
mod status;
