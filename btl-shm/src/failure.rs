//! The wording of this transport's failures at start-up.

use std::fmt::Display;

use oxmpi_btl::Fault;

pub(crate) fn failure(what: &str, cause: impl Display) -> Fault {
    Fault::new(format!("shared memory: cannot {what}: {cause}. OXMPI_BTL=tcp runs without it"))
}
