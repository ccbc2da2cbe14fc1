//! The frames that engines exchange: three little-endian words, and then a payload.
//!
//! | Kind | Word 0 | Word 1 | Word 2, beside the kind | Payload |
//! |---|---|---|---|---|
//! | Eager | context | signature | tag, length | the data, or its start |
//! | More | | | | more of the last eager message |
//! | RTS | context | signature | tag, whether held | length, send id, perhaps a remote key |
//! | CTS | bytes wanted | send id, receive id | whether partial | perhaps a remote key |
//! | Data | receive id | | | the next bytes |
//! | Put FIN | receive id | | | |
//! | FIN | send id | | | |
//! | Credit | bytes | | | |
//! | Recall, Recall ACK | send id | whether only the key | | |
//!
//! The kind's high four bits are the protocol class, which is 0 for two-sided messages.

use oxmpi_btl::{FrameHead, RemoteKey};

use crate::envelope::Label;

pub(crate) const HEADER: usize = size_of::<FrameHead>();
/// The longest message whose length fits an eager header.
pub(crate) const LONGEST_EAGER: usize = (1 << 24) - 1;

const EAGER: u8 = 0;
const MORE: u8 = 1;
const RTS: u8 = 2;
const CTS: u8 = 3;
const DATA: u8 = 4;
const PUT_FIN: u8 = 5;
const FIN: u8 = 6;
const CREDIT: u8 = 7;
const RECALL: u8 = 8;
const RECALL_ACK: u8 = 9;

/// A frame, but for any message data that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// A message whose data follows unasked.
    Eager { label: Label, len: usize },
    /// The next piece of the last eager message.
    More,
    /// A message whose data stays with its sender until there is a reply.
    Rts { label: Label, len: usize, rts: Rts },
    /// The receiver's reply to an RTS.
    Reply { send: u32, reply: Reply },
    /// The next piece of what a CTS asked for.
    Data { receive: u32 },
    /// All that a CTS asked for has been put.
    PutFin { receive: u32 },
    /// Gives credit back.
    Credit { bytes: usize },
    /// Asks for something of an RTS back. If that is too late, the reply to the RTS is the answer.
    Recall { send: u32, what: Recall },
    /// Grants a recall.
    RecallAck { send: u32, what: Recall },
}

/// Ready to send: how to come by the data of a message that is still with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rts {
    pub(crate) send: u32,
    /// Whether the message is short, and only lacked credit.
    pub(crate) is_held: bool,
    /// Where the receiver may get the data from. A held message has none.
    pub(crate) source: Option<RemoteKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Cts(Cts),
    /// The receiver has all that it wants.
    Fin,
}

/// Clear to send: asks for the first `len` bytes of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cts {
    pub(crate) receive: u32,
    pub(crate) len: usize,
    /// Where the sender may put them.
    pub(crate) target: Option<RemoteKey>,
    /// Whether the receiver gets the rest itself, and replies again afterwards.
    pub(crate) is_partial: bool,
}

/// What a sender wants back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recall {
    /// The message, to cancel the send.
    Message,
    /// The remote key, to move the data.
    Key,
}

type Word = [u8; 8];

/// An encoded [`Frame`].
pub(crate) struct Encoded {
    words: [Word; 7],
    count: usize,
}

impl Encoded {
    pub(crate) fn bytes(&self) -> &[u8] {
        self.words[..self.count].as_flattened()
    }

    fn append(&mut self, words: [u64; 2]) {
        self.words[self.count..][..2].copy_from_slice(&words.map(u64::to_le_bytes));
        self.count += 2;
    }
}

impl Frame {
    /// The first three words, which for a frame with message data are all that go before it.
    #[inline(always)]
    pub(crate) fn header(self) -> [Word; 3] {
        let last = |kind: u8, extra: usize| u64::from(kind) << 32 | (extra as u64) << 40;
        let plain = |kind, first: u32, flag: bool| [first.into(), flag.into(), last(kind, 0)];
        let labelled = |kind, label: Label, extra| {
            [label.context, label.signature, u64::from(label.tag as u32) | last(kind, extra)]
        };
        let words = match self {
            Self::Eager { label, len } => labelled(EAGER, label, len),
            Self::More => plain(MORE, 0, false),
            Self::Rts { label, rts, .. } => labelled(RTS, label, rts.is_held.into()),
            Self::Reply { send, reply: Reply::Cts(cts) } => {
                let ids = u64::from(send) | u64::from(cts.receive) << 32;
                [cts.len as u64, ids, last(CTS, cts.is_partial.into())]
            }
            Self::Reply { send, reply: Reply::Fin } => plain(FIN, send, false),
            Self::Data { receive } => plain(DATA, receive, false),
            Self::PutFin { receive } => plain(PUT_FIN, receive, false),
            Self::Credit { bytes } => [bytes as u64, 0, last(CREDIT, 0)],
            Self::Recall { send, what } => plain(RECALL, send, what == Recall::Key),
            Self::RecallAck { send, what } => plain(RECALL_ACK, send, what == Recall::Key),
        };
        words.map(u64::to_le_bytes)
    }

    pub(crate) fn encode(self) -> Encoded {
        let mut encoded = Encoded { words: Default::default(), count: 3 };
        encoded.words[..3].copy_from_slice(&self.header());
        let key = match self {
            Self::Rts { len, rts, .. } => {
                encoded.append([len as u64, rts.send.into()]);
                rts.source
            }
            Self::Reply { reply: Reply::Cts(cts), .. } => cts.target,
            _ => None,
        };
        if let Some(RemoteKey(words)) = key {
            encoded.append(words);
        }
        encoded
    }

    /// The frame and its message data, or `None` if it is malformed.
    #[inline]
    pub(crate) fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (Header { label, kind, extra }, data) = Header::decode(bytes)?;
        let (first, second) = (label.context, label.signature);
        let key = |bytes| words(bytes).map(|(key, _)| RemoteKey(key));
        let what = if second == 0 { Recall::Message } else { Recall::Key };
        let frame = match kind {
            EAGER if label.tag >= 0 && data.len() <= extra => Self::Eager { label, len: extra },
            MORE => Self::More,
            RTS if label.tag >= 0 => {
                let (([len, send], rest), is_held) = (words(data)?, extra != 0);
                let rts =
                    Rts { send: send as u32, is_held, source: key(rest).filter(|_| !is_held) };
                Self::Rts { label, len: isize::try_from(len).ok()? as usize, rts }
            }
            CTS => {
                let (receive, len) = ((second >> 32) as u32, first as usize);
                let cts = Cts { receive, len, target: key(data), is_partial: extra != 0 };
                Self::Reply { send: second as u32, reply: Reply::Cts(cts) }
            }
            DATA => Self::Data { receive: first as u32 },
            PUT_FIN => Self::PutFin { receive: first as u32 },
            FIN => Self::Reply { send: first as u32, reply: Reply::Fin },
            CREDIT => Self::Credit { bytes: first as usize },
            RECALL => Self::Recall { send: first as u32, what },
            RECALL_ACK => Self::RecallAck { send: first as u32, what },
            _ => return None,
        };
        Some((frame, data))
    }
}

/// The label and the data, if the frame is a whole eager message.
#[inline(always)]
pub(crate) fn whole_message(bytes: &[u8]) -> Option<(Label, &[u8])> {
    let (Header { label, kind, extra }, data) = Header::decode(bytes)?;
    (kind == EAGER && label.tag >= 0 && data.len() == extra).then_some((label, data))
}

struct Header {
    label: Label,
    kind: u8,
    extra: usize,
}

impl Header {
    #[inline(always)]
    fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let ([context, signature, last], data) = words(bytes)?;
        let label = Label { context, signature, tag: last as i32 };
        Some((Self { label, kind: (last >> 32) as u8, extra: (last >> 40) as usize }, data))
    }
}

#[inline(always)]
fn words<const N: usize>(bytes: &[u8]) -> Option<([u64; N], &[u8])> {
    let (front, rest) = bytes.split_at_checked(8 * N)?;
    let words: &[Word; N] = front.as_chunks().0.try_into().ok()?;
    Some((words.map(u64::from_le_bytes), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_decodes_to_itself() {
        let label = Label { context: u64::MAX - 1, tag: i32::MAX, signature: 1 << 63 };
        let (len, key) = (5 << 32, Some(RemoteKey([4, 5])));
        let cts = |target, is_partial| Reply::Cts(Cts { receive: 2, len, target, is_partial });
        for frame in [
            Frame::Eager { label, len: LONGEST_EAGER },
            Frame::More,
            Frame::Rts { label, len, rts: Rts { send: u32::MAX, is_held: true, source: None } },
            Frame::Rts { label, len, rts: Rts { send: 6, is_held: false, source: key } },
            Frame::Reply { send: 1, reply: cts(None, false) },
            Frame::Reply { send: 1, reply: cts(key, true) },
            Frame::Reply { send: 3, reply: Reply::Fin },
            Frame::Data { receive: 7 },
            Frame::PutFin { receive: 8 },
            Frame::Credit { bytes: 9 },
            Frame::Recall { send: 10, what: Recall::Key },
            Frame::RecallAck { send: 11, what: Recall::Message },
        ] {
            assert_eq!(Frame::decode(frame.encode().bytes()).map(|(frame, _)| frame), Some(frame));
        }
    }
}
