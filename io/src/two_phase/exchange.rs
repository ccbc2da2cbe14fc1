//! One rank's part in a two-phase read or write, as a client and perhaps as an aggregator.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::MaybeUninit;
use std::ops::Range;

use futures_util::future::try_join;
use oxmpi_btl::RawBytes;
use oxmpi_core::{Result, Sink, Source};
use oxmpi_datatype::{Run, RunLayout};

use super::coverage::covered;
use super::domains::Domains;
use super::request::{Channel, Request};
use crate::batch::size_before;
use crate::direct;
use crate::error::system;
use crate::handle::{Handle, Settings};
use crate::memory::{Direction, Memory, lend};
use crate::scratch::Scratch;
use crate::view::Region;

/// An aggregator's own scattered data passes through a buffer this long, which stays in the cache.
const STAGE: usize = 16 << 10;

pub(crate) struct Exchange<'a> {
    pub handle: &'a Handle,
    pub settings: &'a Settings,
    pub direction: Direction,
    pub is_nonblocking: bool,
    /// This rank's bytes, which ascend.
    pub region: &'a Region,
    pub memory: &'a Memory,
    /// The hull of each rank's.
    pub hulls: &'a [Range<isize>],
    pub domains: Domains,
    /// The tag of what clients send, and of what aggregators send.
    pub tags: [i32; 2],
}

/// The exchanges that one side has yet to make: a round, a distance, and the peer's number.
type Schedule = BinaryHeap<Reverse<(usize, usize, usize)>>;

/// An aggregator's buffer in one round.
struct Window<'a> {
    range: Range<isize>,
    bytes: &'a mut [MaybeUninit<u8>],
    /// For a write, all that the clients have given.
    given: Vec<Run>,
    /// For a read, what has been asked of the file, and where that was found to end.
    loaded: Range<isize>,
    file_end: isize,
}

impl Window<'_> {
    /// The address that offsets in the file count from.
    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.range.start).cast()
    }

    fn place(&self, range: &Range<isize>) -> Range<usize> {
        (range.start - self.range.start) as usize..(range.end - self.range.start) as usize
    }
}

impl Exchange<'_> {
    /// Says how many of this rank's bytes have moved, unless its own accesses to the file failed. An
    /// aggregator that has failed still makes its exchanges, so that no client is left waiting.
    ///
    /// # Safety
    /// The future is not leaked.
    pub async unsafe fn run(&self) -> Result<Result<usize>> {
        let (exchanged, own) = try_join(self.as_client(), self.as_aggregator()).await?;
        Ok(own.map(|own| own + exchanged))
    }

    fn aggregators(&self) -> &[usize] {
        self.settings.aggregators(&self.handle.comm)
    }

    fn distance(&self, client: usize, aggregator: usize) -> usize {
        (aggregator + self.handle.comm.size() - client) % self.handle.comm.size()
    }

    fn channels(&self, peer: usize) -> [Channel<'_>; 2] {
        self.tags.map(|tag| Channel { comm: &self.handle.comm, peer, tag })
    }

    /// This rank's request for a window, and which of its bytes that is about.
    fn request(&self, domain: usize, round: usize) -> (Request, Range<usize>) {
        let (region, window) = (self.region, self.domains.window(domain, round));
        let part = region.len_before(window.start)..region.len_before(window.end);
        let next = (part.end < region.len()).then(|| region.place(part.end));
        let next_round = next.and_then(|offset| self.domains.round_from(domain, offset));
        (Request { runs: region.runs(part.clone()).collect(), next_round }, part)
    }

    async fn as_client(&self) -> Result<usize> {
        let (rank, hull, mut moved) = (self.handle.comm.rank(), &self.region.hull, 0);
        let first = |domain: usize| {
            let distance = self.distance(rank, self.aggregators()[domain]);
            let round = self.domains.round_from(domain, hull.start).filter(|_| distance > 0)?;
            Some(Reverse((round, distance, domain)))
        };
        let mut schedule: Schedule = self.domains.touched_by(hull).filter_map(first).collect();
        while let Some(Reverse((round, distance, domain))) = schedule.pop() {
            let [requests, replies] = self.channels(self.aggregators()[domain]);
            let (request, range) = self.request(domain, round);
            schedule.extend(request.next_round.map(|round| Reverse((round, distance, domain))));
            requests.send_request(&request).await?;
            let part = self.memory.part(range.clone());
            // SAFETY: the part outlives the transfer, and belongs to this window alone.
            moved += unsafe {
                match self.direction {
                    _ if range.is_empty() => 0,
                    Direction::Read => replies.receive(part.sink()).or_shorter().await?,
                    Direction::Write => requests.send(part.source()).await.and(Ok(range.len()))?,
                }
            };
        }
        Ok(moved)
    }

    /// Says how many of its own bytes lay in its domain and have moved.
    async fn as_aggregator(&self) -> Result<Result<usize>> {
        let rank = self.handle.comm.rank();
        let Ok(domain) = self.aggregators().binary_search(&rank) else { return Ok(Ok(0)) };
        let first = |(client, hull): (usize, &Range<isize>)| {
            let is_client = self.domains.touched_by(hull).contains(&domain);
            let round = is_client.then(|| self.domains.round_from(domain, hull.start))??;
            Some(Reverse((round, self.distance(client, rank), client)))
        };
        let mut schedule: Schedule = self.hulls.iter().enumerate().filter_map(first).collect();
        let pool = &self.handle.workspace.pool;
        let (mut buffer, mut stage) = (pool.scratch(), pool.scratch());
        let (mut outcome, mut moved) = (Ok(()), 0);
        while let Some(&Reverse((round, ..))) = schedule.peek() {
            let range = self.domains.window(domain, round);
            let bytes = buffer.get(range.len());
            let mut window =
                Window { range, bytes, given: Vec::new(), loaded: 0..0, file_end: isize::MAX };
            while let Some(&Reverse((_, distance, client))) =
                schedule.peek().filter(|it| it.0.0 == round)
            {
                schedule.pop();
                let (request, own) = if client == rank {
                    let (request, part) = self.request(domain, round);
                    (request, Some(part))
                } else {
                    let (requests, later) =
                        (self.channels(client)[0], round + 1..self.domains.rounds());
                    (requests.receive_request(&window.range, later).await?, None)
                };
                schedule.extend(request.next_round.map(|round| Reverse((round, distance, client))));
                let runs = request.runs;
                let (Some(first), Some(last)) = (runs.first(), runs.last()) else { continue };
                if self.direction == Direction::Read {
                    if outcome.is_ok() {
                        outcome = self.load(&mut window, first.offset..last.end()).await;
                    }
                    window.file_end = if outcome.is_ok() { window.file_end } else { 0 };
                }
                match own {
                    Some(part) => moved += self.copy_own(&mut window, &runs, part, &mut stage)?,
                    None => self.serve(&mut window, &runs, client).await?,
                }
                if self.direction == Direction::Write {
                    window.given.extend(runs);
                }
            }
            if self.direction == Direction::Write && outcome.is_ok() {
                outcome = self.store(window).await;
            }
        }
        Ok(outcome.and(Ok(moved)))
    }

    /// Moves a client's pieces between the window and that client.
    async fn serve(&self, window: &mut Window<'_>, runs: &[Run], client: usize) -> Result<()> {
        let [requests, replies] = self.channels(client);
        let (base, len) = (window.base(), size_before(runs, window.file_end));
        let layout = RunLayout::new(runs);
        let (source, sink) = match *runs {
            [Run { offset, count: 1, .. }] => {
                let start = base.wrapping_offset(offset);
                (Source::bytes(start, len), Sink::bytes(start, len))
            }
            _ => (
                Source::scattered(base, len, layout.get()),
                Sink::scattered(base, len, layout.get()),
            ),
        };
        // SAFETY: the runs lie within the window, which stays borrowed, as does their layout.
        unsafe {
            match self.direction {
                Direction::Read => replies.send(source).await.map(drop),
                Direction::Write => requests.receive(sink).await.map(drop),
            }
        }
    }

    /// Moves this rank's pieces, which are `part` of its memory, and says how many bytes they have.
    fn copy_own(
        &self,
        window: &mut Window<'_>,
        runs: &[Run],
        part: Range<usize>,
        stage: &mut Scratch<'_>,
    ) -> Result<usize> {
        let (base, layout, first) = (window.base(), RunLayout::new(runs), part.start);
        let part = first..first + size_before(runs, window.file_end);
        match self.direction {
            Direction::Read => self.memory.fill(part, (stage, STAGE), |index, mut room| {
                let len = room.len();
                // SAFETY: the runs lie within the window.
                unsafe { layout.get().pack(base, index - first, lend(&mut room, 0..len)) };
                Ok(len)
            }),
            Direction::Write => {
                let copy = |index: usize, data: RawBytes<'_>| {
                    // SAFETY: the runs lie within the window.
                    unsafe { layout.get().unpack(base, index - first, data) };
                    Ok(())
                };
                self.memory.drain(part.clone(), (stage, STAGE), copy).and(Ok(part.len()))
            }
        }
    }

    /// Widens what the window holds of the file to `wanted`, in whole stripes.
    async fn load(&self, window: &mut Window<'_>, wanted: Range<isize>) -> Result<()> {
        let stripe = self.settings.hints.stripe;
        let start = window.range.start.max(wanted.start - wanted.start % stripe as isize);
        let end = window.range.end.min((wanted.end as usize).next_multiple_of(stripe) as isize);
        let old = if window.loaded.is_empty() { start..start } else { window.loaded.clone() };
        window.loaded = old.start.min(start)..old.end.max(end);
        for range in [start..old.start, old.end..end].into_iter().filter(|it| !it.is_empty()) {
            let place = window.place(&range);
            let room = &mut window.bytes[place];
            // SAFETY: the caller of `run` does not leak this future.
            let read = unsafe {
                self.handle.execute(self.is_nonblocking, range.len(), |storage| {
                    direct::read_block(storage, range.start, room.into()).map_err(system)
                })
            }
            .await?;
            if read < range.len() {
                window.file_end = window.file_end.min(range.start + read as isize);
            }
        }
        Ok(())
    }

    /// Writes what was given of the window, and nothing of its holes.
    async fn store(&self, window: Window<'_>) -> Result<()> {
        let ranges = covered(&window.given);
        let Some(first) = ranges.first() else { return Ok(()) };
        let mut packed = window.place(first);
        for range in &ranges[1..] {
            let place = window.place(range);
            window.bytes.copy_within(place, packed.end);
            packed.end += range.len();
        }
        let data = &window.bytes[packed];
        let limits = self.handle.limits(&self.settings.hints, Direction::Write);
        let runs = ranges.iter().map(|range| Run::block(range.start, range.len()));
        // SAFETY: the caller of `run` does not leak this future.
        unsafe {
            self.handle.execute(self.is_nonblocking, data.len(), |storage| {
                let written = direct::write(storage, runs, data.into(), limits);
                self.handle.note_change();
                written.map_err(system)
            })
        }
        .await
    }
}
