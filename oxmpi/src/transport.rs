//! Adding a transport: implement [`Transport`] and [`Component`], and call [`register`] before
//! [`init`](crate::init). A job uses it if `OXMPI_BTL` names it.

pub use oxmpi_btl::*;
pub use oxmpi_core::register_transport as register;
