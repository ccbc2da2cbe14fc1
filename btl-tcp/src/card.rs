//! What a rank publishes, and the order in which a peer tries it.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};

use siphasher::sip::SipHasher;

use crate::interface::Interface;
use crate::version::VERSION;

/// The most addresses on a card.
pub const MAX_ADDRESSES: usize = 16;

/// Names a network stack: ranks with the same one can talk over loopback.
pub fn this_stack() -> u64 {
    let mut name = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    name.extend(namespace.as_os_str().as_encoded_bytes());
    SipHasher::new().hash(&name)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub stack: u64,
    /// Best first.
    pub addresses: Vec<SocketAddr>,
}

/// The addresses of a card, sorted out by a rank that wants to dial.
#[derive(Debug, Default, PartialEq)]
pub struct Routes {
    /// Best first.
    pub usable: Vec<SocketAddr>,
    /// Those that would lead back to the dialler's own host.
    pub own: Vec<SocketAddr>,
}

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        bytes.extend(self.stack.to_le_bytes());
        for address in &self.addresses {
            bytes.extend(address.port().to_le_bytes());
            match address.ip() {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
        }
        bytes
    }

    /// The card, or `None` if it is damaged or of another version.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (stack, mut rest) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let mut addresses = Vec::new();
        while let Some((&[low, high, family], after)) = rest.split_first_chunk() {
            let ip: IpAddr;
            (ip, rest) = match family {
                4 => after.split_first_chunk::<4>().map(|(&ip, rest)| (ip.into(), rest))?,
                6 => after.split_first_chunk::<16>().map(|(&ip, rest)| (ip.into(), rest))?,
                _ => return None,
            };
            addresses.push(SocketAddr::new(ip, u16::from_le_bytes([low, high])));
        }
        (rest.is_empty() && addresses.len() <= MAX_ADDRESSES)
            .then_some(Self { stack: u64::from_le_bytes(*stack), addresses })
    }

    /// Orders the addresses for a rank on `stack` that has `interfaces`, and has reached `proven`.
    pub fn routes(
        &self,
        stack: u64,
        interfaces: &[Interface],
        proven: &BTreeSet<IpAddr>,
    ) -> Routes {
        let is_own =
            |ip: IpAddr| ip.is_loopback() || interfaces.iter().any(|it| it.subnet.address == ip);
        let is_near = |ip| interfaces.iter().any(|it| it.subnet.contains(ip));
        let (own, mut usable): (Vec<SocketAddr>, _) =
            self.addresses.iter().partition(|address| self.stack != stack && is_own(address.ip()));
        usable.sort_by_key(|address| {
            let ip = address.ip();
            (!ip.is_loopback(), !proven.contains(&ip), !is_near(ip))
        });
        Routes { usable, own }
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_btl::sim::Random;

    use super::*;
    use crate::interface::Subnet;

    fn addresses(texts: &[&str]) -> Vec<SocketAddr> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    fn card() -> Card {
        let texts = ["172.17.0.1:7", "[fd00::2]:8", "10.0.0.2:7", "127.0.0.1:7"];
        Card { stack: 1, addresses: addresses(&texts) }
    }

    #[test]
    fn another_host_is_tried_on_shared_subnets_first_and_never_at_our_own_addresses() {
        let ours = ["172.17.0.1/16", "10.0.0.1/24"]
            .map(|text| Interface { name: "x".into(), subnet: Subnet::parse(text).unwrap() });
        let routes = card().routes(2, &ours, &BTreeSet::new());
        assert_eq!(routes.usable, addresses(&["10.0.0.2:7", "[fd00::2]:8"]));
        assert_eq!(routes.own, addresses(&["172.17.0.1:7", "127.0.0.1:7"]));

        let proven = BTreeSet::from(["fd00::2".parse().unwrap()]);
        assert!(card().routes(2, &ours, &proven).usable[0].is_ipv6());
        assert!(card().routes(1, &ours, &proven).usable[0].ip().is_loopback());
    }

    #[test]
    fn a_damaged_card_is_refused_or_reads_as_its_bytes_say() {
        assert_eq!(Card::decode(&card().encode()), Some(card()));
        let mut random = Random::new(2);
        for _ in 0..5000 {
            let mut bytes = card().encode();
            let at = random.below(bytes.len());
            bytes[at] = random.bits() as u8;
            bytes.truncate(random.below(2 * bytes.len()));
            assert!(Card::decode(&bytes).is_none_or(|card| card.encode() == bytes));
        }
    }
}
