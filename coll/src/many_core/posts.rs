//! The steps of a call within a node: posts on its board, or messages where those cannot be.
//!
//! A wait for a post spins for a while, and then becomes a receive. So it sleeps, and shows in
//! reports, as any step does. Which way the data goes depends on timing, but no result does.

use std::array::from_fn;
use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::task::Poll;

use oxmpi_base::Result;
use oxmpi_pml::{Envelope, Label};
use smallvec::SmallVec;

use super::site::Site;
use crate::batch::Batch;
use crate::board::{Board, Key, Post, Refusal, STEPS, Seats};
use crate::hierarchy::Readers;
use crate::scratch::Scratch;
use crate::team::Team;
use crate::view::View;

/// The posts that are watched for together, so that their cache misses overlap.
const AT_ONCE: usize = 16;
/// The looks that one poll of a blocking call takes, before the engine has its turn.
const LOOKS: usize = 32;
/// The most polls where ranks outnumber CPUs, each of which lets another rank run.
const CROWDED_POLLS: u32 = 8;

/// One rank's posts and reads in one call. A rank posts at most once in each step.
pub(super) struct Posts<'a> {
    pub(super) local: Team<'a>,
    board: Option<&'a Board>,
    seats: &'a [u16],
    is_blocking: bool,
    /// The diverted posts, which need their data until [`finish`](Self::finish).
    sends: Batch<'a>,
}

impl<'a> Posts<'a> {
    #[inline]
    pub(super) fn new(site: &Site<'a>) -> Self {
        Self {
            local: site.local(),
            board: site.team.workspace.board(),
            seats: &site.hierarchy.seats,
            is_blocking: site.is_blocking,
            sends: Batch::new(),
        }
    }

    pub(super) fn has_board(&self) -> bool {
        self.board.is_some()
    }

    /// Posts `data` for each of the `readers` but this rank.
    pub(super) fn post(
        &mut self,
        step: usize,
        readers: impl Iterator<Item = usize> + Clone,
        data: View<'a>,
    ) -> impl Future<Output = ()> {
        self.post_parts(step, readers, data, move |_| data)
    }

    /// As [`post`](Self::post), for a set that is at hand.
    pub(super) fn post_to<'s>(
        &'s mut self,
        step: usize,
        readers: &'s Readers,
        data: View<'a>,
    ) -> impl Future<Output = ()> {
        self.publish(step, readers.ranks.iter().copied(), Some(&readers.seats), data, move |_| data)
    }

    /// As [`post`](Self::post), where each reader wants only its `part` of the data.
    pub(super) fn post_parts(
        &mut self,
        step: usize,
        readers: impl Iterator<Item = usize> + Clone,
        data: View<'a>,
        part: impl Fn(usize) -> View<'a>,
    ) -> impl Future<Output = ()> {
        let me = self.local.rank;
        self.publish(step, readers.filter(move |&reader| reader != me), None, data, part)
    }

    async fn publish(
        &mut self,
        step: usize,
        readers: impl Iterator<Item = usize> + Clone,
        seats: Option<&Seats>,
        data: View<'a>,
        part: impl Fn(usize) -> View<'a>,
    ) {
        if readers.clone().next().is_none() {
            return;
        }
        if let Some(board) = self.board {
            let (key, signature) = (self.key(step), self.local.label().signature);
            let gathered;
            let Seats(set) = if let Some(seats) = seats {
                seats
            } else {
                gathered = readers.clone().map(|reader| self.seat(reader)).collect();
                &gathered
            };
            // SAFETY: the slot has room for so many bytes, and nobody reads it meanwhile.
            let fill = |room| unsafe { View::bytes(room, data.len()) }.copy_from(data);
            let mut outcome = Err(Refusal::Busy);
            let attempt = || {
                outcome = board.slots.post(key, signature, &set[..board.words()], data.len(), fill);
                outcome != Err(Refusal::Busy)
            };
            self.spin(attempt, || false, false).await;
            if outcome.is_ok() {
                #[cfg(feature = "meter")]
                crate::meter::with(|meter| {
                    meter.posted(&mut readers.map(|reader| self.local.world_rank(reader)));
                });
                return board.slots.look_ahead(key);
            }
            board.slots.divert(key, readers.clone().count());
        }
        readers.for_each(|reader| self.sends.send(&self.local, reader, part(reader)));
    }

    /// Copies the whole post of another rank.
    pub(super) fn read(
        &self,
        step: usize,
        writer: usize,
        room: View<'_>,
    ) -> impl Future<Output = Result<()>> {
        let take = move |_, data: View<'_>| room.copy_from(data);
        self.read_each(step, [writer].into_iter(), View::EMPTY, move |_| 0..room.len(), take)
    }

    /// Gives `take` the wanted `bytes` of each writer's post, in order. This rank's are its `own`.
    pub(super) async fn read_each(
        &self,
        step: usize,
        mut writers: impl Iterator<Item = usize>,
        own: View<'_>,
        bytes: impl Fn(usize) -> Range<usize>,
        mut take: impl FnMut(usize, View<'_>),
    ) -> Result<()> {
        let (key, me) = (self.key(step), self.local.rank);
        loop {
            let mut found: SmallVec<[(usize, Option<Post>); AT_ONCE]> =
                writers.by_ref().take(AT_ONCE).map(|writer| (writer, None)).collect();
            if found.is_empty() {
                return Ok(());
            }
            if let Some(board) = self.board {
                self.watch(board, key, &mut found).await?;
                for &(writer, post) in &found {
                    let bytes = post.map(|post| (post, bytes(writer)));
                    let wanted = bytes.filter(|(_, bytes)| !bytes.is_empty());
                    if let Some(first) = wanted.and_then(|(post, it)| board.slots.data(post, it)) {
                        // Starts its cache miss now. SAFETY: a post stays until it is released.
                        unsafe { first.cast::<MaybeUninit<u8>>().read_volatile() };
                    }
                }
            }
            for (writer, post) in found {
                let mut take = |data: View<'_>| take(writer, data);
                match (self.board, post) {
                    _ if writer == me => take(own),
                    (Some(board), Some(post)) => {
                        self.consume(board, writer, post, bytes(writer), take)?;
                    }
                    // Boxed, so that the usual way has a small future to move about.
                    _ => Box::pin(self.await_message(key, writer, bytes(writer), take)).await?,
                }
            }
        }
    }

    /// Waits until the data of all posts is free.
    pub(super) fn finish(&mut self) -> impl Future<Output = Result<()>> {
        self.sends.finish()
    }

    /// Spins until each writer's post is found, or one is of another call.
    async fn watch(
        &self,
        board: &Board,
        key: Key,
        found: &mut [(usize, Option<Post>)],
    ) -> Result<()> {
        let (me, label) = (self.local.rank, self.local.label());
        let found = std::cell::Cell::from_mut(found).as_slice_of_cells();
        let missing = || found.iter().filter(move |it| it.get().0 != me && it.get().1.is_none());
        let mut odd = None;
        let look = || {
            let mut has_all = true;
            for entry in missing() {
                let writer = entry.get().0;
                let post = board.slots.find(self.seat(writer), key);
                entry.set((writer, post));
                has_all &= post.is_some();
                if let Some(post) = post.filter(|post| !label.admits(post.signature)) {
                    odd = Some((writer, post));
                }
            }
            has_all || odd.is_some()
        };
        let is_vain =
            || missing().any(|it| board.slots.may_be_diverted(self.seat(it.get().0), key));
        self.spin(look, is_vain, true).await;
        odd.map_or(Ok(()), |(writer, post)| self.consume(board, writer, post, 0..0, |_| ()))
    }

    /// The way of a post that has been long in coming, or diverted.
    async fn await_message(
        &self,
        key: Key,
        writer: usize,
        bytes: Range<usize>,
        take: impl FnOnce(View<'_>),
    ) -> Result<()> {
        let mut closures = None;
        if let Some(board) = self.board {
            // If the writer makes another call, its post may be in any step.
            let (seat, keys) =
                (self.seat(writer), from_fn::<_, STEPS, _>(|step| Key { step, ..key }));
            let closures = closures.insert(keys.map(|key| board.slots.close(seat, key)));
            let is_settled = || closures.iter().all(|closure| closure.is_settled());
            // The writer is in the middle of one copy, which waits for nothing.
            while !is_settled() {
                self.spin(is_settled, || false, false).await;
                std::thread::yield_now();
            }
            let mut posts = keys.into_iter().filter_map(|key| board.slots.find(seat, key));
            let odd = posts.find(|post| !self.local.label().admits(post.signature));
            // Several calls may share a tag, and a later one's post may have passed a diverted one.
            let odd = odd.filter(|_| !board.slots.may_be_diverted(seat, key));
            if let Some(post) = board.slots.find(seat, key).or(odd) {
                return self.consume(board, writer, post, bytes, take);
            }
        }
        let mut scratch = Scratch::new();
        let room = scratch.bytes(self.local.pool(), bytes.len())?;
        self.local.recv(writer, room).await?;
        if let Some(closure) = closures.and_then(|all| all.into_iter().nth(key.step)) {
            closure.received();
        }
        take(room);
        Ok(())
    }

    #[inline]
    fn consume(
        &self,
        board: &Board,
        writer: usize,
        post: Post,
        bytes: Range<usize>,
        take: impl FnOnce(View<'_>),
    ) -> Result<()> {
        let (label, peer) = (self.local.label(), self.local.world_rank(writer));
        let data = board.slots.data(post, bytes.clone()).filter(|_| label.admits(post.signature));
        if let Some(data) = data {
            #[cfg(feature = "meter")]
            crate::meter::with(|meter| meter.read(peer, bytes.clone()));
            // SAFETY: the bytes stay as they are until the post is released, and are only read.
            take(unsafe { View::bytes(data.cast_mut(), bytes.len()) });
        }
        board.slots.release(post);
        data.map(drop).ok_or_else(|| {
            let theirs = Label { signature: post.signature, ..label };
            let message = Envelope { peer, label: theirs, len: 0 };
            self.local.progress().mismatch(label.signature, &message)
        })
    }

    /// Ends once `is_done`, or once waiting `is_vain` or has taken too long.
    fn spin(
        &self,
        mut is_done: impl FnMut() -> bool,
        is_vain: impl Fn() -> bool,
        #[cfg_attr(not(feature = "meter"), expect(unused))] is_for_post: bool,
    ) -> impl Future<Output = ()> {
        let (is_crowded, mut polls) = (self.local.progress().is_crowded(), 0);
        let looks = if self.is_blocking && !is_crowded { LOOKS } else { 1 };
        poll_fn(move |context| {
            for _ in 0..looks {
                if is_done() {
                    return Poll::Ready(());
                }
                std::hint::spin_loop();
            }
            let most = self.local.tuning().many_core_polls;
            if polls >= if is_crowded { most.min(CROWDED_POLLS) } else { most } || is_vain() {
                return Poll::Ready(());
            }
            #[cfg(feature = "meter")]
            if is_for_post && crate::meter::with(|_| ()) {
                return Poll::Pending;
            }
            if is_crowded && self.is_blocking {
                std::thread::yield_now();
            }
            polls += 1;
            context.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[inline(always)]
    fn key(&self, step: usize) -> Key {
        let Label { context, tag, .. } = self.local.label();
        Key { context, tag, step }
    }

    #[inline(always)]
    pub(super) fn seat(&self, rank: usize) -> usize {
        self.seats[rank].into()
    }
}
