//! The interface between oxmpi and its transports (the "byte transfer layer").
//!
//! A [`Transport`] carries ordered, reliable frames to the peers that it reaches. It never blocks,
//! and knows nothing of tags or communicators. Another crate can supply one.

mod bytes;
#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod fault;
mod job;
mod layout;
#[cfg(feature = "sim")]
pub mod sim;
mod transport;

pub use bytes::{RawBytes, RawBytesMut};
pub use copy::{UNCACHED, defeats_string_copy};
pub use fault::{Busy, Fault, Refusal};
pub use job::{Directory, Identity, Rank};
pub use layout::{COMBINE_UNIT, Combine, Layout};
pub use oxmpi_tuning::settings;
pub use transport::{
    Armed, Fetch, Flow, FrameHead, Landing, Limits, Put, Receiver, Taken, Transport, WindowKey,
};
