//! The interface between oxmpi and its transports (the "byte transfer layer").
//!
//! A [`Transport`] carries ordered, reliable frames to the peers that it reaches. It never blocks,
//! and knows nothing of tags or communicators. It may add the capabilities [`InMemory`],
//! [`OneSided`] and [`Registration`]. Another crate can supply one, through a [`Component`].

mod bytes;
mod component;
#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod fault;
mod fingerprint;
mod foreign;
mod job;
mod layout;
mod owned;
pub mod prefetch;
mod rank;
mod receiver;
mod remote;
#[cfg(feature = "sim")]
pub mod sim;
mod thread;
mod transport;

pub use bytes::{RawBytes, RawBytesMut};
pub use component::{Component, Opened};
pub use copy::{defeats_string_copy, tune_copies, uncached_from};
pub use fault::{Busy, Fault, Refusal};
#[doc(hidden)]
pub use fingerprint::fingerprint;
pub use foreign::Foreign;
pub use job::{Directory, Identity};
pub use layout::{COMBINE_UNIT, Combine, Copier, HasCopier, Layout};
pub use owned::OwnedTransport;
pub use oxmpi_tuning::settings;
pub use rank::Rank;
pub use receiver::{Flow, FrameHead, Landing, Receiver};
pub use remote::{Access, Get, GetStatus, Put, RemoteKey, Rendezvous};
pub use thread::{ask_for_prompt_wake_ups, spawn_thread};
pub use transport::{Armed, InMemory, Limits, OneSided, Registration, Taken, Transport};
