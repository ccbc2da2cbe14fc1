//! The `slot=` of a rankfile's line.

use serde::{Deserialize, Serialize};

use super::cpus::IndexList;
use crate::error::Result;

/// The cores of one rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot(pub(super) Vec<SlotPart>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SlotPart {
    /// If set, the cores are counted within each of these.
    pub packages: Option<IndexList>,
    pub cores: IndexList,
}

impl Slot {
    /// Reads `CORES` or `PACKAGES:CORES`, or several with `;` between them.
    pub fn parse(text: &str) -> Result<Self> {
        let part = |part: &str| {
            let (packages, cores) =
                part.split_once(':').map_or((None, part), |(p, c)| (Some(p), c));
            let packages = packages.map(|packages| IndexList::parse(packages, ',')).transpose()?;
            Ok(SlotPart { packages, cores: IndexList::parse(cores, ',')? })
        };
        text.split(';').map(part).collect::<Result<_>>().map(Self)
    }
}
