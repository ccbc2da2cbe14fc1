//! Point-to-point messages on a communicator (MPI 4.1, 3).

mod address;
mod buffered;
mod fast_path;
mod packed;
mod probe;
mod receive;
mod send;
mod sendrecv;

pub use address::{Address, MAX_TAG};
pub use oxmpi_pml::ANY_TAG;
pub use probe::Message;
pub use send::Mode;
