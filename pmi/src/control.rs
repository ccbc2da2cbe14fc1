//! The channel between a rank and the daemon of oxmpi's `mpirun` on its node.
//!
//! Under other launchers there is none. The daemon always reads it. The rank reads it only while it
//! sleeps in an MPI call, so the daemon never waits to write. Each end skips kinds of message that
//! it does not know, so a program keeps working under a later `mpirun`.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::frame::{self, Frames};
use crate::socket::Socket;
use crate::{Error, Result, env};

/// What a rank tells its daemon. `mpirun` puts the rank and host before a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromRank {
    /// Ends the job; the rank then exits with `status`. Only one is printed for a job.
    Fatal {
        /// The job's exit status.
        status: i32,
        /// The cause, and the remedy if there is one.
        message: String,
        /// The peer whose loss this reports. Its own end is printed instead, if that shows soon.
        lost_peer: Option<u32>,
    },
    /// Something that the job survives. Identical ones are printed once.
    Warning {
        /// What to print.
        message: String,
    },
    /// Bytes for `mpirun` itself, asked for or not.
    Report(Vec<u8>),
}

/// What a daemon tells a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToRank {
    /// Bytes from `mpirun` itself.
    Command(Vec<u8>),
}

impl FromRank {
    /// Appends this to `stream` as a frame.
    pub fn encode(&self, stream: &mut Vec<u8>) {
        append(self, stream);
    }

    /// Reads one frame; `None` if it is of no kind that we know.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        postcard::from_bytes(frame).ok()
    }
}

impl ToRank {
    /// Appends this to `stream` as a frame.
    pub fn encode(&self, stream: &mut Vec<u8>) {
        append(self, stream);
    }

    /// Reads one frame; `None` if it is of no kind that we know.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        postcard::from_bytes(frame).ok()
    }
}

fn append(message: &impl Serialize, stream: &mut Vec<u8>) {
    let bytes = postcard::to_allocvec(message).expect("postcard encodes every derived type");
    frame::append(stream, &[&bytes]);
}

/// The rank's end. Threads may share it. Its descriptor is readable when a message may be waiting.
#[derive(Debug)]
pub struct Channel {
    socket: Socket,
    sending: Mutex<()>,
    arrived: Mutex<Frames>,
}

impl Channel {
    /// Takes the channel that our `mpirun` gave this process, if it gave one. Call it once.
    pub fn from_env() -> Option<Self> {
        let socket = Socket::inherited(env::number(env::CONTROL_FD)?)?;
        Some(Self { socket, sending: Mutex::default(), arrived: Mutex::default() })
    }

    /// Sends `message`, which the daemon will read even if this process exits at once.
    pub fn send(&self, message: &FromRank) -> Result<()> {
        let mut stream = Vec::new();
        message.encode(&mut stream);
        let _turn = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        self.socket.send_all(&stream).map_err(Error::lost_launcher)
    }

    /// The next message, without waiting. Call it until it gives `None` before sleeping again.
    ///
    /// An error means that the daemon has gone, and the rank should end.
    pub fn try_receive(&self) -> Result<Option<ToRank>> {
        let mut arrived = self.arrived.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            while let Some(frame) = arrived.pop()? {
                if let Some(message) = ToRank::decode(frame) {
                    return Ok(Some(message));
                }
            }
            match self.socket.try_receive(&mut [0; 1024]).map_err(Error::lost_launcher)? {
                [] => return Ok(None),
                bytes => arrived.extend(bytes),
            }
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
