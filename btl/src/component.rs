//! How start-up finds out about a transport, and opens it.

use std::sync::Arc;

use oxmpi_tuning::{Setting, Settings};

use crate::fault::Fault;
use crate::job::{Directory, Identity};
use crate::transport::Transport;

/// A transport that is ready for use once every rank's card has been published.
pub struct Opened {
    /// The transport. Its [name](Transport::name) is its component's.
    pub transport: Box<dyn Transport>,
    /// What peers need to reach this rank. They get it from [`Directory::card`].
    pub card: Vec<u8>,
}

/// A kind of transport that `OXMPI_BTL` can name.
pub trait Component: Sync {
    /// Its name: 1 to 32 lower-case letters, digits and underscores.
    fn name(&self) -> &'static str;

    /// Opens this rank's end, without waiting for any other rank.
    fn open(
        &self,
        identity: Identity,
        settings: &Settings,
        directory: Arc<dyn Directory>,
    ) -> Result<Opened, Fault>;

    /// Its own `OXMPI_*` settings, which start-up then does not warn of.
    fn settings(&self) -> &'static [Setting] {
        &[]
    }

    /// Checks their values. Start-up calls this whether or not the transport is used.
    fn check_settings(&self, settings: &Settings) -> Result<(), Fault> {
        let _ = settings;
        Ok(())
    }

    /// Facts about it on this machine, or why it cannot be used.
    fn describe(&self, settings: &Settings) -> Result<Vec<String>, Fault> {
        let _ = settings;
        Ok(Vec::new())
    }

    /// Whether a failure to open deserves a warning when another transport takes over.
    fn is_expected(&self, settings: &Settings) -> bool {
        let _ = settings;
        true
    }
}
