//! One edge of the tree: messages over a pair of byte streams.

use std::os::fd::OwnedFd;

use oxmpi_pmi::frame::{self, Frames};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::sys::poller::Poller;
use crate::sys::stream::{self, Closed, Outbox};

/// Ends every frame, because Slurm holds a task's output back until a line is complete.
const FRAME_END: &[u8] = b"\n";

pub struct Link {
    reader: OwnedFd,
    writer: OwnedFd,
    arrived: Frames,
    outbox: Outbox,
}

impl Link {
    pub fn new(reader: OwnedFd, writer: OwnedFd) -> std::io::Result<Self> {
        stream::never_block(&reader)?;
        stream::never_block(&writer)?;
        Ok(Self { reader, writer, arrived: Frames::default(), outbox: Outbox::default() })
    }

    /// A link over one socket.
    pub fn over(socket: impl Into<OwnedFd>) -> std::io::Result<Self> {
        let socket = socket.into();
        Self::new(socket.try_clone()?, socket)
    }

    /// Queues `message` for the next [`flush`](Self::flush).
    pub fn send(&mut self, message: &impl Serialize) {
        self.outbox.push(&encode(message));
    }

    /// Writes what fits. A lost peer shows on reading, after its last words.
    pub fn flush(&mut self) {
        let _ = self.outbox.flush(&self.writer);
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn watch_reading<'a, T>(&'a self, poller: &mut Poller<'a, T>, token: T) {
        poller.readable(&self.reader, token);
    }

    /// Asks to be woken when a flush would get further.
    pub fn watch_writing<'a, T>(&'a self, poller: &mut Poller<'a, T>, token: T) {
        if !self.is_flushed() {
            poller.writable(&self.writer, token);
        }
    }

    /// The bytes that have arrived, for [`accept`](Self::accept).
    pub fn read(&self) -> std::result::Result<Vec<u8>, Closed> {
        stream::read(&self.reader)
    }

    pub fn accept(&mut self, bytes: &[u8]) {
        self.arrived.extend(bytes);
    }

    /// The next whole message among the accepted bytes.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        decode(&mut self.arrived)
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_allocvec(message).expect("every message has a known length");
    let mut bytes = Vec::new();
    frame::append(&mut bytes, &[&body, FRAME_END]);
    bytes
}

fn decode<T: DeserializeOwned>(frames: &mut Frames) -> Result<Option<T>> {
    const DAMAGED: &str =
        "something else wrote to its channel, such as a shell profile's background job";
    let Some(frame) = frames.pop().or(Err(DAMAGED))? else { return Ok(None) };
    match postcard::take_from_bytes(frame) {
        Ok((message, FRAME_END)) => Ok(Some(message)),
        _ => Err(DAMAGED.into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::protocol::{Assignment, Down, Event, RankEvent, Stream, Up};

    fn messages(bytes: Vec<u8>) -> [Up; 3] {
        [
            Up::Rank(70_000, RankEvent::Output(Stream::Err, bytes.into())),
            Up::Node(3, Event::Barrier(vec![("key".into(), "value".into())])),
            Up::Done,
        ]
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn messages_arrive_whole_however_the_stream_is_cut(bytes: Vec<u8>, piece in 1..40usize) {
            let sent = messages(bytes);
            let (mut frames, mut received) = (Frames::default(), Vec::<Up>::new());
            for bytes in sent.iter().flat_map(encode).collect::<Vec<_>>().chunks(piece) {
                frames.extend(bytes);
                received.extend(std::iter::from_fn(|| decode::<Up>(&mut frames).unwrap()));
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn a_damaged_frame_is_refused_or_read_but_never_awaited(
            bytes: Vec<u8>,
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            for mut frame in messages(bytes).iter().map(encode) {
                damage.iter().for_each(|(at, byte)| *at.get_mut(&mut frame[4..]) = *byte);
                let frames = || {
                    let mut frames = Frames::default();
                    frames.extend(&frame);
                    frames
                };
                prop_assert!(!matches!(decode::<Up>(&mut frames()), Ok(None)));
                prop_assert!(!matches!(decode::<Down>(&mut frames()), Ok(None)));
                prop_assert!(!matches!(decode::<Assignment>(&mut frames()), Ok(None)));
            }
        }
    }
}
