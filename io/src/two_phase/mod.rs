//! Two-phase I/O: ranks exchange their pieces with aggregators, which access the file in long runs.
//!
//! The range of a call is cut into one *file domain* for each aggregator, and each domain into
//! *windows* of one buffer. A rank tells an aggregator its pieces of one window, and which window it
//! will come back for, so a hole of any size costs nothing and no round needs all ranks.
//!
//! Each rank takes one exchange at a time as a client, and one as an aggregator. All take them in
//! one order, by round and then by the distance from client to aggregator, so none waits in a cycle.

mod coverage;
mod domains;
mod exchange;
mod request;

pub(crate) use domains::{Domains, interleave};
pub(crate) use exchange::Exchange;
