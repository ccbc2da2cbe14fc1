//! Numbers that other processes cannot guess.

use oxmpi_btl::Fault;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::failure::failure;

pub(crate) fn random() -> Result<u64, Fault> {
    let mut bytes = [0; 8];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .map_err(|cause| failure("get random bytes", cause))?;
    Ok(u64::from_ne_bytes(bytes))
}
