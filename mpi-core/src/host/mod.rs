//! The Rust crate as a guest of the C library, above the [engine](oxmpi_progress::host) that they share.
//!
//! Each of a guest's communicators has a *twin* in the host, with the same context, groups and topology,
//! and one count of collective calls. The twin has the name, appears in reports, and is what C's handle
//! stands for. So the two languages' calls on one communicator match each other.

mod link;
mod protocol;
mod serve;

pub use link::Host;
pub(crate) use link::keep_loaded;
pub(crate) use protocol::{Blueprint, Invitation, Notice, Question, Report, Twin};
pub use protocol::{Entry, Handle};
pub use serve::{FrontEnd, entry};
