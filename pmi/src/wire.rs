//! The PMI-1 wire protocol: lines of `name=value` fields, each request answered by one reply.

use std::fmt;

use crate::{Error, Result};

/// The longest line, with its newline, that MPICH and Slurm read in one piece.
pub const PORTABLE_LINE: usize = 1023;
/// The longest line that we read.
pub const LONGEST_LINE: usize = 4 << 20;
/// The longest key and value that our server announces, counting C's terminator as Hydra does.
const KEY_MAX: usize = 64;
const VALUE_MAX: usize = 1024;

/// Cuts a byte stream into lines.
#[derive(Debug, Default)]
pub struct Lines {
    bytes: Vec<u8>,
    searched: usize,
}

impl Lines {
    /// Adds bytes that have arrived.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// The next whole line, without its newline.
    pub fn pop(&mut self) -> Result<Option<String>> {
        let Some(end) = self.bytes[self.searched..].iter().position(|&byte| byte == b'\n') else {
            self.searched = self.bytes.len();
            if self.searched > LONGEST_LINE {
                return Err(Error::new(format!("a PMI line is over {LONGEST_LINE} bytes long")));
            }
            return Ok(None);
        };
        let end = end + std::mem::take(&mut self.searched);
        let line = String::from_utf8_lossy(&self.bytes[..end]).into_owned();
        self.bytes.drain(..=end);
        Ok(Some(line))
    }
}

/// The value of the field `name` in `line`.
pub(crate) fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// What a rank asks of its launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the protocol's own")]
pub enum Request<'a> {
    /// Opens the conversation, in this major version of the protocol.
    Init { version: u32 },
    /// Asks for the longest name, key and value.
    Maxes,
    /// Asks which of the job's programs this rank runs.
    Appnum,
    /// Asks how many ranks there is room for.
    UniverseSize,
    /// Asks for the name of the job's key-value space.
    SpaceName,
    /// Stores a value, which others can get after the next barrier.
    Put { space: &'a str, key: &'a str, value: &'a str },
    /// Fetches a value.
    Get { space: &'a str, key: &'a str },
    /// Waits for all ranks.
    Barrier,
    /// Says that this rank may now exit.
    Finalize,
    /// Ends the job. It has no reply.
    Abort { status: i32 },
}

impl<'a> Request<'a> {
    /// Reads one line, without its newline.
    pub fn parse(line: &'a str) -> Result<Self> {
        let malformed = || Error::new(format!("{:?} is not a valid PMI request", excerpt(line)));
        let text = |name| field(line, name).ok_or_else(malformed);
        Ok(match field(line, "mcmd").map_or_else(|| text("cmd"), Ok)? {
            "init" => Self::Init { version: text("pmi_version")?.parse().or(Err(malformed()))? },
            "get_maxes" => Self::Maxes,
            "get_appnum" => Self::Appnum,
            "get_universe_size" => Self::UniverseSize,
            "get_my_kvsname" => Self::SpaceName,
            "put" => {
                Self::Put { space: text("kvsname")?, key: text("key")?, value: text("value")? }
            }
            "get" => Self::Get { space: text("kvsname")?, key: text("key")? },
            "barrier_in" => Self::Barrier,
            "finalize" => Self::Finalize,
            "abort" => Self::Abort {
                status: field(line, "exitcode").and_then(|code| code.parse().ok()).unwrap_or(1),
            },
            other => {
                let command = excerpt(other);
                return Err(Error::new(format!("the PMI command {command:?} is not supported")));
            }
        })
    }

    /// The command of the reply that answers this.
    pub(crate) fn answered_by(self) -> &'static str {
        match self {
            Self::Init { .. } => "response_to_init",
            Self::Maxes => "maxes",
            Self::Appnum => "appnum",
            Self::UniverseSize => "universe_size",
            Self::SpaceName => "my_kvsname",
            Self::Put { .. } => "put_result",
            Self::Get { .. } => "get_result",
            Self::Barrier => "barrier_out",
            Self::Finalize => "finalize_ack",
            Self::Abort { .. } => "",
        }
    }
}

/// The line, with its newline.
impl fmt::Display for Request<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init { version } => {
                writeln!(out, "cmd=init pmi_version={version} pmi_subversion=1")
            }
            Self::Maxes => writeln!(out, "cmd=get_maxes"),
            Self::Appnum => writeln!(out, "cmd=get_appnum"),
            Self::UniverseSize => writeln!(out, "cmd=get_universe_size"),
            Self::SpaceName => writeln!(out, "cmd=get_my_kvsname"),
            Self::Put { space, key, value } => {
                writeln!(out, "cmd=put kvsname={space} key={key} value={value}")
            }
            Self::Get { space, key } => writeln!(out, "cmd=get kvsname={space} key={key}"),
            Self::Barrier => writeln!(out, "cmd=barrier_in"),
            Self::Finalize => writeln!(out, "cmd=finalize"),
            Self::Abort { status } => writeln!(out, "cmd=abort exitcode={status}"),
        }
    }
}

/// A launcher's answer to the [`Request`] of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is described with its request")]
pub enum Reply<'a> {
    Init,
    Maxes,
    Appnum(u32),
    /// None if it is infinite.
    UniverseSize(Option<u32>),
    SpaceName(&'a str),
    Put,
    Get(Option<&'a str>),
    Barrier,
    Finalize,
}

/// The line, with its newline. Old MPICH reads fields by position, so their order is Hydra's.
impl fmt::Display for Reply<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init => writeln!(out, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"),
            Self::Maxes => {
                writeln!(
                    out,
                    "cmd=maxes kvsname_max=256 keylen_max={KEY_MAX} vallen_max={VALUE_MAX}"
                )
            }
            Self::Appnum(number) => writeln!(out, "cmd=appnum appnum={number}"),
            Self::UniverseSize(size) => {
                writeln!(out, "cmd=universe_size size={}", size.map_or(-1, i64::from))
            }
            Self::SpaceName(name) => writeln!(out, "cmd=my_kvsname kvsname={name}"),
            Self::Put => writeln!(out, "cmd=put_result rc=0 msg=success"),
            Self::Get(Some(value)) => {
                writeln!(out, "cmd=get_result rc=0 msg=success value={value}")
            }
            Self::Get(None) => writeln!(out, "cmd=get_result rc=-1 msg=not_found value=unknown"),
            Self::Barrier => writeln!(out, "cmd=barrier_out"),
            Self::Finalize => writeln!(out, "cmd=finalize_ack"),
        }
    }
}

/// As much of `text` as belongs in a message.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}
