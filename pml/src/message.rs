//! A message that has no receive yet.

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
    pub(crate) fn filled(len: usize, fill: impl FnOnce(RawBytesMut<'_>)) -> Self {
        if len > INLINE {
            return Self::Stored(Storage::filled(len, fill));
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

    pub(crate) fn filled(len: usize, fill: impl FnOnce(RawBytesMut<'_>)) -> Self {
        let mut storage = Self::new(len);
        fill(storage.0.as_mut_slice().into());
        storage
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    pub(crate) fn bytes(&self) -> RawBytes<'_> {
        self.0.as_slice().into()
    }
}
