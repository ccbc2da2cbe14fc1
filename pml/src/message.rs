//! A message that has no receive yet.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use oxmpi_btl::{RawBytes, RawBytesMut};

use crate::Envelope;
use crate::flow::Charge;
use crate::wire::Offer;

/// Data of up to this length needs no allocation.
const INLINE: usize = 64;

pub(crate) struct Message {
    pub(crate) envelope: Envelope,
    pub(crate) body: Body,
    pub(crate) charge: Charge,
    /// Whether it has left the queue, for a matched probe or a receive that waits for its data.
    pub(crate) is_claimed: bool,
}

pub(crate) enum Body {
    Inline([MaybeUninit<u8>; INLINE]),
    Stored(Storage),
    /// The data is arriving. A receive that has matched meanwhile gets it once it is whole.
    Filling {
        storage: Storage,
        receive: Option<u32>,
    },
    /// The data is with the sender, who may be this rank.
    Offered(Offer),
}

impl Body {
    /// Room for `len` bytes, as `fill` leaves it.
    #[inline]
    pub(crate) fn filled(
        len: usize,
        spares: &mut Spares,
        fill: impl FnOnce(RawBytesMut<'_>),
    ) -> Self {
        if len > INLINE {
            return Self::Stored(spares.take(len).filled(fill));
        }
        let mut inline = [MaybeUninit::uninit(); INLINE];
        fill((&mut inline[..len]).into());
        Self::Inline(inline)
    }
}

/// Bytes on the heap, whose address stays good when this is moved.
pub(crate) struct Storage(Vec<MaybeUninit<u8>>);

impl Storage {
    pub(crate) fn new(len: usize) -> Self {
        Self(Box::new_uninit_slice(len).into_vec())
    }

    pub(crate) fn filled(mut self, fill: impl FnOnce(RawBytesMut<'_>)) -> Self {
        fill(self.0.as_mut_slice().into());
        self
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    pub(crate) fn bytes(&self) -> RawBytes<'_> {
        self.0.as_slice().into()
    }
}

/// The storage of long messages that were lately received, for the next ones of their lengths. The
/// allocator would give it back to the kernel, and every page would fault again.
#[derive(Default)]
pub(crate) struct Spares {
    /// Oldest first.
    kept: VecDeque<Storage>,
    bytes: usize,
}

impl Spares {
    const SHORTEST: usize = 8 << 10;
    const MOST_BYTES: usize = 1 << 20;

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Storage {
        if len >= Self::SHORTEST
            && let Some(place) = self.kept.iter().rposition(|spare| spare.0.len() == len)
            && let Some(spare) = self.kept.remove(place)
        {
            self.bytes -= len;
            return spare;
        }
        Storage::new(len)
    }

    #[inline]
    pub(crate) fn give(&mut self, storage: Storage) {
        if (Self::SHORTEST..=Self::MOST_BYTES).contains(&storage.0.len()) {
            self.bytes += storage.0.len();
            self.kept.push_back(storage);
            while self.bytes > Self::MOST_BYTES {
                self.bytes -= self.kept.pop_front().map_or(0, |oldest| oldest.0.len());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_storage_is_used_again_and_only_so_much_is_kept() {
        let (mut spares, len) = (Spares::default(), 64 << 10);
        let mut starts = Vec::new();
        for mut storage in [len; 40].map(Storage::new) {
            starts.push(storage.start());
            spares.give(storage);
        }
        assert_eq!(spares.kept.len(), Spares::MOST_BYTES / len);
        assert_eq!(spares.take(len - 1).bytes().len(), len - 1);
        assert_eq!(spares.take(len).start(), starts[39]);
        assert_eq!(spares.bytes, Spares::MOST_BYTES - len);
    }
}
