//! Requests: handles to work that goes on after its call has returned (MPI 4.1, 3.7).
//!
//! A send or receive is named by the pml's own id, so starting one takes no entry in a second table,
//! and a send that ends at once takes none at all. Every other request is *composite*.

mod free;
mod handle;
mod make;
mod persistent;
mod table;
mod take;
mod wait;

pub use handle::Request;
pub(crate) use handle::{Target, Watcher};
pub use table::{Event, Generalized, Origin};
pub(crate) use table::{Kind, Note, Requests, Work, too_many};
