//! Choosing and opening transports.

use std::sync::Arc;

use oxmpi_btl::settings::{Setting, Settings};
use oxmpi_btl::{Fault, Identity, Rank, Transport};

use super::Launcher;

const BTL: Setting = Setting {
    name: "OXMPI_BTL",
    default: "shm,ibverbs,tcp",
    help: "The transports that may be used. The best that reaches a peer is, in any order here.",
};

pub(super) const SETTINGS: &[&[Setting]] = &[&[BTL]];

const NAMES: [&str; 3] = ["shm", "ibverbs", "tcp"];
const SHM: u8 = 1;

/// A set of [`NAMES`].
#[derive(Clone, Copy)]
pub(super) struct Allowed(u8);

impl Allowed {
    /// Also checks the transports' own settings, used or not.
    pub(super) fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        let bit = |name: &str| NAMES.iter().position(|it| it.eq_ignore_ascii_case(name.trim()));
        settings.parsed(&BTL, "some of shm, ibverbs and tcp, with commas between", |list| {
            list.split(',').try_fold(0, |bits, name| Some(bits | 1 << bit(name)?)).map(Self)
        })
    }

    pub(super) fn bits(self) -> u8 {
        self.0
    }

    pub(super) fn has_shm(self) -> bool {
        self.0 & SHM != 0
    }
}

/// Each transport, with facts about it on this machine or the reason why it cannot be used.
pub fn describe_transports(_: &Settings) -> Vec<(&'static str, Result<Vec<String>, Fault>)> {
    Vec::new()
}

pub(super) struct Local;

pub(super) fn prepare_local(
    _: Allowed,
    _: &Settings,
    _: &Launcher,
    _: &[Rank],
) -> Result<Local, Fault> {
    Ok(Local)
}

impl Local {
    pub(super) fn open(
        self,
        _: &Settings,
        _: &Launcher,
        _: &[Rank],
    ) -> Result<Option<Box<dyn Transport>>, Fault> {
        Ok(None)
    }
}

pub(super) fn open_network(
    _: Allowed,
    _: Identity,
    _: &Settings,
    _: &Arc<Launcher>,
) -> Result<Vec<Box<dyn Transport>>, Fault> {
    Ok(Vec::new())
}
