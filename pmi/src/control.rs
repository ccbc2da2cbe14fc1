//! The channel between a rank and the daemon of oxmpi's `mpirun` on its node.
//!
//! Under other launchers there is none. The daemon always reads it. The rank reads it only while it
//! sleeps in an MPI call, so the daemon never waits to write. Each end skips kinds of message that
//! it does not know, so a program keeps working under a later `mpirun`.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};

use crate::frame::{self, Frames};
use crate::socket::Socket;
use crate::{Error, Result, env};

const FATAL: u8 = 1;
const WARNING: u8 = 2;
const REPORT: u8 = 3;
const QUERY: u8 = 4;
const NO_PEER: u32 = u32::MAX;

/// What a rank tells its daemon. `mpirun` puts the rank and host before a message.
#[derive(Clone, Debug, PartialEq, Eq)]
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToRank {
    /// Bytes from `mpirun` itself.
    Query(Vec<u8>),
}

impl FromRank {
    /// Appends this to `stream` as a frame.
    pub fn encode(&self, stream: &mut Vec<u8>) {
        match self {
            Self::Fatal { status, message, lost_peer } => {
                let (status, peer) = (status.to_le_bytes(), lost_peer.unwrap_or(NO_PEER));
                frame::append(
                    stream,
                    &[&[FATAL], &status, &peer.to_le_bytes(), message.as_bytes()],
                );
            }
            Self::Warning { message } => frame::append(stream, &[&[WARNING], message.as_bytes()]),
            Self::Report(bytes) => frame::append(stream, &[&[REPORT], bytes]),
        }
    }

    /// Reads one frame; `None` if it is of no kind that we know.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match frame.split_first()? {
            (&FATAL, body) => {
                let (status, body) = body.split_first_chunk()?;
                let (peer, message) = body.split_first_chunk()?;
                Some(Self::Fatal {
                    status: i32::from_le_bytes(*status),
                    message: text(message),
                    lost_peer: Some(u32::from_le_bytes(*peer)).filter(|&peer| peer != NO_PEER),
                })
            }
            (&WARNING, message) => Some(Self::Warning { message: text(message) }),
            (&REPORT, bytes) => Some(Self::Report(bytes.to_vec())),
            _ => None,
        }
    }
}

impl ToRank {
    /// Appends this to `stream` as a frame.
    pub fn encode(&self, stream: &mut Vec<u8>) {
        let Self::Query(bytes) = self;
        frame::append(stream, &[&[QUERY], bytes]);
    }

    /// Reads one frame; `None` if it is of no kind that we know.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        frame.strip_prefix(&[QUERY]).map(|bytes| Self::Query(bytes.to_vec()))
    }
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
