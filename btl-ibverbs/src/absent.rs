//! What a build without libibverbs has in place of the transport.

use std::convert::Infallible;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{
    Armed, Directory, Fault, Identity, Limits, Rank, RawBytesMut, Receiver, Refusal, Taken,
    Transport,
};

use crate::settings::Config;

/// The verbs transport, which this build cannot open.
pub struct Verbs(Infallible);

fn not_built() -> Fault {
    Fault::new("this build has no verbs support: build with the cargo feature `ibverbs`")
}

/// Fails, naming the feature that is missing.
pub fn describe(_: &Settings) -> Result<Vec<String>, Fault> {
    Err(not_built())
}

/// Whether the settings name a port, so that the user should hear of a failure to open.
pub fn is_expected(settings: &Settings) -> bool {
    Config::read(settings).is_ok_and(|config| config.names_a_port())
}

impl Verbs {
    /// The name by which `OXMPI_BTL` knows this transport.
    pub const NAME: &'static str = "ibverbs";

    /// Fails, naming the feature that is missing.
    pub fn open(_: Identity, _: &Settings, _: Arc<dyn Directory>) -> Result<Self, Fault> {
        Err(not_built())
    }

    /// What peers need to reach this rank.
    pub fn card(&self) -> Vec<u8> {
        match self.0 {}
    }
}

impl Transport for Verbs {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn limits(&self) -> Limits {
        match self.0 {}
    }

    fn reaches(&mut self, _: Rank) -> Result<bool, Fault> {
        match self.0 {}
    }

    fn reserve(&mut self, _: Rank, _: usize) -> Result<RawBytesMut<'_>, Refusal> {
        match self.0 {}
    }

    fn commit(&mut self, _: Rank) -> Result<Taken, Fault> {
        match self.0 {}
    }

    fn poll(&mut self, _: &mut dyn Receiver) -> Result<bool, Fault> {
        match self.0 {}
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self.0 {}
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        match self.0 {}
    }

    fn disarm(&mut self) {}
}
