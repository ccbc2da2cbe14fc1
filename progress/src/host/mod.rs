//! One engine for two copies of oxmpi in a process.
//!
//! A Rust program that uses a C library has the crate linked in, and loads `libmpi` too. The library is
//! then the *host*, and owns the engine. The crate is a *guest*: it runs its own collectives, windows and
//! files, but its [`Progress`](crate::Progress) passes every call to the host's. So there is one set of
//! queues, one wait and one deadlock report.
//!
//! The two may have different compilers and allocators. All that crosses has C's layout, and is freed
//! by the side that made it. Neither is ever unloaded.

mod boxed;
mod marshal;
mod serve;
mod service;
mod shared;
mod table;
mod waker;

pub use boxed::Bytes;
pub(crate) use marshal::{Polled, Slice};
pub use serve::TABLE;
pub use service::{Service, decode, encode};
pub use shared::HostOwned;
pub(crate) use table::forward;
pub use table::{FINGERPRINT, HostEngine, Table};
pub(crate) use waker::LentWaker;
