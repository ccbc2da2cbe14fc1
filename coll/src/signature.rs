//! The 64 bits in each message of a collective that say which call it belongs to.
//!
//! They are laid out in the pml's [`SIGNATURE_FIELDS`], so the size and the element type may be left
//! unstated, and then match any.

use oxmpi_datatype::{Datatype, NumberKind, Op};
use oxmpi_pml::SIGNATURE_FIELDS;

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

/// The operations that a reduction can have.
const OPERATIONS: u8 = Op::PREDEFINED.len() as u8 + 1;

impl Kind {
    pub(crate) const fn is_reduction(self) -> bool {
        use Kind::*;
        matches!(self, Reduce | Allreduce | ReduceScatterBlock | ReduceScatter | Scan | Exscan)
    }

    /// Whether it moves whole blocks, whose receivers may give more room than they need.
    const fn moves_blocks(self) -> bool {
        use Kind::*;
        !self.is_reduction() && !matches!(self, Barrier | Bcast | Split | Creation)
    }

    /// A reduction has a code for each operation, and any other call has a [relayed](RELAYED) one.
    const fn codes(self) -> u8 {
        if self.is_reduction() { OPERATIONS } else { 2 }
    }
}

/// Set in the code of a call that is no reduction, in messages that may hold several ranks' blocks.
const RELAYED: u64 = 1;

/// The first code of each kind. None is 0, which would match any.
const FIRST_CODES: [u8; Kind::ALL.len()] = {
    let (mut firsts, mut index, mut next) = ([0; Kind::ALL.len()], 0, 2);
    while index < firsts.len() {
        assert!(Kind::ALL[index].is_reduction() || next as u64 & RELAYED == 0);
        firsts[index] = next;
        next += Kind::ALL[index].codes();
        index += 1;
    }
    assert!(next as u64 <= CALL.mask() + 1);
    firsts
};

/// The signature with which ranks agree on a new communicator.
pub const CREATION: u64 = Signature::new(Kind::Creation).0;

/// Some of a signature's bits.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

/// The kind, and its operation.
const CALL: Field = Field { shift: 0, bits: 7 };
/// The root, or a digest of counts that every rank must agree on.
const DETAIL: Field = Field { shift: 7, bits: 14 };
/// The size in bytes, in one of the three ranges below.
const SIZE: Field = Field { shift: 21, bits: 27 };
/// The kind of number that a reduction combines, or else a digest of the element type's fields.
const FORMAT: Field = Field { shift: 48, bits: 5 };
/// A digest of the element type's name.
const NAME: Field = Field { shift: 53, bits: 11 };

const _: () = {
    let [call, size, format, name] = SIGNATURE_FIELDS;
    assert!(call == CALL.place(!0) | DETAIL.place(!0) && size == SIZE.place(!0));
    assert!(format == FORMAT.place(!0) && name == NAME.place(!0));
};

/// Roots from this on are stored as a remainder.
pub(crate) const NAMED_ROOTS: u64 = 15 << 10;
/// Smaller sizes are stored plus one.
pub(crate) const LARGE_SIZE: u64 = 96 << 20;
/// From there up to this are whole numbers of KiB, and from this on are remainders.
const SIZE_DIGESTS: u64 = 112 << 20;
/// The largest prime that fits that last range.
const SIZE_MODULUS: u64 = (1 << 24) - 3;

impl Field {
    const fn mask(self) -> u64 {
        (1 << self.bits) - 1
    }

    #[inline(always)]
    const fn place(self, value: u64) -> u64 {
        (value & self.mask()) << self.shift
    }

    #[inline]
    const fn of(self, signature: u64) -> u64 {
        signature >> self.shift & self.mask()
    }

    /// A value that stands for `hash`, and is not 0.
    const fn digest(self, hash: u32) -> u64 {
        hash as u64 % self.mask() + 1
    }
}

/// The element type of a call from a typed interface. Ranks that state different ones disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType(pub u64);

impl ElementType {
    /// Agrees with any. C states none, since its ranks may describe the same data differently.
    pub const UNSTATED: Self = Self(0);

    /// From a hash of the type's name, and one of its fields, which is 0 if it has none.
    pub const fn new(name: u32, fields: u32) -> Self {
        let fields = if fields == 0 { 0 } else { FORMAT.digest(fields) };
        Self(NAME.place(NAME.digest(name)) | FORMAT.place(fields))
    }

    pub(crate) fn is_stated(self) -> bool {
        self != Self::UNSTATED
    }
}

/// What a signature says of a size.
pub(crate) enum Size {
    Exact(u64),
    Digest(u64),
}

/// A call's kind, operation, root, size in bytes and element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature(pub(crate) u64);

impl Signature {
    /// It states no size, as suits a call in which only the two ends of a block know that.
    #[inline(always)]
    pub(crate) const fn new(kind: Kind) -> Self {
        Self(FIRST_CODES[kind as usize] as u64)
    }

    #[inline(always)]
    const fn with(self, field: Field, value: u64) -> Self {
        Self(self.0 & !field.place(!0) | field.place(value))
    }

    #[inline(always)]
    pub(crate) const fn of_elements(self, element: ElementType) -> Self {
        Self(self.0 | element.0)
    }

    /// Adds a reduction's operation, and the kind of number that it combines.
    #[inline(always)]
    pub(crate) fn reducing(self, op: &Op, datatype: &Datatype) -> Self {
        let signature = Self(self.0 + u64::from(op.id()) - 1);
        datatype.number_kind().map_or(signature, |kind| signature.with(FORMAT, kind.0.into()))
    }

    #[inline]
    pub(crate) const fn root(self, root: usize) -> Self {
        let (root, digests) = (root as u64, DETAIL.mask() + 1 - NAMED_ROOTS);
        self.with(DETAIL, if root < NAMED_ROOTS { root } else { NAMED_ROOTS + root % digests })
    }

    /// Tells apart calls that divide the same total differently.
    pub(crate) fn division(self, lengths: impl Iterator<Item = usize>) -> Self {
        let mix = |digest: u64, len| {
            (digest.rotate_left(23) ^ len as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        self.with(DETAIL, lengths.fold(1, mix) >> (u64::BITS - DETAIL.bits))
    }

    #[inline(always)]
    pub(crate) const fn size(self, bytes: usize) -> Self {
        let bytes = bytes as u64;
        self.with(SIZE, if bytes < LARGE_SIZE { bytes + 1 } else { large_size(bytes) })
    }

    #[inline(always)]
    pub(crate) const fn without_size(self) -> Self {
        self.with(SIZE, 0)
    }

    #[inline(always)]
    pub(crate) const fn has_size(self) -> bool {
        SIZE.of(self.0) != 0
    }

    /// Keeps a tree's message of several short blocks from passing for one long block, where ranks
    /// that disagree on the size have chosen different algorithms.
    pub(crate) const fn relayed(self) -> Self {
        Self(self.0 | RELAYED)
    }

    pub(crate) fn is_relayed(self) -> bool {
        self.call().is_some_and(|(kind, variant)| !kind.is_reduction() && variant != 0)
    }

    /// The signature of the call that a message with this one belongs to.
    pub(crate) fn unrelayed(self) -> Self {
        if self.is_relayed() { Self(self.0 & !RELAYED) } else { self }
    }

    /// Whether a receive with it takes a block of any length that fits.
    pub(crate) fn takes_any_block(self) -> bool {
        !self.has_size() && self.call().is_some_and(|(kind, _)| kind.moves_blocks())
    }

    /// The kind, and which of its codes this has.
    pub(crate) fn call(self) -> Option<(Kind, u8)> {
        Kind::ALL.iter().zip(FIRST_CODES).find_map(|(&kind, first)| {
            let variant = (CALL.of(self.0) as u8).checked_sub(first)?;
            (variant < kind.codes()).then_some((kind, variant))
        })
    }

    pub(crate) fn detail(self) -> u64 {
        DETAIL.of(self.0)
    }

    pub(crate) fn stated_size(self) -> Option<Size> {
        Some(match SIZE.of(self.0) {
            0 => return None,
            stored @ ..=LARGE_SIZE => Size::Exact(stored - 1),
            stored @ ..SIZE_DIGESTS => Size::Exact((stored - LARGE_SIZE) << 10),
            stored => Size::Digest(stored - SIZE_DIGESTS),
        })
    }

    /// The element type, as far as its name goes.
    pub(crate) fn element(self) -> ElementType {
        ElementType(self.0 & NAME.place(!0))
    }

    pub(crate) fn format(self) -> u64 {
        FORMAT.of(self.0)
    }

    pub(crate) fn number_kind(self) -> NumberKind {
        NumberKind(self.format() as u8)
    }
}

#[inline(always)]
const fn large_size(bytes: u64) -> u64 {
    std::hint::cold_path();
    if bytes.is_multiple_of(1 << 10) && bytes >> 10 < SIZE_DIGESTS - LARGE_SIZE {
        LARGE_SIZE + (bytes >> 10)
    } else {
        SIZE_DIGESTS + bytes % SIZE_MODULUS
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_pml::Label;

    use super::*;

    fn admits(ours: Signature, theirs: Signature) -> bool {
        Label { signature: ours.0, ..Label::default() }.admits(theirs.0)
    }

    #[test]
    fn sizes_of_every_range_stay_distinct() {
        let large = LARGE_SIZE as usize;
        let sizes = [0, 8, large - 1, large, large + 1, 1 << 33, (1 << 33) + 8, 1 << 34, 1 << 40];
        let signatures = sizes.map(|size| Signature::new(Kind::Bcast).size(size));
        for (index, &signature) in signatures.iter().enumerate() {
            assert!(signatures[..index].iter().all(|&other| !admits(signature, other)));
        }
    }

    #[test]
    fn what_is_unstated_matches_any_and_what_is_stated_only_itself() {
        let plain = Signature::new(Kind::Gather).root(3);
        let typed = |name, fields| plain.size(8).of_elements(ElementType::new(name, fields));
        assert!(admits(plain, typed(1, 2)) && admits(typed(1, 2), plain.size(8)));
        for other in [typed(2, 2), typed(1, 3), plain.size(0), plain.root(0), plain.relayed()] {
            assert!(!admits(typed(1, 2), other));
        }
    }
}
