//! Signatures in words, for errors and reports.

use std::fmt::Write;
use std::sync::OnceLock;

use oxmpi_datatype::Op;

use crate::signature::{ElementType, Kind, LARGE_SIZE, NAMED_ROOTS, Signature, Size};

/// Gives the names of the program's types that have this one's name digest.
type Lookup = fn(ElementType) -> Vec<String>;

static LOOKUP: OnceLock<Lookup> = OnceLock::new();

/// Lets errors name the element types of a typed interface. The first `lookup` in a process holds.
pub fn set_element_names(lookup: Lookup) {
    LOOKUP.get_or_init(|| lookup);
}

/// What the lookup gives, if there is one.
pub fn element_names(element: ElementType) -> Vec<String> {
    LOOKUP.get().map(|lookup| lookup(element)).unwrap_or_default()
}

/// Says what call a signature stands for, as in "reduce (MPI_SUM) of 8 bytes to root 2".
pub fn describe(signature: u64) -> String {
    let Some((kind, variant)) = Signature(signature).call() else {
        return "an unknown collective".into();
    };
    let mut text = kind.name().to_owned();
    write_arguments(&mut text, kind, variant, Signature(signature))
        .expect("a string takes any text");
    text
}

/// Describes two calls, with their element types if those differ.
pub fn describe_both(signatures: [u64; 2]) -> [String; 2] {
    let [ours, theirs] = signatures.map(Signature);
    let differ = |[ours, theirs]: [u64; 2]| ours != theirs && ours != 0 && theirs != 0;
    let are_named = ours.element().is_stated() && theirs.element().is_stated();
    [ours, theirs].map(|signature| {
        let call = describe(signature.0);
        let is_reduction = signature.call().is_some_and(|(kind, _)| kind.is_reduction());
        let name = || element_name(signature.element());
        if are_named && ours.element() != theirs.element() {
            format!("{call} with elements of {}", name())
        } else if !differ([ours.format(), theirs.format()]) {
            call
        } else if are_named || !is_reduction {
            format!("{call} with elements of {} (fields digest {})", name(), signature.format())
        } else {
            format!("{call} with {}", signature.number_kind())
        }
    })
}

fn element_name(element: ElementType) -> String {
    match element_names(element) {
        names if !names.is_empty() => names.join(" or "),
        _ => "a type that this program does not define".into(),
    }
}

fn write_arguments(
    text: &mut String,
    kind: Kind,
    variant: u8,
    signature: Signature,
) -> std::fmt::Result {
    use Kind::*;
    if kind.is_reduction() {
        write!(text, " ({})", Op::name_of(variant + 1))?;
    }
    match signature.stated_size() {
        _ if matches!(kind, Barrier | Split | Creation) => {}
        None => {}
        Some(Size::Digest(digest)) => {
            write!(text, " of {} MiB or more (size digest {digest:x})", LARGE_SIZE >> 20)?;
        }
        Some(Size::Exact(1)) => write!(text, " of 1 byte")?,
        Some(Size::Exact(size)) => write!(text, " of {size} bytes")?,
    }
    let detail = signature.detail();
    let direction = match kind {
        Bcast | Scatter | Scatterv => "from",
        Gather | Gatherv | Reduce => "to",
        Allgatherv | ReduceScatter if detail != 0 => {
            return write!(text, " (counts digest {detail:x})");
        }
        _ => return Ok(()),
    };
    match detail {
        ..NAMED_ROOTS => write!(text, " {direction} root {detail}"),
        _ => write!(text, " {direction} root {NAMED_ROOTS} or above (root digest {detail:x})"),
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_datatype::Primitive;

    use super::*;

    fn sum(primitive: Primitive) -> Signature {
        Signature::new(Kind::Reduce).reducing(&Op::SUM, primitive.datatype())
    }

    #[test]
    fn a_description_names_kind_operation_size_and_root() {
        let reduce = sum(Primitive::Int).root(4607).size(5 << 30);
        assert_eq!(describe(reduce.0), "reduce (MPI_SUM) of 5368709120 bytes to root 4607");
        assert_eq!(describe(Signature::new(Kind::Barrier).0), "barrier");
        assert_eq!(describe(Signature::new(Kind::Gatherv).relayed().0), "gatherv to root 0");
        let far = describe(Signature::new(Kind::Bcast).root(100_000).size(1_000_000_001).0);
        assert!(far.contains("96 MiB or more") && far.contains("root 15360 or above"), "{far}");
    }

    #[test]
    fn element_types_are_named_only_where_they_differ() {
        let [float, int] = describe_both([sum(Primitive::Float).0, sum(Primitive::Int).0]);
        assert_eq!(float, "reduce (MPI_SUM) to root 0 with 32-bit floats");
        assert_eq!(int, "reduce (MPI_SUM) to root 0 with 32-bit integers");
        let [first, _] = describe_both([sum(Primitive::Int).0, sum(Primitive::Int32).root(1).0]);
        assert_eq!(first, "reduce (MPI_SUM) to root 0");
    }

    #[test]
    fn any_bits_from_a_peer_can_be_described() {
        let mut bits = 0_u64;
        for _ in 0..10_000 {
            assert!(describe_both([bits, bits.rotate_left(9)]).iter().all(|it| !it.is_empty()));
            bits = bits.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        }
    }
}
