//! Open MPI's `--mca` parameters. Those that have a meaning here are applied, and the rest ignored.

use std::ffi::OsString;

use super::options::Options;
use super::values;
use crate::error::Result;
use crate::limits::MAX_RANKS;

pub fn apply(options: &mut Options, name: &str, value: OsString) -> Result<()> {
    let text = value.to_string_lossy().into_owned();
    let is_on = !["0", "false", "no", "f", "disabled"].contains(&&*text.to_ascii_lowercase());
    match name.replacen("plm_ssh_", "plm_rsh_", 1).as_str() {
        "btl_tcp_if_include" => options.variables.push(("OXMPI_TCP_IF".into(), value)),
        "btl_tcp_if_exclude" if !text.trim().is_empty() => {
            options.variables.push(("OXMPI_TCP_IF".into(), format!("^{text}").into()));
        }
        "btl_tcp_port_min_v4" => options.first_tcp_port = Some(port(&text)?),
        "btl_tcp_port_range_v4" => options.tcp_port_count = Some(port(&text)?),
        // Of the alternatives in "ssh : rsh", the first.
        "plm_rsh_agent" | "orte_rsh_agent" => {
            options.launch_agent = text.split(" : ").next().map(Into::into);
        }
        "plm_rsh_args" => options.ssh_arguments = Some(value),
        "plm_rsh_no_tree_spawn" if is_on => options.fanout = Some(MAX_RANKS),
        "rmaps_rank_file_physical" => options.binding.slots_are_physical = is_on,
        "rmaps_base_mapping_policy" | "rmaps_default_mapping_policy" => {
            values::map_by(options, &text)?;
        }
        "hwloc_base_binding_policy" | "hwloc_default_binding_policy" => {
            values::bind_to(options, &text)?;
        }
        _ => options.ignored.push(name.to_owned()),
    }
    Ok(())
}

fn port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| format!("{text:?} is not a whole number from 1 to {}", u16::MAX))
}
