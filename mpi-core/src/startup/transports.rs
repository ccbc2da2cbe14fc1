//! Choosing and opening transports.

use std::sync::Arc;

use oxmpi_btl::settings::{Setting, Settings};
use oxmpi_btl::{Directory, Fault, Identity, Transport};
use oxmpi_btl_ibverbs::Verbs;
use oxmpi_btl_shm::{Host, Node, Shm};
use oxmpi_btl_tcp::Tcp;

use crate::launcher::Launcher;

const BTL: Setting = Setting {
    name: "OXMPI_BTL",
    default: "shm,ibverbs,tcp",
    help: "The transports that may be used. The best that reaches a peer is, in any order here.",
};

pub(super) const SETTINGS: &[&[Setting]] =
    &[&[BTL], oxmpi_btl_shm::SETTINGS, oxmpi_btl_ibverbs::SETTINGS, oxmpi_btl_tcp::SETTINGS];

const NAMES: [&str; 3] = ["shm", "ibverbs", "tcp"];

type Describe = fn(&Settings) -> Result<Vec<String>, Fault>;
type Open = fn(Identity, &Settings, Arc<dyn Directory>) -> Result<Opened, Fault>;
/// A transport and its card.
type Opened = (Box<dyn Transport>, Vec<u8>);

/// A transport between nodes.
struct Network {
    name: &'static str,
    check_settings: fn(&Settings) -> Result<(), Fault>,
    describe: Describe,
    /// Whether a failure to open deserves a warning when another network takes over.
    is_expected: fn(&Settings) -> bool,
    open: Open,
}

/// In order of preference.
const NETWORKS: &[Network] = &[
    Network {
        name: Verbs::NAME,
        check_settings: oxmpi_btl_ibverbs::check_settings,
        describe: oxmpi_btl_ibverbs::describe,
        is_expected: oxmpi_btl_ibverbs::is_expected,
        open: |identity, settings, directory| {
            let verbs = Verbs::open(identity, settings, directory)?;
            let card = verbs.card();
            Ok((Box::new(verbs), card))
        },
    },
    Network {
        name: Tcp::NAME,
        check_settings: oxmpi_btl_tcp::check_settings,
        describe: oxmpi_btl_tcp::describe,
        is_expected: |_| false,
        open: |identity, settings, directory| {
            let tcp = Tcp::open(identity, settings, directory)?;
            let card = tcp.card();
            Ok((Box::new(tcp), card))
        },
    },
];

/// A set of [`NAMES`].
#[derive(Clone, Copy)]
pub(super) struct Allowed(u8);

impl Allowed {
    /// Also checks the transports' own settings, used or not.
    pub(super) fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        oxmpi_btl_shm::check_settings(settings)?;
        NETWORKS.iter().try_for_each(|network| (network.check_settings)(settings))?;
        let bit = |name: &str| NAMES.iter().position(|it| it.eq_ignore_ascii_case(name.trim()));
        Ok(settings.parsed(&BTL, "some of shm, ibverbs and tcp, with commas between", |list| {
            list.split(',').try_fold(0, |bits, name| Some(bits | 1 << bit(name)?)).map(Self)
        })?)
    }

    pub(super) fn bits(self) -> u8 {
        self.0
    }

    pub(super) fn has_shm(self) -> bool {
        self.has(Shm::NAME)
    }

    fn has(self, name: &str) -> bool {
        NAMES.iter().position(|&it| it == name).is_some_and(|bit| self.0 >> bit & 1 != 0)
    }
}

/// Each transport, with facts about it on this machine or the reason why it cannot be used.
pub fn describe_transports(settings: &Settings) -> Vec<(&'static str, Result<Vec<String>, Fault>)> {
    let allowed = Allowed::from_settings(settings);
    let describe = |name, describe: Describe| match allowed.clone() {
        Ok(allowed) if allowed.has(name) => (name, describe(settings)),
        Ok(_) => (name, Err(Fault::new("OXMPI_BTL leaves it out"))),
        Err(fault) => (name, Err(fault)),
    };
    let networks = NETWORKS.iter().map(|network| describe(network.name, network.describe));
    [describe(Shm::NAME, oxmpi_btl_shm::describe)].into_iter().chain(networks).collect()
}

/// Shared memory, before the barrier after which the node's other ranks can find it.
pub(super) enum Local {
    Unused,
    Host(Host),
    Guest,
}

impl Local {
    pub(super) fn prepare(
        allowed: Allowed,
        node: Node<'_>,
        launcher: &Launcher,
    ) -> Result<Self, Fault> {
        if !allowed.has_shm() || node.ranks.len() == 1 {
            return Ok(Self::Unused);
        }
        if node.me != node.ranks[0] {
            return Ok(Self::Guest);
        }
        let host = Host::new(node.ranks.len())?;
        launcher.publish(Shm::NAME, &host.card())?;
        Ok(Self::Host(host))
    }

    pub(super) fn open(
        self,
        node: Node<'_>,
        settings: &Settings,
        launcher: &Launcher,
    ) -> Result<Option<Box<dyn Transport>>, Fault> {
        oxmpi_btl::tune_copies(&oxmpi_tuning::Tuning::from_settings(settings)?.copy);
        let shm = match self {
            Self::Unused => return Ok(None),
            Self::Host(host) => Shm::host(host, node, settings)?,
            Self::Guest => {
                let card = launcher.card(Shm::NAME, node.ranks[0])?.ok_or_else(|| {
                    Fault::new(
                        "this node's first rank has no shared memory: give all ranks one OXMPI_BTL",
                    )
                })?;
                Shm::join(&card, node, settings)?
            }
        };
        Ok(Some(Box::new(shm)))
    }
}

/// Opens every allowed network that this host has, and publishes its card. A barrier must follow.
pub(super) fn open_network(
    allowed: Allowed,
    identity: Identity,
    settings: &Settings,
    launcher: &Arc<Launcher>,
) -> Result<Vec<Box<dyn Transport>>, Fault> {
    let (mut opened, mut failures) = (Vec::new(), Vec::new());
    for network in NETWORKS.iter().filter(|network| allowed.has(network.name)) {
        match (network.open)(identity, settings, launcher.clone()) {
            Ok((transport, card)) => {
                launcher.publish(network.name, &card)?;
                opened.push(transport);
            }
            Err(fault) => {
                failures.push((network, format!("{} cannot be used: {fault}", network.name)))
            }
        }
    }
    if let Some(instead) = opened.first() {
        for (_, reason) in failures.iter().filter(|(network, _)| (network.is_expected)(settings)) {
            launcher.warn(&format!("using {}, since {reason}", instead.name()));
        }
        return Ok(opened);
    }
    let reasons: Vec<_> = failures.into_iter().map(|(_, reason)| reason).collect();
    Err(Fault::new(if reasons.is_empty() {
        "the job spans nodes, but OXMPI_BTL allows no network: add tcp or ibverbs".into()
    } else {
        reasons.join("; ")
    }))
}
