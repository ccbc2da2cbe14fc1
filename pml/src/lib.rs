//! oxmpi's point-to-point layer: matching, the eager and rendezvous protocols, and flow control.
//!
//! An [`Engine`] is one rank's end. It has no globals, threads or clock of its own, and no I/O but
//! for its log, so thousands can run in one process over a simulated transport.
//!
//! # Cost
//! A small send that finds room writes one frame, and takes no [`Id`]. Nor does a blocking receive
//! with nothing else in progress. Any other takes one slot of a table, and compares its pattern with
//! the first few of a queue. None allocates.

mod backlog;
mod budget;
mod cancel;
mod config;
mod data;
mod engine;
mod envelope;
mod express;
mod flow;
mod hash;
mod inbound;
mod link;
mod list;
mod log;
mod matching;
mod message;
mod operation;
mod outbound;
mod peer;
mod receive;
mod receive_state;
mod rendezvous;
mod report;
mod room_prefetch;
mod route;
mod send;
mod send_state;
mod state;
mod storage;
mod wire;

pub use config::{Config, SETTINGS};
pub use data::{Side, Sink, Source};
pub use engine::{Effort, Engine};
pub use envelope::{ANY_SOURCE, ANY_TAG, Envelope, Label, SIGNATURE_FIELDS};
pub use operation::{End, Id, Outcome};
pub use receive::MatchedMessage;
pub use report::{Pending, PendingKind, Snapshot, Stats, Traffic};
pub use send_state::Mode;

/// Its part of the [fingerprint](oxmpi_btl::fingerprint) of a build.
pub const FINGERPRINT: u64 = oxmpi_btl::fingerprint(
    0,
    &[include_bytes!("data.rs"), include_bytes!("envelope.rs"), include_bytes!("operation.rs")],
);
