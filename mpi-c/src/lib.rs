//! `libmpi.so.12`: MPI's C functions, with MPICH's binary interface.
//!
//! The library resolves handles, checks arguments and reports errors. MPI's logic is all in
//! `oxmpi-core`. A call passes through these modules in order:
//!
//! - `exports` has the symbols, generated from the table of functions in `oxmpi-bindings`.
//! - `boundary` turns C's arguments into checked types, and a failure into an error handler's call.
//! - `fortran`, for Fortran's calls, comes before those, and converts their arguments to C's.
//! - `objects` keeps what the handles stand for.
//! - `functions` has a module for each chapter of the table.
//!
//! Those and `abi` hold for any binary interface. Only `interface`, and what the build script
//! passes to the generator, is MPICH's. The library of another interface is a package that names
//! the same modules beside an `interface` of its own, as `open-mpi/` and `standard-abi/` do.

mod abi;
mod boundary;
mod exports;
mod fortran;
mod functions;
mod interface;
mod objects;
