//! oxmpi's progress engine: the lock around the pml, requests, tasks and their wakers, and waiting.
//!
//! It knows nothing of the layers above. Their work is futures over [`Transfer`]s, which
//! [`Progress::block_on`] polls on the stack, or [`Progress::spawn`] makes a request of. Anything can
//! end a wait and wake a sleeping rank:
//!
//! | What | How |
//! |---|---|
//! | A transport | It ends a send or receive. |
//! | Another thread | It calls the `Waker` that a future was polled with. |
//! | Another process, or the kernel | It sets the flag that an [`Event`] looks at. |
//!
//! # Cost
//! A program that calls from one thread takes the lock by plain stores. A blocking call allocates
//! nothing, and a task is polled only after something that it waits for has ended.

mod background;
mod backoff;
mod blocked;
mod buffer;
pub mod host;
mod lock;
mod notifier;
mod outside_waker;
mod p2p;
mod progress;
mod request;
mod sleep;
mod snapshot;
mod state;
mod status;
mod sync;
mod task;
mod transfer;
mod wait;
mod waker;

pub use buffer::Buffer;
pub use p2p::Probed;
pub use progress::{Options, Progress, Supervisor};
pub use request::{Event, Generalized, Origin, Request};
pub use snapshot::{Blocked, Leftovers, Operation, Snapshot, Wait};
pub use status::{Completion, Peer, Status, wrong_length};
pub use transfer::Transfer;
