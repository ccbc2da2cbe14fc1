//! All of MPI's logic, untyped and unsafe: what the safe API and the C library are both built on.
//!
//! This module is not part of the stable API.
