//! The 64 bits in each message of a collective that say which call it belongs to.

use std::fmt::Write;

use oxmpi_datatype::Op;

macro_rules! kinds {
    ($($kind:ident = $name:literal $function:literal,)*) => {
        /// Which collective a call is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind { $($kind,)* }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind,)*];

            #[inline]
            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            /// The MPI function of its blocking form.
            #[inline]
            pub(crate) const fn blocking(self) -> &'static str {
                match self { $(Self::$kind => concat!("MPI_", $function),)* }
            }

            /// The MPI function of its nonblocking form.
            pub(crate) const fn nonblocking(self) -> &'static str {
                match self { $(Self::$kind => concat!("MPI_I", $name),)* }
            }

            /// The MPI function of its persistent form.
            pub(crate) const fn persistent(self) -> &'static str {
                match self { $(Self::$kind => concat!("MPI_", $function, "_init"),)* }
            }
        }
    };
}

kinds! {
    Barrier = "barrier" "Barrier",
    Bcast = "bcast" "Bcast",
    Gather = "gather" "Gather",
    Gatherv = "gatherv" "Gatherv",
    Scatter = "scatter" "Scatter",
    Scatterv = "scatterv" "Scatterv",
    Allgather = "allgather" "Allgather",
    Allgatherv = "allgatherv" "Allgatherv",
    Alltoall = "alltoall" "Alltoall",
    Alltoallv = "alltoallv" "Alltoallv",
    Reduce = "reduce" "Reduce",
    Allreduce = "allreduce" "Allreduce",
    ReduceScatterBlock = "reduce_scatter_block" "Reduce_scatter_block",
    ReduceScatter = "reduce_scatter" "Reduce_scatter",
    Scan = "scan" "Scan",
    Exscan = "exscan" "Exscan",
    NeighborAllgather = "neighbor_allgather" "Neighbor_allgather",
    NeighborAllgatherv = "neighbor_allgatherv" "Neighbor_allgatherv",
    NeighborAlltoall = "neighbor_alltoall" "Neighbor_alltoall",
    NeighborAlltoallv = "neighbor_alltoallv" "Neighbor_alltoallv",
    Split = "split" "Comm_split",
    Creation = "the creation of a communicator" "Comm_create",
}

/// The signature with which ranks agree on a new communicator.
pub const CREATION: u64 = Signature::new(Kind::Creation).0;

/// Some of a signature's bits.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

/// Counts from 1, since a signature of 0 matches anything.
const KIND: Field = Field { shift: 0, bits: 5 };
const OP: Field = Field { shift: 5, bits: 5 };
/// The root, or a digest of counts that every rank must agree on.
const DETAIL: Field = Field { shift: 10, bits: 20 };
const SIZE: Field = Field { shift: 30, bits: 34 };

/// Sizes from this on are stored as a remainder, with this bit set.
const HUGE: u64 = 1 << (SIZE.bits - 1);
/// In place of a size, for a call whose blocks each have their own.
const VARIED: u64 = SIZE.mask();

impl Field {
    const fn mask(self) -> u64 {
        (1 << self.bits) - 1
    }

    #[inline]
    const fn of(self, signature: u64) -> u64 {
        signature >> self.shift & self.mask()
    }
}

/// A call's kind, operation, root and size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature(pub(crate) u64);

impl Signature {
    #[inline]
    pub(crate) const fn new(kind: Kind) -> Self {
        Self(kind as u64 + 1)
    }

    #[inline]
    const fn with(self, field: Field, value: u64) -> Self {
        Self(self.0 & !(field.mask() << field.shift) | (value & field.mask()) << field.shift)
    }

    #[inline]
    pub(crate) fn op(self, op: &Op) -> Self {
        self.with(OP, op.id().into())
    }

    #[inline]
    pub(crate) const fn root(self, root: usize) -> Self {
        self.with(DETAIL, root as u64)
    }

    /// Tells apart calls that divide the same total differently.
    pub(crate) fn division(self, lengths: impl Iterator<Item = usize>) -> Self {
        let mix = |digest: u64, len| {
            (digest.rotate_left(23) ^ len as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        self.with(DETAIL, lengths.fold(1, mix) >> (u64::BITS - DETAIL.bits))
    }

    #[inline]
    pub(crate) const fn size(self, bytes: usize) -> Self {
        let bytes = bytes as u64;
        self.with(SIZE, if bytes < HUGE { bytes } else { HUGE | (bytes % (HUGE - 1)) })
    }

    /// For a call in which only the two ends of a block know its size.
    pub(crate) const fn varied(self) -> Self {
        self.with(SIZE, VARIED)
    }

    pub(crate) const fn is_varied(self) -> bool {
        SIZE.of(self.0) == VARIED
    }
}

/// Says what call a collective's signature stands for, as in "reduce (MPI_SUM) of 8 bytes to root 2".
pub fn describe(signature: u64) -> String {
    let Some(&kind) = Kind::ALL.get((KIND.of(signature) as usize).wrapping_sub(1)) else {
        return "an unknown collective".into();
    };
    let mut text = kind.name().to_owned();
    write_arguments(&mut text, kind, signature).expect("a string takes any text");
    text
}

fn write_arguments(text: &mut String, kind: Kind, signature: u64) -> std::fmt::Result {
    use Kind::*;
    if matches!(kind, Reduce | Allreduce | ReduceScatterBlock | ReduceScatter | Scan | Exscan) {
        write!(text, " ({})", Op::name_of(OP.of(signature) as u8))?;
    }
    match SIZE.of(signature) {
        _ if matches!(kind, Barrier | Split | Creation) => {}
        VARIED => {}
        size @ HUGE.. => write!(text, " of {} GiB or more (size digest {size:x})", HUGE >> 30)?,
        1 => write!(text, " of 1 byte")?,
        size => write!(text, " of {size} bytes")?,
    }
    let detail = DETAIL.of(signature);
    match kind {
        Bcast | Scatter | Scatterv => write!(text, " from root {detail}"),
        Gather | Gatherv | Reduce => write!(text, " to root {detail}"),
        Allgatherv | ReduceScatter if detail != 0 => write!(text, " (counts digest {detail:x})"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_names_kind_operation_size_and_root() {
        let reduce = Signature::new(Kind::Reduce).op(&Op::SUM).root(4607).size(5 << 30);
        let expected = format!("reduce ({}) of 5368709120 bytes to root 4607", Op::SUM.name());
        assert_eq!(describe(reduce.0), expected);
        assert_eq!(describe(Signature::new(Kind::Barrier).0), "barrier");
        assert_eq!(describe(Signature::new(Kind::Gatherv).varied().0), "gatherv to root 0");
    }

    #[test]
    fn huge_sizes_stay_distinct_from_each_other_and_from_small_ones() {
        let sizes = [0, 8, 1 << 33, (1 << 33) + 8, (1 << 34) - 3, 1 << 34, 1 << 40];
        let signatures = sizes.map(|size| Signature::new(Kind::Bcast).size(size));
        for (index, signature) in signatures.iter().enumerate() {
            assert!(!signature.is_varied() && !signatures[..index].contains(signature));
        }
    }

    #[test]
    fn any_bits_from_a_peer_can_be_described() {
        let mut bits = 0_u64;
        for _ in 0..10_000 {
            assert!(!describe(bits).is_empty());
            bits = bits.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        }
    }
}
