//! Open MPI's rankfiles, in which `rank 0=host slot=1:0-2` gives a rank its host and its cores.

use std::collections::HashSet;
use std::path::Path;

use super::host::Host;
use crate::binding::Slot;
use crate::error::Result;
use crate::limits::MAX_RANKS;
use crate::text_file::{self, HOST_LIST_MIB, quoted};

/// The host and the cores of each rank, in order.
pub fn read(path: &Path) -> Result<Vec<(Host, Slot)>> {
    let ranks = text_file::read(path, HOST_LIST_MIB).and_then(|text| parse(&text));
    ranks.map_err(|problem| format!("the rankfile {path:?} {problem}"))
}

fn parse(text: &str) -> Result<Vec<(Host, Slot)>> {
    let mut seen = HashSet::new();
    let mut lines = text_file::parse_lines(text, |line| match parse_line(line)? {
        (rank, ..) if !seen.insert(rank) => Err(format!("rank {rank} has a line already")),
        line => Ok(line),
    })?;
    if let Some(missing) = (0..lines.len().max(1) as u32).find(|rank| !seen.contains(rank)) {
        return Err(format!("has no line for rank {missing}"));
    }
    lines.sort_unstable_by_key(|&(rank, ..)| rank);
    Ok(lines.into_iter().map(|(_, host, slot)| (host, slot)).collect())
}

fn parse_line(line: &str) -> Result<(u32, Host, Slot)> {
    let wrong = || format!("{} is not of the form: rank N=HOST slot=CORES", quoted(line));
    let fields = text_file::fields(line, &['=', ':', ',', ';']);
    let (keyword, place, slot) = match &fields[..] {
        [keyword, place] => (keyword, place, "slot=*".into()),
        [keyword, place, slot] => (keyword, place, slot.to_ascii_lowercase()),
        _ => return Err(wrong()),
    };
    let place = place.split_once('=').filter(|_| keyword.eq_ignore_ascii_case("rank"));
    let (rank, host) = place.ok_or_else(wrong)?;
    let number = rank.parse().ok().filter(|&rank| rank < MAX_RANKS);
    let rank = number.ok_or_else(|| format!("{} is not a rank below {MAX_RANKS}", quoted(rank)))?;
    let slot = slot.strip_prefix("slot=").or(slot.strip_prefix("slots=")).ok_or_else(wrong)?;
    Ok((rank, Host::named(host)?, Slot::parse(slot)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    #[test]
    fn files_as_people_type_them_read_as_a_clean_one() {
        let typed = b"\xef\xbb\xbf# two\r\n RANK 1 = b\tSlots = 1 : 0, 2 # far\r\n\r\nrank 0=a";
        let clean = parse("rank 0=a slot=*\nrank 1=b slot=1:0,2\n").unwrap();
        assert_eq!(parse(&text_file::decode(typed)).unwrap(), clean);
        assert_eq!(Vec::from_iter(clean.iter().map(|(host, _)| &host.name)), ["a", "b"]);
    }

    #[test]
    fn a_wrong_line_or_a_missing_one_is_named() {
        for line in [
            "b slot=0",
            "rank 0=b slot=0",
            "rank 1=-b slot=0",
            "rank 1=b slot=",
            "rank 1=b slot=3-1",
            "rank 1=b slot=0-4000000000",
            "rank 1=b slot=0-16000,0-16000",
            "rank 1=b slot=0 1",
            "rank 4000000000=b slot=0",
        ] {
            let problem = parse(&format!("rank 0=a slot=0\n\n{line}")).unwrap_err();
            assert!(problem.contains("line 3"), "{line}: {problem}");
        }
        assert_eq!(parse("rank 0=a\nrank 2=a").unwrap_err(), "has no line for rank 1");
        assert_eq!(parse("").unwrap_err(), "has no line for rank 0");
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_file_gives_a_rank_or_one_line(text in fuzz::text(&[
            "rank 0=a", "rank ", "1", "=", " slot=", "0", "-", ":", ";", ",", "*", "+n", "\n", "99999",
        ])) {
            match parse(&text) {
                Ok(ranks) => prop_assert!(!ranks.is_empty()),
                Err(problem) => prop_assert!(!problem.contains('\n')),
            }
        }
    }
}
