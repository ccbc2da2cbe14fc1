//! `libmpi.so.40`: the C layer, with Open MPI's binary interface.

#[path = "../../src/abi/mod.rs"]
mod abi;
#[path = "../../src/boundary/mod.rs"]
mod boundary;
#[path = "../../src/exports.rs"]
mod exports;
#[path = "../../src/fortran/mod.rs"]
mod fortran;
#[path = "../../src/functions/mod.rs"]
mod functions;
mod interface;
#[path = "../../src/objects/mod.rs"]
mod objects;
#[path = "../../standard-abi/src/status.rs"]
mod status;
