//! One-sided communication: memory that other ranks read, write and update.

mod epoch;
mod exposed;
mod handle;
mod shared;

pub use epoch::{Epoch, Place};
pub use exposed::{Local, Window};
pub(crate) use handle::OpenWindows;
pub use shared::SharedWindow;
