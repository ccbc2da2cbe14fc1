//! The table of MPI's functions, and what build scripts generate from it.
//!
//! [`table::chapters`] reads `functions.txt`, which says what each parameter means and holds for
//! every language and binary interface. [`c::generate`] makes one C library's share of code from it,
//! with its [`fortran`] procedures and modules.
//!
//! A mistake in a table is a panic that quotes the text, and so fails the build.

pub mod c;
pub mod coverage;
pub mod fortran;
pub mod parameter;
mod sections;
pub mod table;
