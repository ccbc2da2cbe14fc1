//! A receiver that knows what should arrive.

use std::collections::{BTreeMap, VecDeque};

use super::ensure::ensure;
use super::pattern::{Guarded, NOTICE, contents, spoil};
use crate::{Fault, Flow, FrameHead, Landing, Rank, Receiver};

#[derive(Default)]
struct Stream {
    received: usize,
    expected: VecDeque<usize>,
    landing: Option<Guarded>,
}

#[derive(Default)]
pub struct Inbox {
    rank: Rank,
    streams: BTreeMap<Rank, Stream>,
    /// By the number in their notice: the writer, the length and the memory.
    puts: BTreeMap<u8, (Rank, usize, Guarded)>,
    /// By token: what should come, and the memory.
    gets: BTreeMap<u64, (Vec<u8>, Guarded)>,
    /// Memory that may still be exposed.
    filled: Vec<Guarded>,
    readable: Vec<Vec<u8>>,
    /// Whether it asks for a pause after every frame.
    pub always_pauses: bool,
    /// The sources of puts that are not yet done, by token.
    pub sources: BTreeMap<u64, Vec<u8>>,
    pub calls: usize,
    pub failure: Option<Fault>,
}

impl Inbox {
    pub fn new(rank: Rank) -> Self {
        Self { rank, ..Self::default() }
    }

    pub fn expect(&mut self, from: Rank, lens: &[usize]) {
        self.streams.entry(from).or_default().expected.extend(lens);
    }

    /// Makes room for put `number`, and returns its start.
    pub fn expect_put(&mut self, from: Rank, number: u8, len: usize) -> *mut u8 {
        self.puts.entry(number).or_insert((from, len, Guarded::new(len))).2.start()
    }

    pub fn forget_put(&mut self, number: u8) {
        self.filled.extend(self.puts.remove(&number).map(|(_, _, memory)| memory));
    }

    /// Keeps `bytes` for peers to read, and returns their start.
    pub fn keep(&mut self, bytes: Vec<u8>) -> *mut u8 {
        self.readable.push_mut(bytes).as_mut_ptr()
    }

    /// Makes room for a get, and returns its start.
    pub fn expect_get(&mut self, token: u64, wanted: Vec<u8>) -> *mut u8 {
        let memory = Guarded::new(wanted.len());
        self.gets.entry(token).or_insert((wanted, memory)).1.start()
    }

    pub fn forget_get(&mut self, token: u64) {
        self.filled.extend(self.gets.remove(&token).map(|(_, memory)| memory));
    }

    pub fn check_get(&mut self, token: u64) -> Result<(), Fault> {
        let Some((wanted, memory)) = self.gets.get(&token) else {
            return Err(Fault::new(format!("no get has the token {token}")));
        };
        ensure!(memory.contents() == Some(wanted), "a get had not exactly filled its target");
        self.forget_get(token);
        Ok(())
    }

    /// The ranks from which frames are still to come.
    pub fn senders(&self) -> Vec<Rank> {
        let awaited = self.streams.iter().filter(|(_, stream)| !stream.expected.is_empty());
        awaited.map(|(&from, _)| from).collect()
    }

    /// The frames, notices and ends of transfers that are still to come.
    pub fn missing(&self) -> usize {
        let frames: usize = self.streams.values().map(|stream| stream.expected.len()).sum();
        frames + self.puts.len() + self.gets.len() + self.sources.len()
    }

    fn check_frame(&mut self, from: Rank, frame: &[u8]) -> Result<(), Fault> {
        if let [NOTICE, number, ..] = *frame {
            return self.check_put(from, number);
        }
        let stream = self.streams.entry(from).or_default();
        let number = stream.received;
        let what = format_args!("frame {number} from rank {from}");
        ensure!(stream.landing.is_none(), "a frame came before {what} had landed");
        let len = stream.expected.pop_front();
        ensure!(len.is_some(), "{what} was never sent");
        ensure!(len == Some(frame.len()), "{what} has {} bytes, not {len:?}", frame.len());
        ensure!(frame == contents(from, self.rank, number, frame.len()), "{what} has wrong bytes");
        stream.received += 1;
        Ok(())
    }

    fn check_put(&mut self, from: Rank, number: u8) -> Result<(), Fault> {
        let what = format_args!("put {number} from rank {from}");
        let Some((writer, len, memory)) = self.puts.get(&number) else {
            return Err(Fault::new(format!("the notice of {what} was not expected")));
        };
        ensure!(*writer == from, "{what} was sent by rank {writer}");
        let wanted = contents(from, self.rank, number.into(), *len);
        ensure!(memory.contents() == Some(&wanted), "{what} had not exactly filled its range");
        self.forget_put(number);
        Ok(())
    }

    fn check_landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Result<(), Fault> {
        let landing = self.streams.entry(from).or_default().landing.take();
        let Some(rest) = landing.as_ref().and_then(Guarded::contents) else {
            return Err(Fault::new(format!("a frame from rank {from} landed outside its place")));
        };
        ensure!(rest.len() == len, "{} bytes were placed, but {len} landed", rest.len());
        self.check_frame(from, &[head, rest].concat())
    }

    fn record(&mut self, outcome: Result<(), Fault>) -> Flow {
        self.failure = self.failure.take().or(outcome.err());
        self.calls += 1;
        if self.always_pauses || self.calls.is_multiple_of(7) {
            Flow::Pause
        } else {
            Flow::Continue
        }
    }
}

impl Receiver for Inbox {
    fn frame(&mut self, from: Rank, frame: &[u8]) -> Flow {
        let outcome = self.check_frame(from, frame);
        self.record(outcome)
    }

    fn put_done(&mut self, token: u64) {
        let outcome = self.sources.remove(&token).map(spoil);
        self.record(outcome.ok_or_else(|| Fault::new(format!("no put has the token {token}"))));
    }

    fn get_done(&mut self, token: u64) {
        let outcome = self.check_get(token);
        self.record(outcome);
    }

    unsafe fn place(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
        let stream = self.streams.entry(from).or_default();
        if head[0] == NOTICE || head[1].is_multiple_of(4) {
            return None;
        }
        if stream.landing.is_some() || stream.expected.front() != Some(&(head.len() + len)) {
            self.record(Err(Fault::new(format!("a frame from rank {from} was placed early"))));
            return None;
        }
        // SAFETY: the buffer is untouched until `landed`, and the transport is dropped before it.
        Some(unsafe { Landing::new(stream.landing.insert(Guarded::new(len)).start()) })
    }

    unsafe fn landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Flow {
        let outcome = self.check_landed(from, head, len);
        self.record(outcome)
    }
}
