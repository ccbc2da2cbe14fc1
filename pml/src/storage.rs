//! Memory for the data of messages.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_tuning::pml::Pml;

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
pub(crate) struct Spares {
    /// Oldest first.
    kept: VecDeque<Storage>,
    bytes: usize,
    shortest: usize,
    most_bytes: usize,
}

impl Spares {
    pub(crate) fn new(tuning: &Pml) -> Self {
        let (shortest, most_bytes) = (tuning.spare_from, tuning.spare_bytes);
        Self { kept: VecDeque::new(), bytes: 0, shortest, most_bytes }
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Storage {
        if len >= self.shortest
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
        if (self.shortest..=self.most_bytes).contains(&storage.0.len()) {
            self.bytes += storage.0.len();
            self.kept.push_back(storage);
            while self.bytes > self.most_bytes {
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
        let (mut spares, len) = (Spares::new(&Pml::DEFAULT), 64 << 10);
        let mut starts = Vec::new();
        for mut storage in [len; 40].map(Storage::new) {
            starts.push(storage.start());
            spares.give(storage);
        }
        assert_eq!(spares.kept.len(), spares.most_bytes / len);
        assert_eq!(spares.take(len - 1).bytes().len(), len - 1);
        assert_eq!(spares.take(len).start(), starts[39]);
        assert_eq!(spares.bytes, spares.most_bytes - len);
    }
}
