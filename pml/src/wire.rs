//! The frames that engines exchange: three little-endian words, and then a payload.
//!
//! | Kind | Word 0 | Word 1 | Word 2, beside the kind | Payload |
//! |---|---|---|---|---|
//! | Eager | context | signature | tag, length | the data, or its start |
//! | More | | | | more of the last eager message |
//! | Offer | context | signature | tag, whether held | length, send id, address or 0 |
//! | Accept | bytes wanted | send id, receive id | whether partial | a window's key, or nothing |
//! | Data | receive id | | | the next bytes |
//! | Landed | receive id | | | |
//! | Credit | bytes | | | |
//! | Withdraw, Withdrawn | send id | whether only the address | | |
//!
//! The kind's high four bits are the protocol class, which is 0 for two-sided messages.

use oxmpi_btl::{RawBytes, WindowKey};

use crate::Label;

pub(crate) const HEADER: usize = 24;
/// The longest message whose length fits an eager header.
pub(crate) const LONGEST_EAGER: usize = (1 << 24) - 1;

const EAGER: u8 = 0;
const MORE: u8 = 1;
const OFFER: u8 = 2;
const ACCEPT: u8 = 3;
const DATA: u8 = 4;
const LANDED: u8 = 5;
const CREDIT: u8 = 6;
const WITHDRAW: u8 = 7;
const WITHDRAWN: u8 = 8;

/// A frame, but for any message data that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// A message whose data follows unasked.
    Eager {
        label: Label,
        len: usize,
    },
    More,
    /// A message whose data waits for an `Accept`.
    Offer {
        label: Label,
        len: usize,
        offer: Offer,
    },
    /// Asks for the first `len` bytes. The send then ends, unless this `is_partial`: then the
    /// receiver is getting the rest itself, and accepts again when it has.
    Accept {
        is_partial: bool,
        send: u32,
        receive: u32,
        len: usize,
        window: Option<WindowKey>,
    },
    Data {
        receive: u32,
    },
    /// The window has been filled.
    Landed {
        receive: u32,
    },
    Credit {
        bytes: usize,
    },
    /// Asks for an offer back, or only for its address, if no receive has it yet.
    Withdraw {
        send: u32,
        only_address: bool,
    },
    Withdrawn {
        send: u32,
        only_address: bool,
    },
}

/// How to come by the data of a message that is still with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub(crate) send: u32,
    /// Whether it only lacked credit.
    pub(crate) is_held: bool,
    /// Where the receiver may get it from, or 0.
    pub(crate) address: u64,
}

/// An encoded [`Frame`].
pub(crate) struct Encoded {
    words: [[u8; 8]; 6],
    count: usize,
}

impl Encoded {
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.words[..self.count].as_flattened()
    }
}

impl Frame {
    #[inline(always)]
    pub(crate) fn encode(self) -> Encoded {
        let plain = |kind: u8, first: u64, second: u64| [first, second, u64::from(kind) << 32];
        let labelled = |kind: u8, label: Label, extra: usize| {
            let last = u64::from(label.tag as u32) | u64::from(kind) << 32 | (extra as u64) << 40;
            [label.context, label.signature, last]
        };
        let ([a, b, c], tail) = match self {
            Self::Eager { label, len } => (labelled(EAGER, label, len), None),
            Self::More => (plain(MORE, 0, 0), None),
            Self::Offer { label, len, offer: Offer { send, is_held, address } } => {
                (labelled(OFFER, label, is_held.into()), Some([len as u64, send.into(), address]))
            }
            Self::Accept { send, receive, len, window, is_partial } => {
                let ids = u64::from(send) | u64::from(receive) << 32;
                let label = Label { context: len as u64, signature: ids, tag: 0 };
                (
                    labelled(ACCEPT, label, is_partial.into()),
                    window.map(|WindowKey([a, b])| [a, b, 0]),
                )
            }
            Self::Data { receive } => (plain(DATA, receive.into(), 0), None),
            Self::Landed { receive } => (plain(LANDED, receive.into(), 0), None),
            Self::Credit { bytes } => (plain(CREDIT, bytes as u64, 0), None),
            Self::Withdraw { send, only_address } => {
                (plain(WITHDRAW, send.into(), only_address.into()), None)
            }
            Self::Withdrawn { send, only_address } => {
                (plain(WITHDRAWN, send.into(), only_address.into()), None)
            }
        };
        let [d, e, f] = tail.unwrap_or_default();
        let count = if tail.is_some() { 6 } else { 3 };
        Encoded { words: [a, b, c, d, e, f].map(u64::to_le_bytes), count }
    }

    /// The frame and its message data, or `None` if it is malformed.
    #[inline(always)]
    pub(crate) fn decode(bytes: RawBytes<'_>) -> Option<(Self, RawBytes<'_>)> {
        let ([a, b, c], data) = words(bytes)?;
        let label = Label { context: a, signature: b, tag: c as i32 };
        let (kind, extra) = ((c >> 32) as u8, (c >> 40) as usize);
        if kind == EAGER {
            return (label.tag >= 0 && data.len() <= extra)
                .then_some((Self::Eager { label, len: extra }, data));
        }
        let frame = match kind {
            MORE => Self::More,
            OFFER if label.tag >= 0 => {
                let ([len, send, address], _) = words(data)?;
                let len = isize::try_from(len).ok()? as usize;
                Self::Offer {
                    label,
                    len,
                    offer: Offer { send: send as u32, is_held: extra != 0, address },
                }
            }
            ACCEPT => {
                let window = words(data).map(|(key, _)| WindowKey(key));
                Self::Accept {
                    send: b as u32,
                    receive: (b >> 32) as u32,
                    len: a as usize,
                    window,
                    is_partial: extra != 0,
                }
            }
            DATA => Self::Data { receive: a as u32 },
            LANDED => Self::Landed { receive: a as u32 },
            CREDIT => Self::Credit { bytes: a as usize },
            WITHDRAW => Self::Withdraw { send: a as u32, only_address: b != 0 },
            WITHDRAWN => Self::Withdrawn { send: a as u32, only_address: b != 0 },
            _ => return None,
        };
        Some((frame, data))
    }
}

#[inline(always)]
fn words<const N: usize>(bytes: RawBytes<'_>) -> Option<([u64; N], RawBytes<'_>)> {
    let (front, rest) = bytes.split_at(8 * N)?;
    // SAFETY: there are `8 * N` readable bytes, and an engine writes every byte of these words.
    let words = unsafe { front.as_ptr().cast::<[u64; N]>().read_unaligned() };
    Some((words.map(u64::from_le), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_decodes_to_itself() {
        let label = Label { context: u64::MAX - 1, tag: i32::MAX, signature: 1 << 63 };
        for frame in [
            Frame::Eager { label, len: LONGEST_EAGER },
            Frame::More,
            Frame::Offer {
                label,
                len: 5 << 32,
                offer: Offer { send: u32::MAX, is_held: true, address: 6 },
            },
            Frame::Accept { send: 1, receive: 2, len: 5 << 32, window: None, is_partial: false },
            Frame::Accept {
                send: 1,
                receive: 2,
                len: 3,
                window: Some(WindowKey([4, 5])),
                is_partial: true,
            },
            Frame::Data { receive: 7 },
            Frame::Landed { receive: 8 },
            Frame::Credit { bytes: 9 },
            Frame::Withdraw { send: 10, only_address: true },
            Frame::Withdrawn { send: 11, only_address: false },
        ] {
            let encoded = frame.encode();
            assert_eq!(Frame::decode(encoded.bytes().into()).map(|(frame, _)| frame), Some(frame));
        }
    }
}
