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
