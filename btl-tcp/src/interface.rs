//! This host's addresses, and which of them to offer.

use std::cmp::Reverse;
use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr};
use std::{fmt, fs, io, ptr};

use oxmpi_btl::Fault;
use oxmpi_btl::settings::Setting;

pub const INTERFACES: Setting = Setting {
    name: "OXMPI_TCP_IF",
    default: "all",
    help: "The interfaces that TCP may use, best first, as names, addresses or CIDR ranges with \
           commas between. An item that a host lacks is ignored, as long as another matches. \
           A list that begins with ^ names those that it may not use.",
};

/// An address, and the number of leading bits that name its network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subnet {
    pub address: IpAddr,
    pub prefix: u32,
}

impl Subnet {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Some(width), |prefix| prefix.parse().ok())?;
        (prefix <= width).then_some(Self { address, prefix })
    }

    pub fn contains(&self, other: IpAddr) -> bool {
        let alike = match (self.address, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        alike >= self.prefix
    }
}

/// One address of an interface that is up.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub name: String,
    pub subnet: Subnet,
}

impl Interface {
    /// The name without an alias's label: `eth0` for `eth0:1`.
    fn device(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// Whether it is hardware, and its speed in Mb/s. Virtual links claim speeds that mean nothing.
    fn merit(&self) -> (bool, u32) {
        let path = format!("/sys/class/net/{}", self.device());
        let speed = fs::read_to_string(format!("{path}/speed")).unwrap_or_default();
        let is_stacked = |entry: io::Result<fs::DirEntry>| {
            entry.is_ok_and(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lower_"))
        };
        let is_bond_or_vlan = !fs::exists(format!("{path}/bridge")).unwrap_or(false)
            && fs::read_dir(&path).is_ok_and(|mut entries| entries.any(is_stacked));
        let is_hardware = is_bond_or_vlan || fs::exists(format!("{path}/device")).unwrap_or(false);
        (is_hardware, speed.trim().parse().unwrap_or(0))
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}/{}", self.name, self.subnet.address, self.subnet.prefix)
    }
}

/// One item of `OXMPI_TCP_IF`.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    Name(String),
    Range(Subnet),
    /// A whole list that begins with `^`.
    AllBut(Vec<Self>),
}

impl Filter {
    pub fn parse(text: &str) -> Option<Self> {
        let is_name = text.len() < libc::IFNAMSIZ
            && !text.contains(['/', '^'])
            && !text.chars().all(|c| c.is_ascii_digit() || c == '.');
        Subnet::parse(text).map(Self::Range).or_else(|| is_name.then(|| Self::Name(text.into())))
    }

    fn admits(&self, interface: &Interface) -> bool {
        match self {
            Self::Name(name) => *name == interface.name || name == interface.device(),
            Self::Range(range) => range.contains(interface.subnet.address),
            Self::AllBut(excluded) => !excluded.iter().any(|filter| filter.admits(interface)),
        }
    }
}

/// The addresses to offer, best first: in the order of `filters`, and then the fastest hardware.
pub fn select(all: &[Interface], filters: &[Filter]) -> Result<Vec<Interface>, Fault> {
    let place = |interface: &Interface| filters.iter().position(|filter| filter.admits(interface));
    let mut chosen: Vec<_> =
        all.iter().filter(|it| filters.is_empty() || place(it).is_some()).cloned().collect();
    chosen.sort_by_cached_key(|it| (place(it), Reverse(it.merit()), it.subnet.address.is_ipv6()));
    if all.is_empty() {
        return Err(Fault::new("no network interface is up, not even lo: `ip link set lo up`"));
    }
    if chosen.is_empty() {
        let all: Vec<_> = all.iter().map(ToString::to_string).collect();
        let (name, all) = (INTERFACES.name, all.join(", "));
        return Err(Fault::new(format!("{name} matches no interface that is up: there are {all}")));
    }
    Ok(chosen)
}

/// Every address of an interface that is up, but IPv6 link-local ones, which mean nothing to a peer
/// that does not know the link.
pub fn list() -> Result<Vec<Interface>, Fault> {
    let mut first = ptr::null_mut();
    // SAFETY: `first` is a place for the list's address.
    if unsafe { libc::getifaddrs(&mut first) } != 0 {
        let error = io::Error::last_os_error();
        return Err(Fault::new(format!("cannot list the network interfaces: {error}")));
    }
    let mut found = Vec::new();
    let mut next = first;
    // SAFETY: each link of the list is null or an entry that lasts until the list is freed.
    while let Some(entry) = unsafe { next.as_ref() } {
        next = entry.ifa_next;
        // SAFETY: as above, for what the entry points to.
        let (name, address, mask) =
            unsafe { (CStr::from_ptr(entry.ifa_name), ip(entry.ifa_addr), ip(entry.ifa_netmask)) };
        let prefix = match mask {
            Some(IpAddr::V4(mask)) => mask.to_bits().count_ones(),
            Some(IpAddr::V6(mask)) => mask.to_bits().count_ones(),
            None => continue,
        };
        let is_up = entry.ifa_flags & libc::IFF_UP as u32 != 0;
        let is_global = |ip: &IpAddr| !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        if let Some(address) = address.filter(|ip| is_up && is_global(ip)) {
            let name = name.to_string_lossy().into_owned();
            found.push(Interface { name, subnet: Subnet { address, prefix } });
        }
    }
    // SAFETY: the list came from `getifaddrs`, and nothing borrows it now.
    unsafe { libc::freeifaddrs(first) };
    Ok(found)
}

/// # Safety
/// `address` is null, or a whole socket address of the family that it names.
unsafe fn ip(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match i32::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                let bits = address.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr;
                Some(Ipv4Addr::from_bits(u32::from_be(bits)).into())
            }
            libc::AF_INET6 => {
                Some(address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(filters: &[&str]) -> Result<Vec<String>, Fault> {
        let all = [("xa", "fd00::5/64"), ("xa", "10.1.2.3/16"), ("xb:1", "10.2.0.1/24")].map(
            |(name, text)| Interface { name: name.into(), subnet: Subnet::parse(text).unwrap() },
        );
        let filters: Vec<_> = filters.iter().map(|text| Filter::parse(text).unwrap()).collect();
        Ok(select(&all, &filters)?.iter().map(|it| it.subnet.address.to_string()).collect())
    }

    #[test]
    fn names_and_ranges_choose_addresses_in_the_order_given() {
        assert_eq!(choose(&[]).unwrap(), ["10.1.2.3", "10.2.0.1", "fd00::5"]);
        assert_eq!(choose(&["xb", "xa"]).unwrap(), ["10.2.0.1", "10.1.2.3", "fd00::5"]);
        assert_eq!(choose(&["fd00::/8", "10.0.0.0/15"]).unwrap(), ["fd00::5", "10.1.2.3"]);
        assert_eq!(choose(&["absent", "10.2.0.1"]).unwrap(), ["10.2.0.1"]);
        assert_eq!(choose(&["0.0.0.0/0"]).unwrap(), ["10.1.2.3", "10.2.0.1"]);
    }

    #[test]
    fn an_exclusion_leaves_all_other_addresses() {
        let all = [("xa", "10.1.2.3/16"), ("xb", "10.2.0.1/24"), ("xc", "10.3.0.1/24")].map(
            |(name, text)| Interface { name: name.into(), subnet: Subnet::parse(text).unwrap() },
        );
        let excluded = ["xa", "10.3.0.0/16", "absent"].map(|text| Filter::parse(text).unwrap());
        assert_eq!(select(&all, &[Filter::AllBut(excluded.into())]).unwrap(), all[1..2]);
    }

    #[test]
    fn a_filter_that_matches_nothing_lists_what_there_is() {
        let message = choose(&["eth9"]).unwrap_err().to_string();
        assert!(message.contains("OXMPI_TCP_IF") && message.contains("xb:1 10.2.0.1/24"));
    }
}
