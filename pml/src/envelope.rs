//! What messages are matched by.

use oxmpi_btl::Rank;

/// In a receive, matches a message from any rank.
pub const ANY_SOURCE: Rank = Rank::MAX;
/// In a receive, matches a message with any tag. Messages' own tags are never negative.
pub const ANY_TAG: i32 = -1;

/// The parts of a [signature](Label::signature). One that is 0 is unstated, and agrees with any.
pub const SIGNATURE_FIELDS: [u64; 4] = [0x1f_ffff, 0x7ff_ffff << 21, 0x1f << 48, 0x7ff << 53];

/// What a message is marked with, or what a receive asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Label {
    /// Keeps communicators, and kinds of traffic within one, apart.
    pub context: u64,
    /// The user's tag, or a collective's sequence number.
    pub tag: i32,
    /// What the data is, or 0 for unstated. It plays no part in matching, but a receive that states
    /// another signature than its message fails, and leaves the message where it is.
    pub signature: u64,
}

/// All that is known of a message but its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Envelope {
    /// The other rank.
    pub peer: Rank,
    /// Its label.
    pub label: Label,
    /// Its length in bytes.
    pub len: usize,
}

impl Label {
    /// Whether a receive with this label takes a message of this signature.
    #[inline]
    pub fn admits(&self, signature: u64) -> bool {
        if self.signature == signature {
            return true;
        }
        std::hint::cold_path();
        SIGNATURE_FIELDS.iter().all(|field| {
            let (ours, theirs) = (self.signature & field, signature & field);
            ours == theirs || ours == 0 || theirs == 0
        })
    }
}
