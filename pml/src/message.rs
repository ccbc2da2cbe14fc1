//! A message that has no receive yet.

use std::mem::MaybeUninit;

use oxmpi_btl::{RawBytes, RawBytesMut};

use crate::budget::Charge;
use crate::envelope::Envelope;
use crate::storage::{Spares, Storage};
use crate::wire::Rts;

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
    Remote(Rts),
}

impl Message {
    /// Its data, if all of that is here.
    #[inline]
    pub(crate) fn data(&self) -> Option<RawBytes<'_>> {
        match &self.body {
            Body::Inline(bytes) => Some(bytes[..self.envelope.len].into()),
            Body::Stored(storage) => Some(storage.bytes()),
            Body::Filling { .. } | Body::Remote(_) => None,
        }
    }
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
