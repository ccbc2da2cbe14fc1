//! The states of a receive.
//!
//! ```text
//! Posted ─ a whole message ─▶ end
//!   ├─ a first piece ─▶ Eager ─ last piece ─▶ end
//!   ├─ a message that is still being stored ─▶ AwaitingCopy ─ stored ─▶ end
//!   ▼ RTS
//! Matched ─▶ SendingCts ─▶ Arriving ─ last piece or put FIN ─▶ end, if that was all
//!   │            ▲            │ that was the sender's part
//!   │            └─ declined ─┤
//!   ├─▶ Getting ◀─ under way ─┤
//!   │      ▼                  │
//!   └─▶ SendingFin ◀── done ──┘
//!          ▼
//!         end
//! ```

use oxmpi_btl::RemoteKey;

use crate::wire::Rts;

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum ReceiveState {
    /// No message has matched it.
    Posted,
    /// The pieces of an eager message are arriving.
    Eager { received: usize },
    /// It has matched an unexpected message that is not yet whole.
    AwaitingCopy,
    /// It has matched an RTS. The protocol is chosen when its reply's turn comes.
    Matched { rts: Rts, is_exchange: bool },
    /// Its CTS waits for room.
    SendingCts { origin: Origin, part: Part },
    /// What the CTS asked for is arriving.
    Arriving { origin: Origin, part: Part, received: usize },
    /// Only its own get is under way.
    Getting { origin: Origin },
    /// It has all that it wants, and its FIN waits for room.
    SendingFin { origin: Origin },
}

/// The rendezvous that a receive is in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) send: u32,
    /// Whether the transport chose the protocol, and so is told of the end.
    pub(crate) is_reported: bool,
}

/// The start of a message, which its sender moves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) len: usize,
    /// The key with which the sender may put it.
    pub(crate) target: Option<RemoteKey>,
    /// The get of the rest, if there is a rest.
    pub(crate) rest: Option<GetState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GetState {
    /// It starts from this source once the CTS has gone, so that both ranks copy at once.
    Planned(RemoteKey),
    Started,
    Done,
    Declined,
}

impl ReceiveState {
    /// The reply that asks for `len` bytes in frames.
    pub(crate) fn asking_for_frames(origin: Origin, len: usize) -> Self {
        match len {
            0 => Self::SendingFin { origin },
            _ => Self::SendingCts { origin, part: Part { len, target: None, rest: None } },
        }
    }

    /// Whether one-sided access may write into its room.
    pub(crate) fn is_exposed(&self) -> bool {
        match self {
            Self::SendingCts { part, .. } | Self::Arriving { part, .. } => {
                part.target.is_some()
                    || matches!(part.rest, Some(GetState::Planned(_) | GetState::Started))
            }
            state => matches!(state, Self::Getting { .. }),
        }
    }
}
