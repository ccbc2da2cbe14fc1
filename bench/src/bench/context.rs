//! Where and how a run was made, for its JSON.

use std::collections::BTreeMap;

use oxmpi::raw::all_settings;
use oxmpi::{Communicator, Result};
use oxmpi_tuning::Settings;
use serde_json::{Value, json};

/// The hosts with their ranks, and rank 0's transports and settings. Collective.
pub fn describe(world: &Communicator<'_>, host: &str) -> Result<Value> {
    let (names, blocks) = world.allgather_vec(host.as_bytes())?;
    let mut hosts = BTreeMap::<_, usize>::new();
    for block in blocks.ranges() {
        *hosts.entry(String::from_utf8_lossy(&names[block])).or_default() += 1;
    }
    let mut transports = BTreeMap::<_, usize>::new();
    for peer in (0..world.size()).filter(|&peer| peer != world.rank()) {
        world
            .transport_to(peer)?
            .into_iter()
            .for_each(|name| *transports.entry(name).or_default() += 1);
    }
    let settings = Settings::from_env();
    let settings = BTreeMap::from_iter(
        all_settings().into_iter().map(|it| (it.name, settings.text(&it).to_string())),
    );
    Ok(json!({ "hosts": hosts, "transports": transports, "settings": settings }))
}
