//! The TCP transport of oxmpi.
//!
//! Each pair of ranks shares one connection, made on first use. `connector` agrees on it and
//! `decoder` cuts its bytes into frames; neither has I/O or a clock, so both are tested on seeded
//! schedules. `switchboard` and `stream` join them to sockets.

mod card;
mod config;
mod connector;
mod decoder;
mod hot;
mod interface;
mod listen;
mod poller;
mod record;
mod socket;
mod stream;
mod switchboard;
mod transport;

use oxmpi_btl::Fault;
use oxmpi_btl::settings::Settings;

pub use config::SETTINGS;
pub use transport::Tcp;

/// The version of everything that this transport puts on a card or a connection.
const VERSION: u8 = 1;

/// Checks the values of [`SETTINGS`], without looking at this host's interfaces.
pub fn check_settings(settings: &Settings) -> Result<(), Fault> {
    config::Config::read(settings).map(drop)
}

/// One line for each address that a rank on this host would offer, or why there is none.
pub fn describe(settings: &Settings) -> Result<Vec<String>, Fault> {
    let config = config::Config::read(settings)?;
    let offered = interface::select(&interface::list()?, &config.interfaces)?;
    Ok(offered.iter().map(ToString::to_string).collect())
}
