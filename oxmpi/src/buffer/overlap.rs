//! Whether datatypes reach some byte twice. Two transfers could then write it at once.

use oxmpi_btl::RawBytes;
use oxmpi_datatype::Datatype;

/// Marks what each `(datatype, count)` reaches in a scratch copy of the buffer, and counts the marks.
///
/// None of them may reach below its base. The cost is about that of one transfer, so keep the answer.
pub(super) fn are_disjoint<'a>(parts: impl Iterator<Item = (&'a Datatype, usize)> + Clone) -> bool {
    const MARKS: [u8; 4096] = [1; 4096];

    let (mut reach, mut total) = (0, 0_usize);
    for (datatype, count) in parts.clone() {
        let (Ok(span), Ok(len)) = (datatype.span(count), datatype.packed_len(count)) else {
            return false;
        };
        assert!(span.start >= 0, "a typed datatype has no negative offsets");
        reach = reach.max(span.end as usize);
        total = total.saturating_add(len);
    }
    if total > reach {
        return false;
    }

    let mut scratch = vec![0_u8; reach];
    for (datatype, count) in parts {
        let len = datatype.size() * count;
        for offset in (0..len).step_by(MARKS.len()) {
            let marks = RawBytes::from(&MARKS[..MARKS.len().min(len - offset)]);
            // SAFETY: the datatype's span lies within `scratch`.
            unsafe { datatype.layout().unpack(scratch.as_mut_ptr(), offset, marks) };
        }
    }
    scratch.iter().map(|&mark| usize::from(mark)).sum::<usize>() == total
}
