//! How a rank is addressed on the fabric, and the path between two ranks.

use std::fmt;
use std::net::Ipv6Addr;

use crate::partition::{FULL_MEMBER, partition};
use crate::settings::Config;

/// The kind of network behind a port. Ports of different kinds cannot talk to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fabric {
    InfiniBand,
    RoceV2,
    RoceV1,
}

impl fmt::Display for Fabric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV2 => "RoCE v2",
            Self::RoceV1 => "RoCE v1",
        })
    }
}

/// A port's address and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub fabric: Fabric,
    pub gid: Ipv6Addr,
    pub lid: u16,
    pub pkey: u16,
    /// Whether packets need a global route header even within the subnet, as under SR-IOV.
    pub needs_grh: bool,
    /// As verbs codes it: from 1 for 256 bytes to 5 for 4,096.
    pub mtu: u8,
    pub max_message: u32,
}

/// What an address handle or a connection is told about the way to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub lid: u16,
    pub service_level: u8,
    pub global: Option<GlobalRoute>,
    pub mtu: u8,
    pub max_message: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalRoute {
    pub gid: Ipv6Addr,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

impl Address {
    /// Whether packets can pass between the two. Both ends get the same answer.
    pub fn reaches(&self, peer: &Self) -> bool {
        let same_partition = partition(self.pkey) == partition(peer.pkey);
        let one_is_full_member = (self.pkey | peer.pkey) & FULL_MEMBER != 0;
        let same_network = match self.fabric {
            // Crossing a router would take a path record from the subnet administrator.
            Fabric::InfiniBand => self.gid.octets()[..8] == peer.gid.octets()[..8],
            Fabric::RoceV2 | Fabric::RoceV1 => {
                self.gid.to_ipv4_mapped().is_some() == peer.gid.to_ipv4_mapped().is_some()
            }
        };
        self.fabric == peer.fabric && same_network && same_partition && one_is_full_member
    }

    /// The path to a peer that this address [reaches](Self::reaches).
    pub fn path_to(&self, peer: &Self, config: &Config) -> Path {
        let native = self.fabric == Fabric::InfiniBand;
        let global = (!native || self.needs_grh || peer.needs_grh).then_some(GlobalRoute {
            gid: peer.gid,
            // On RoCE v2 this is the IP time to live, and 1 would stop at the first router.
            hop_limit: if self.fabric == Fabric::RoceV2 { u8::MAX } else { 1 },
            traffic_class: config.traffic_class,
        });
        Path {
            lid: if native { peer.lid } else { 0 },
            service_level: config.service_level,
            global,
            mtu: self.mtu.min(peer.mtu),
            max_message: self.max_message.min(peer.max_message),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fabric {
            Fabric::InfiniBand => {
                write!(out, "InfiniBand, LID {}, partition key {:#06x}", self.lid, self.pkey)
            }
            fabric => write!(out, "{fabric}, address {}", self.gid.to_canonical()),
        }
    }
}

/// What a rank publishes: its port, and the datagram queue pair that takes connection requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    pub address: Address,
    pub ud_pair: u32,
    /// The size of its receive buffers, which both ends must agree on.
    pub frame: u32,
}

impl Card {
    pub const LEN: usize = 36;
    /// Changes with anything else that both ends must agree on.
    const VERSION: u8 = 2;

    pub fn encode(&self) -> Vec<u8> {
        let address = &self.address;
        [
            &[Self::VERSION, address.fabric as u8, address.needs_grh.into(), address.mtu][..],
            &address.gid.octets(),
            &address.lid.to_le_bytes(),
            &address.pkey.to_le_bytes(),
            &address.max_message.to_le_bytes(),
            &self.ud_pair.to_le_bytes(),
            &self.frame.to_le_bytes(),
        ]
        .concat()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let [Self::VERSION, fabric, needs_grh @ 0..=1, mtu @ 1..=5] = take(&mut bytes)? else {
            return None;
        };
        let fabrics = [Fabric::InfiniBand, Fabric::RoceV2, Fabric::RoceV1];
        let address = Address {
            fabric: *fabrics.get(usize::from(fabric))?,
            gid: take::<16>(&mut bytes)?.into(),
            lid: u16::from_le_bytes(take(&mut bytes)?),
            pkey: u16::from_le_bytes(take(&mut bytes)?),
            needs_grh: needs_grh == 1,
            mtu,
            max_message: u32::from_le_bytes(take(&mut bytes)?),
        };
        let ud_pair = u32::from_le_bytes(take(&mut bytes)?);
        let frame = u32::from_le_bytes(take(&mut bytes)?);
        (bytes.is_empty() && address.max_message > 0).then_some(Self { address, ud_pair, frame })
    }
}

/// Removes the first `N` bytes.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::fuzz::damage;
    use fastrand::Rng;

    pub fn native(lid: u16) -> Address {
        Address {
            fabric: Fabric::InfiniBand,
            gid: Ipv6Addr::new(0xfe80, 0, 0, 0, 2, 0xc903, 0, lid),
            lid,
            pkey: 0xffff,
            needs_grh: false,
            mtu: 5,
            max_message: 1 << 30,
        }
    }

    fn roce(gid: &str) -> Address {
        Address { fabric: Fabric::RoceV2, gid: gid.parse().unwrap(), ..native(0) }
    }

    #[test]
    fn infiniband_goes_by_lid_at_the_lesser_limits_of_both_ends() {
        let config = Config::of(&[("OXMPI_IB_SL", "3")]).unwrap();
        let peer = Address { mtu: 4, max_message: 1 << 23, ..native(9) };
        let path = Path { lid: 9, service_level: 3, global: None, mtu: 4, max_message: 1 << 23 };
        assert_eq!(native(4).path_to(&peer, &config), path);
        assert_eq!(peer.path_to(&native(4), &config), Path { lid: 4, ..path });
    }

    #[test]
    fn both_ends_add_a_global_header_if_either_port_needs_one() {
        let config = Config::of(&[]).unwrap();
        let (plain, virtual_function) = (native(4), Address { needs_grh: true, ..native(9) });
        for (from, to) in [(plain, virtual_function), (virtual_function, plain)] {
            let path = from.path_to(&to, &config);
            assert_eq!((path.lid, path.global.unwrap().gid), (to.lid, to.gid));
        }
    }

    #[test]
    fn roce_goes_by_gid_and_can_cross_routers() {
        let config = Config::of(&[("OXMPI_IB_TRAFFIC_CLASS", "104")]).unwrap();
        let peer = roce("::ffff:198.51.100.2");
        let path = roce("::ffff:192.0.2.1").path_to(&peer, &config);
        let route = GlobalRoute { gid: peer.gid, hop_limit: 255, traffic_class: 104 };
        assert_eq!((path.lid, path.global), (0, Some(route)));
    }

    #[test]
    fn ports_reach_each_other_only_on_one_fabric_subnet_and_partition() {
        let keyed = |pkey| Address { pkey, ..native(2) };
        let pairs = [
            (native(1), native(2), true),
            (keyed(0x8001), keyed(0x0001), true),
            (keyed(0x0001), keyed(0x0001), false),
            (keyed(0x8001), keyed(0x8002), false),
            (native(1), Address { gid: "fec0::2".parse().unwrap(), ..native(2) }, false),
            (native(1), roce("fe80::2"), false),
            (roce("::ffff:192.0.2.1"), roce("::ffff:198.51.100.2"), true),
            (roce("::ffff:192.0.2.1"), roce("2001:db8::2"), false),
        ];
        for (one, other, expected) in pairs {
            assert_eq!([one.reaches(&other), other.reaches(&one)], [expected; 2], "{one}; {other}");
        }
    }

    #[test]
    fn a_card_reads_back_and_a_damaged_one_is_never_misread() {
        let card = Card { address: native(7), ud_pair: 0x12_3456, frame: 8256 };
        assert_eq!(card.encode().len(), Card::LEN);
        assert_eq!(Card::decode(&card.encode()), Some(card));
        let mut random = Rng::with_seed(2);
        for _ in 0..2000 {
            let damaged = damage(&mut random, &card.encode());
            assert!(Card::decode(&damaged).is_none_or(|read| read.encode() == damaged));
        }
    }
}
