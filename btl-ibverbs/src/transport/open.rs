//! Opening the transport, and describing it.

use std::sync::Arc;
use std::time::Instant;

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{Directory, Fault, Identity};
use oxmpi_tuning::Log;

use super::adapter::Adapter;
use super::registry::{Pinning, caps};
use super::{NO_LINK, Verbs};
use crate::budget::{Memlock, Pools, Size};
use crate::cache::Cache;
use crate::handshake::{Handshakes, JobKey};
use crate::send_queues::SendQueues;
use crate::settings::Config;
use crate::{ffi, port};

fn open_adapter(config: &Config, job_key: JobKey) -> Result<(Adapter, Pinning), Fault> {
    let ports = ffi::ports().map_err(|error| Fault::new(format!("no RDMA device: {error}")))?;
    let port = port::choose(&ports, config)?;
    let kernel_copies_on_fork = ffi::protect_forks().map_err(|error| {
        Fault::new(format!(
            "cannot make registered memory safe from fork: {error}; set RDMAV_FORK_SAFE=1"
        ))
    })?;
    let adapter = Adapter::open(port, job_key.queue_key(), &config.tuning)?;
    let pinning = Pinning::new(&adapter, config, kernel_copies_on_fork);
    Ok((adapter, pinning))
}

impl Verbs {
    /// Opens the best port of this host, or says why none can be used. It connects to no one yet.
    pub fn open(
        identity: Identity,
        settings: &Settings,
        directory: Arc<dyn Directory>,
    ) -> Result<Self, Fault> {
        let (config, job_key) = (Config::read(settings)?, JobKey(identity.secret));
        let (adapter, pinning) = open_adapter(&config, job_key)?;
        Ok(Self {
            links: Vec::new(),
            cache: Cache::new(pinning, caps(&adapter, &config)),
            link_of: vec![NO_LINK; identity.size as usize],
            handshakes: Handshakes::new(config.tuning),
            free_datagrams: (0..adapter.pools.datagram_sends() as u16).collect(),
            send_queues: SendQueues::new(adapter.pools, config.tuning.signal_every),
            scratch: vec![0; adapter.inline].into(),
            adapter,
            reserved: 0,
            exposed: Default::default(),
            backlog: Default::default(),
            unfinished: 0,
            is_closing: false,
            has_refused: false,
            timers: Default::default(),
            began: Instant::now(),
            counts: Default::default(),
            rank: identity.rank,
            job_key,
            config,
            log: Log::from_settings(settings, identity.rank)?,
            directory,
        })
    }
}

/// Whether this host has a working port or the settings name one, so that the user should hear of a
/// failure to open even if another transport takes over.
pub fn is_expected(settings: &Settings) -> bool {
    Config::read(settings).is_ok_and(|config| {
        config.names_a_port()
            || ffi::ports().is_ok_and(|ports| port::choose(&ports, &config).is_ok())
    })
}

/// Sets the transport up as a rank here would, and says in a few lines what it found.
pub fn describe(settings: &Settings) -> Result<Vec<String>, Fault> {
    let config = Config::read(settings)?;
    let (adapter, mut pinning) = open_adapter(&config, JobKey([0; 16]))?;
    let (port, caps) = (&adapter.port, caps(&adapter, &config));
    let full = Pools::full(&config.tuning);
    let shrunk = if adapter.pools == full {
        String::new()
    } else {
        format!(", shrunk from {}", Size(full.bytes()))
    };
    Ok(vec![
        format!("port {port}: {}, GID index {}", port.address, port.gid_index),
        format!(
            "MTU {}, inline up to {} bytes, writes of up to {}",
            128 << port.address.mtu,
            adapter.inline,
            Size(port.address.max_message as usize)
        ),
        format!("pools of {}{shrunk}; {}", Size(adapter.pools.bytes()), Memlock::current()),
        format!("registers at most {} in {} regions", Size(caps.bytes), caps.regions),
        match pinning.watcher() {
            Ok(_) => "registration cache on, kept current by userfaultfd".to_owned(),
            Err(why) => format!("registration cache only for library buffers: {why}"),
        },
    ])
}
