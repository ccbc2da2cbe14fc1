//! Asks every device about its ports.

use std::{fs, io};

use rdma_sys::*;

use super::device::{Device, DeviceList};
use super::{check, text};
use crate::address::Fabric;
use crate::port::{self, Gid, Port};

const GRH_REQUIRED: u8 = 1;

/// Every port of this host. A device that cannot be asked appears as one port with a defect.
pub fn ports() -> io::Result<Vec<Port>> {
    let list = DeviceList::new()?;
    let survey = |name: String| {
        list.open(&name).and_then(|device| device.ports(&name)).unwrap_or_else(|error| {
            let defect = Some(format!("cannot be opened: {error}"));
            vec![Port { device: name, number: 1, defect, ..Port::default() }]
        })
    };
    Ok(list.names().flat_map(survey).collect())
}

impl Device {
    fn ports(&self, name: &str) -> io::Result<Vec<Port>> {
        let numbers = 1..=self.attributes.phys_port_cnt;
        let all: Vec<_> =
            numbers.clone().map(|number| self.port(number)).collect::<Result<_, _>>()?;
        let gids = self.gids(all.iter().map(|port| port.gid_tbl_len as usize).sum())?;
        let distance = distance_to(name).unwrap_or(u32::MAX);
        let describe = |(number, port): (u8, ibv_port_attr)| Port {
            device: name.to_owned(),
            number,
            defect: self.defect(&port),
            megabits: port::megabits(port.active_width, port.active_speed),
            distance,
            lid: port.lid,
            needs_grh: port.flags & GRH_REQUIRED != 0,
            mtu: port.active_mtu as u8,
            max_message: port.max_msg_sz,
            gids: gids.iter().filter(|gid| gid.port_num == number.into()).filter_map(gid).collect(),
            pkeys: (0..port.pkey_tbl_len).map(|index| self.pkey(number, index)).collect(),
        };
        Ok(numbers.zip(all).map(describe).collect())
    }

    fn defect(&self, port: &ibv_port_attr) -> Option<String> {
        // SAFETY: an open context points to its device.
        let kind = unsafe { (*(*self.context.as_ptr()).device).transport_type };
        if kind != ibv_transport_type::IBV_TRANSPORT_IB {
            Some("is neither InfiniBand nor RoCE".into())
        } else if self.attributes.max_srq == 0 {
            Some("has no shared receive queues".into())
        } else if port.state != ibv_port_state::IBV_PORT_ACTIVE {
            // SAFETY: every state has a static name.
            let state = unsafe { text((self.library.ibv_port_state_str)(port.state)) };
            Some(format!("is not active ({state})"))
        } else {
            None
        }
    }

    fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        // SAFETY: zeroes are valid attributes, and the call fills the older struct that is their start.
        unsafe {
            let mut port: ibv_port_attr = std::mem::zeroed();
            check((self.library.ibv_query_port)(
                self.context.as_ptr(),
                number,
                (&raw mut port).cast(),
            ))?;
            Ok(port)
        }
    }

    fn gids(&self, most: usize) -> io::Result<Vec<ibv_gid_entry>> {
        // The kernel takes the size of the whole table in 16 bits.
        let size = size_of::<ibv_gid_entry>();
        let most = most.min(usize::from(u16::MAX) / size);
        let mut table = Vec::with_capacity(most);
        // SAFETY: there is room for `most` entries, and the call says how many it filled.
        unsafe {
            let query = self.library._ibv_query_gid_table;
            let count = query(self.context.as_ptr(), table.as_mut_ptr(), most, 0, size);
            let error = |_| io::Error::from_raw_os_error(-count as i32);
            table.set_len(count.try_into().map_err(error)?);
        }
        Ok(table)
    }

    /// The key at `index`, or 0 as for an empty entry.
    fn pkey(&self, port: u8, index: u16) -> u16 {
        let mut key = 0;
        // SAFETY: the last argument is a place for the key.
        unsafe {
            (self.library.ibv_query_pkey)(self.context.as_ptr(), port, index.into(), &mut key)
        };
        u16::from_be(key)
    }
}

fn gid(entry: &ibv_gid_entry) -> Option<Gid> {
    let fabric = match entry.gid_type {
        IBV_GID_TYPE_IB => Fabric::InfiniBand,
        IBV_GID_TYPE_ROCE_V1 => Fabric::RoceV1,
        IBV_GID_TYPE_ROCE_V2 => Fabric::RoceV2,
        _ => return None,
    };
    // SAFETY: both members of the union are 16 plain bytes.
    let value = unsafe { entry.gid.raw }.into();
    Some(Gid { index: entry.gid_index.try_into().ok()?, fabric, value })
}

/// The NUMA distance from the CPU that this thread is on to the device.
fn distance_to(device: &str) -> Option<u32> {
    let home =
        fs::read_to_string(format!("/sys/class/infiniband/{device}/device/numa_node")).ok()?;
    let cpu = rustix::thread::sched_getcpu();
    let nodes = fs::read_dir("/sys/devices/system/node").ok()?.flatten().filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()?, entry.path()))
    });
    let nodes: Vec<(u32, _)> = nodes.collect();
    let (_, here) = nodes.iter().find(|(_, path)| path.join(format!("cpu{cpu}")).exists())?;
    let row = fs::read_to_string(here.join("distance")).ok()?;
    port::distance(&row, nodes.iter().map(|(node, _)| *node), &home)
}
