//! A daemon's ends of one rank's streams.

use std::ffi::c_int;
use std::os::fd::OwnedFd;

use oxmpi_pmi::control::{FromRank, ToRank};
use oxmpi_pmi::frame::Frames;
use oxmpi_pmi::wire::Lines;
use rustix::process::Pid;
use serde_bytes::ByteBuf;

use super::Token;
use super::exchange::Exchange;
use crate::Result;
use crate::protocol::{RankEvent, Stream, Up};
use crate::sys::children;
use crate::sys::poller::Poller;
use crate::sys::stream::{self, CHUNK, Outbox};

/// A rank reads queries only while it waits. Past this backlog, new ones are dropped.
const QUERY_BACKLOG: usize = 64 << 10;
/// More than a pipe or socket holds, so that draining one ends even if it is still being filled.
const MOST_BUFFERED: usize = 64 * CHUNK;

pub struct Ends {
    pub pmi: OwnedFd,
    pub control: OwnedFd,
    pub out: OwnedFd,
    pub err: OwnedFd,
    pub input: Option<OwnedFd>,
}

impl Ends {
    pub fn never_block(&self) -> std::io::Result<()> {
        let always = [&self.pmi, &self.control, &self.out, &self.err];
        always.into_iter().chain(&self.input).try_for_each(stream::never_block)
    }
}

/// One of the streams that a rank writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Output(Stream),
    Control,
    Pmi,
}

impl Source {
    /// A rank that aborts says why on its control channel first.
    pub const ALL: [Self; 4] =
        [Self::Output(Stream::Out), Self::Output(Stream::Err), Self::Control, Self::Pmi];
}

/// A descriptor until it closes, and what waits to be written to it.
struct Port {
    fd: Option<OwnedFd>,
    outbox: Outbox,
}

impl Port {
    fn new(fd: impl Into<Option<OwnedFd>>) -> Self {
        Self { fd: fd.into(), outbox: Outbox::default() }
    }

    fn push(&mut self, bytes: &[u8]) {
        if self.fd.is_some() {
            self.outbox.push(bytes);
        }
    }

    /// Whether everything has been written.
    fn flush(&mut self) -> bool {
        self.fd.as_ref().is_some_and(|fd| self.outbox.flush(fd).is_ok()) && self.outbox.is_empty()
    }
}

pub struct Rank {
    pub number: u32,
    /// Until it is reaped.
    pub pid: Option<Pid>,
    outputs: [Port; 2],
    input: Port,
    pmi: Port,
    control: Port,
    requests: Lines,
    messages: Frames,
}

impl Rank {
    pub fn new(number: u32, pid: Pid, ends: Ends) -> Self {
        Self {
            number,
            pid: Some(pid),
            outputs: [Port::new(ends.out), Port::new(ends.err)],
            input: Port::new(ends.input),
            pmi: Port::new(ends.pmi),
            control: Port::new(ends.control),
            requests: Lines::default(),
            messages: Frames::default(),
        }
    }

    /// Reaches the processes that the rank has started, too.
    pub fn signal(&self, signal: c_int) {
        self.pid.iter().for_each(|&pid| children::signal_group(pid, signal));
    }

    /// Whether some process can still write to its output.
    pub fn has_open_output(&self) -> bool {
        self.outputs.iter().any(|port| port.fd.is_some())
    }

    pub fn reply(&mut self, line: &str) {
        self.pmi.push(line.as_bytes());
    }

    pub fn query(&mut self, bytes: &[u8]) {
        if self.control.outbox.len() < QUERY_BACKLOG {
            let mut frame = Vec::new();
            ToRank::Query(bytes.to_vec()).encode(&mut frame);
            self.control.push(&frame);
        }
    }

    /// No bytes mean the end, which comes only after the rest has been taken.
    pub fn give_input(&mut self, bytes: &[u8]) {
        match bytes {
            [] => self.input = Port::new(None),
            _ => self.input.push(bytes),
        }
    }

    /// Writes what fits, and says whether that completed a piece of input.
    pub fn flush(&mut self) -> bool {
        self.pmi.flush();
        self.control.flush();
        !self.input.outbox.is_empty() && self.input.flush()
    }

    pub fn watch<'a>(
        &'a self,
        poller: &mut Poller<'a, Token>,
        local: usize,
        may_read: impl Fn(Source) -> bool,
    ) {
        for source in Source::ALL {
            if let Some(fd) = self.port(source).fd.as_ref().filter(|_| may_read(source)) {
                poller.readable(fd, Token::Rank(local, source));
            }
        }
        for port in [&self.input, &self.pmi, &self.control] {
            if let Some(fd) = port.fd.as_ref().filter(|_| !port.outbox.is_empty()) {
                poller.writable(fd, Token::Room);
            }
        }
    }

    /// Reads from `source` once, and says how many bytes came. What they mean goes to the mail.
    pub fn read(&mut self, source: Source, local: usize, exchange: &mut Exchange) -> usize {
        let Some(fd) = &self.port(source).fd else { return 0 };
        let bytes = match stream::read(fd) {
            Ok(bytes) if bytes.is_empty() => return 0,
            Ok(bytes) => bytes,
            Err(_) => {
                self.close(source, &mut exchange.mail.up);
                return 0;
            }
        };
        let len = bytes.len();
        if let Err(message) = self.take(source, bytes, local, exchange) {
            let fatal = RankEvent::Fatal { status: 1, message, lost_peer: None };
            exchange.mail.up.push(Up::Rank(self.number, fatal));
            self.close(source, &mut exchange.mail.up);
        }
        len
    }

    /// Reads all that has been written so far.
    pub fn drain(&mut self, local: usize, exchange: &mut Exchange) {
        for source in Source::ALL {
            let mut total = 0;
            while let len @ 1.. = self.read(source, local, exchange)
                && total < MOST_BUFFERED
            {
                total += len;
            }
        }
    }

    fn take(
        &mut self,
        source: Source,
        bytes: Vec<u8>,
        local: usize,
        exchange: &mut Exchange,
    ) -> Result<()> {
        let mut tell = |event| exchange.mail.up.push(Up::Rank(self.number, event));
        match source {
            Source::Output(stream) => {
                let mut bytes = bytes;
                bytes.shrink_to_fit();
                tell(RankEvent::Output(stream, bytes.into()));
            }
            Source::Control => {
                self.messages.extend(&bytes);
                let damaged = |error| format!("its control channel is damaged: {error}");
                while let Some(frame) = self.messages.pop().map_err(damaged)? {
                    FromRank::decode(frame).map(event).into_iter().for_each(&mut tell);
                }
            }
            Source::Pmi => {
                self.requests.extend(&bytes);
                while let Some(line) = self.requests.pop().map_err(|error| error.to_string())? {
                    exchange.serve(local, &line)?;
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, source: Source, up: &mut Vec<Up>) {
        let port = match source {
            Source::Output(stream) => {
                up.push(Up::Rank(self.number, RankEvent::Output(stream, ByteBuf::new())));
                &mut self.outputs[stream as usize]
            }
            Source::Control => &mut self.control,
            Source::Pmi => &mut self.pmi,
        };
        *port = Port::new(None);
    }

    fn port(&self, source: Source) -> &Port {
        match source {
            Source::Output(stream) => &self.outputs[stream as usize],
            Source::Control => &self.control,
            Source::Pmi => &self.pmi,
        }
    }
}

fn event(message: FromRank) -> RankEvent {
    match message {
        FromRank::Fatal { status, message, lost_peer } => {
            RankEvent::Fatal { status, message, lost_peer }
        }
        FromRank::Warning { message } => RankEvent::Warning(message),
        FromRank::Report(bytes) => RankEvent::Report(bytes.into()),
    }
}
