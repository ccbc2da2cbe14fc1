//! Cuts a connection's bytes into frames. It has no I/O.
//!
//! Each frame follows its length, in four bytes, little-endian. A length of 0 is a goodbye, and one
//! of all ones is padding.

use std::mem::MaybeUninit;

use oxmpi_btl::{Flow, FrameHead, Landing, Rank, RawBytes, RawBytesMut, Receiver};

pub const PREFIX: usize = 4;
const HEAD: usize = size_of::<FrameHead>();
const PAD: usize = u32::MAX as usize;

/// Goes before a long frame, to start its payload on a cache line of the kernel's buffer. Without it,
/// the usual alignments are those that [defeat](oxmpi_btl::defeats_string_copy) the kernel's copy.
pub const PADDING: [u8; 64 - PREFIX - HEAD] = [u8::MAX; _];

/// The room for a header, beyond a piece of a message.
pub const HEADER_ROOM: usize = 64;
/// The longest frame that a receiver takes, whatever its own `tcp.longest_piece`.
pub const MAX_FRAME: usize = oxmpi_tuning::tcp::MAX_PIECE + HEADER_ROOM;

pub type Buffer = Vec<MaybeUninit<u8>>;

/// A few buffers that all connections share, so that memory follows frames in flight, and a run of
/// long frames does not fault in new pages for each.
#[derive(Default)]
pub struct BufferPool(Vec<Buffer>);

impl BufferPool {
    const KEPT: usize = 2;

    /// A buffer of `len` bytes.
    pub fn take(&mut self, len: usize) -> Buffer {
        let mut buffer = self.0.pop().unwrap_or_default();
        buffer.clear();
        buffer.reserve_exact(len);
        // SAFETY: there is room, and the elements need no initialising.
        unsafe { buffer.set_len(len) };
        buffer
    }

    pub fn give(&mut self, buffer: Buffer) {
        if self.0.len() < Self::KEPT {
            self.0.push(buffer);
        }
    }
}

/// Where frames go.
pub struct Sink<'a> {
    pub receiver: &'a mut dyn Receiver,
    pub pool: &'a mut BufferPool,
    /// Whether the receiver has asked for the poll to end.
    pub paused: bool,
    /// The bytes that have gone from a socket straight to where the receiver wanted them.
    pub placed: u64,
}

impl Sink<'_> {
    fn note_flow(&mut self, flow: Flow) {
        self.paused |= flow == Flow::Pause;
    }
}

/// How a peer broke the framing.
#[derive(Debug, PartialEq)]
pub enum Violation {
    TooLong(usize),
    AfterGoodbye,
}

enum Place {
    Receiver(Landing),
    /// The whole frame, head included.
    Own(Buffer),
}

/// A frame whose head has come, but not all the rest.
struct Body {
    head: FrameHead,
    place: Place,
    len: usize,
    filled: usize,
}

pub struct Decoder {
    from: Rank,
    /// A prefix and a head that have come only in part.
    start: [u8; PREFIX + HEAD],
    start_len: usize,
    body: Option<Body>,
    has_received_goodbye: bool,
}

impl Decoder {
    pub fn new(from: Rank) -> Self {
        Self {
            from,
            start: [0; PREFIX + HEAD],
            start_len: 0,
            body: None,
            has_received_goodbye: false,
        }
    }

    pub fn has_received_goodbye(&self) -> bool {
        self.has_received_goodbye
    }

    /// Where the next bytes belong, if that is known. [`filled`](Self::filled) says how many came.
    #[inline]
    pub fn gap(&mut self) -> Option<RawBytesMut<'_>> {
        let body = self.body.as_mut()?;
        Some(match &mut body.place {
            Place::Own(buffer) => (&mut buffer[HEAD + body.filled..]).into(),
            // SAFETY: the landing is good for `len` bytes until the receiver hears that they came.
            Place::Receiver(landing) => unsafe {
                RawBytesMut::new(landing.start().add(body.filled), body.len - body.filled)
            },
        })
    }

    /// Notes that a read has written the first `count` bytes of the [`gap`](Self::gap).
    pub fn filled(&mut self, count: usize, sink: &mut Sink<'_>) {
        if matches!(self.body, Some(Body { place: Place::Receiver(_), .. })) {
            sink.placed += count as u64;
        }
        self.advance(count, sink);
    }

    fn advance(&mut self, count: usize, sink: &mut Sink<'_>) {
        let finished = self.body.take_if(|body| {
            body.filled += count;
            body.filled == body.len
        });
        let Some(Body { head, place, len, .. }) = finished else { return };
        let flow = match place {
            // SAFETY: the body is complete.
            Place::Receiver(_) => unsafe { sink.receiver.landed(self.from, &head, len) },
            Place::Own(buffer) => {
                // SAFETY: the head was copied in, and the body is complete.
                let frame = unsafe { RawBytes::from(&buffer[..]).assume_init() };
                let flow = sink.receiver.frame(self.from, frame);
                sink.pool.give(buffer);
                flow
            }
        };
        sink.note_flow(flow);
    }

    /// Takes the next bytes, and delivers every frame that they complete.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut Sink<'_>) -> Result<(), Violation> {
        while !bytes.is_empty() {
            if self.has_received_goodbye {
                return Err(Violation::AfterGoodbye);
            }
            let used = if let Some(mut gap) = self.gap() {
                let count = gap.len().min(bytes.len());
                gap.put(bytes[..count].into());
                self.advance(count, sink);
                count
            } else if let Some(frame) = whole_frame(bytes).filter(|_| self.start_len == 0) {
                let flow = sink.receiver.frame(self.from, frame);
                sink.note_flow(flow);
                PREFIX + frame.len()
            } else {
                self.gather_start(bytes, sink)?
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }

    /// Adds to the prefix or the head, and returns how many bytes that took.
    fn gather_start(&mut self, bytes: &[u8], sink: &mut Sink<'_>) -> Result<usize, Violation> {
        let goal = |len: Option<usize>| PREFIX + len.unwrap_or(0).min(HEAD);
        let had = self.start_len;
        let count = bytes.len().min(goal(frame_len(&self.start[..had])) - had);
        self.start_len += count;
        self.start[had..self.start_len].copy_from_slice(&bytes[..count]);

        let Some(len) = frame_len(&self.start[..self.start_len]) else { return Ok(count) };
        if len == PAD {
            self.start_len = 0;
            return Ok(count);
        }
        if len > MAX_FRAME {
            return Err(Violation::TooLong(len));
        }
        if self.start_len < goal(Some(len)) {
            return Ok(count);
        }
        self.start_len = 0;
        let [_, _, _, _, head @ ..] = self.start;
        match len {
            0 => self.has_received_goodbye = true,
            1..=HEAD => {
                let flow = sink.receiver.frame(self.from, &head[..len]);
                sink.note_flow(flow);
            }
            _ => self.begin_body(head, len - HEAD, sink),
        }
        Ok(count)
    }

    fn begin_body(&mut self, head: FrameHead, len: usize, sink: &mut Sink<'_>) {
        // SAFETY: only the body is written there, and the landing is dropped once that is complete.
        let place = match unsafe { sink.receiver.place(self.from, &head, len) } {
            Some(landing) => Place::Receiver(landing),
            None => {
                let mut buffer = sink.pool.take(HEAD + len);
                RawBytesMut::from(&mut buffer[..]).put(RawBytes::from(&head[..]));
                Place::Own(buffer)
            }
        };
        self.body = Some(Body { head, place, len, filled: 0 });
    }
}

#[inline]
fn frame_len(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|&prefix| u32::from_le_bytes(prefix) as usize)
}

#[inline]
fn whole_frame(bytes: &[u8]) -> Option<&[u8]> {
    let len = frame_len(bytes).filter(|len| (1..=MAX_FRAME).contains(len))?;
    bytes.get(PREFIX..PREFIX + len)
}

#[cfg(test)]
mod tests {
    use oxmpi_btl::sim::Random;

    use super::*;

    #[derive(Default)]
    struct Collector {
        frames: Vec<Vec<u8>>,
        landing: Vec<u8>,
    }

    impl Receiver for Collector {
        fn frame(&mut self, _: Rank, frame: &[u8]) -> Flow {
            self.frames.push(frame.to_vec());
            Flow::Pause
        }

        fn put_done(&mut self, _: u64) {}

        unsafe fn place(&mut self, _: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
            self.landing = vec![0; len];
            // SAFETY: the vector is left alone until `landed`.
            (head[0] < 128).then(|| unsafe { Landing::new(self.landing.as_mut_ptr()) })
        }

        unsafe fn landed(&mut self, _: Rank, head: &FrameHead, _: usize) -> Flow {
            self.frames.push([&head[..], &self.landing].concat());
            Flow::Continue
        }
    }

    type Outcome = (Vec<Vec<u8>>, Result<bool, Violation>);

    /// Decodes `bytes` in random pieces, through both ways in.
    fn decode(mut bytes: &[u8], random: &mut Random) -> Outcome {
        let (mut collector, mut pool) = (Collector::default(), BufferPool::default());
        let mut sink = Sink { receiver: &mut collector, pool: &mut pool, paused: false, placed: 0 };
        let mut decoder = Decoder::new(0);
        let longest = random.pick(&[1, 5, 40, 400]);
        let mut outcome = Ok(());
        while !bytes.is_empty() && outcome.is_ok() {
            let mut count = bytes.len().min(1 + random.below(longest));
            if let Some(mut gap) = decoder.gap().filter(|_| random.chance(50)) {
                count = count.min(gap.len());
                gap.put(bytes[..count].into());
                decoder.filled(count, &mut sink);
            } else {
                outcome = decoder.feed(&bytes[..count], &mut sink);
            }
            bytes = &bytes[count..];
        }
        (collector.frames, outcome.map(|()| decoder.has_received_goodbye()))
    }

    /// Decodes `bytes` all at once, in the plainest way.
    fn model(mut bytes: &[u8]) -> Outcome {
        let mut frames = Vec::new();
        while let Some((&prefix, rest)) = bytes.split_first_chunk() {
            match u32::from_le_bytes(prefix) as usize {
                0 if rest.is_empty() => return (frames, Ok(true)),
                0 => return (frames, Err(Violation::AfterGoodbye)),
                PAD => bytes = rest,
                len if len > MAX_FRAME => return (frames, Err(Violation::TooLong(len))),
                len if len > rest.len() => break,
                len => {
                    frames.push(rest[..len].to_vec());
                    bytes = &rest[len..];
                }
            }
        }
        (frames, Ok(false))
    }

    #[test]
    fn sound_and_damaged_streams_decode_as_the_model_does_however_they_are_cut() {
        for seed in 0..3000 {
            let mut random = Random::new(seed);
            let mut bytes = Vec::new();
            for _ in 0..random.below(8) {
                let len = random.pick(&[1, 3, 23, 24, 25, 28, 29, 100, 300]);
                bytes.extend(&PADDING[..random.pick(&[0, PADDING.len()])]);
                bytes.extend(u32::to_le_bytes(len));
                bytes.extend((0..len).map(|_| random.bits() as u8));
            }
            bytes.extend([0; PREFIX]);
            for _ in 0..random.pick(&[0, 0, 1, 20]) {
                let at = random.below(bytes.len());
                bytes[at] = random.pick(&[0, 1, 24, 255]);
            }
            assert_eq!(decode(&bytes, &mut random), model(&bytes), "seed {seed}");
        }
    }
}
