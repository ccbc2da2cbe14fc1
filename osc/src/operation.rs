//! Puts, gets and accumulates: their checks, and the choice of a path (MPI 4.1, 12.3).

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_core::{Buffer, Error, ErrorKind, Request, Result, Sink, Source};
use oxmpi_datatype::{Datatype, Op, Primitive};

use crate::channel::{Channel, Tag};
use crate::counters::Path;
use crate::fragment::Fragments;
use crate::link::not_attached;
use crate::state::access::{ACTIVE, CLAIMS, LOCKED};
use crate::state::{Fence, Flavor, Target};
use crate::update::{Data, LONGEST_SWAP, Update, compare_and_swap};
use crate::window::{Window, until};
use crate::wire::{Action, Flags};
use crate::{lock, refuse};

/// Elements in a rank's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Remote<'a> {
    /// Whose they are.
    pub rank: usize,
    /// Where their base is, in that rank's units. In a dynamic window it is an address.
    pub displacement: isize,
    /// How many they are.
    pub count: usize,
    /// Their type.
    pub datatype: &'a Datatype,
}

/// What is done with a target's elements.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are described with each variant")]
pub enum Operation<'a> {
    /// Writes this data.
    Put(Buffer<'a>),
    /// Reads into this room.
    Get(Buffer<'a>),
    /// Copies each element to any `result`, and combines it with its `data`, which `MPI_NO_OP` lacks.
    Accumulate { data: Option<Buffer<'a>>, result: Option<Buffer<'a>>, op: &'a Op },
    /// Copies one element to `result`, and replaces it with `new` if it was `expected`.
    CompareAndSwap { new: Buffer<'a>, expected: Buffer<'a>, result: Buffer<'a> },
}

/// An operation that has been checked.
#[derive(Clone, Copy)]
struct Checked<'a> {
    action: Action,
    data: Option<Buffer<'a>>,
    expected: Option<Buffer<'a>>,
    result: Option<Buffer<'a>>,
    /// The packed bytes that it accesses.
    len: usize,
}

impl Window {
    /// The fast path of a put of `len` bytes, in an open epoch and to memory that this process can
    /// address. Otherwise nothing happens.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub unsafe fn try_put(
        &self,
        (data, len): (*mut u8, usize),
        rank: usize,
        displacement: isize,
    ) -> bool {
        let Some(target) = self.direct(rank, displacement, len) else { return false };
        // SAFETY: the caller's promise, and the bytes lie in the window.
        unsafe { RawBytesMut::new(target, len).put(RawBytes::new(data, len)) };
        true
    }

    /// The same for a get.
    ///
    /// # Safety
    /// The room is writable.
    #[inline(always)]
    pub unsafe fn try_get(
        &self,
        (room, len): (*mut u8, usize),
        rank: usize,
        displacement: isize,
    ) -> bool {
        let Some(target) = self.direct(rank, displacement, len) else { return false };
        // SAFETY: the caller's promise, and the bytes lie in the window.
        unsafe { RawBytesMut::new(room, len).put(RawBytes::new(target, len)) };
        true
    }

    /// The same for an accumulate of elements of `primitive`, which has no gaps.
    ///
    /// # Safety
    /// The data is readable, and any result's room writable, for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self,
        (data, len): (*mut u8, usize),
        result: Option<*mut u8>,
        (rank, displacement): (usize, isize),
        (op, primitive): (&Op, Primitive),
    ) -> bool {
        let Some(update) = Update::new(op.id(), primitive).filter(|it| it.has_data()) else {
            return false;
        };
        let Some(start) = self.direct(rank, displacement, len) else { return false };
        let Some(control) = self.state.targets[rank].control() else { return false };
        let (target, result) = ((control, Data::bytes(start)), result.map(|it| Data::bytes(it)));
        // SAFETY: the caller's promise, and the bytes lie in the window.
        unsafe { update.apply(target, Some(Data::bytes(data)), result, len) };
        true
    }

    #[inline(always)]
    fn direct(&self, rank: usize, displacement: isize, len: usize) -> Option<*mut u8> {
        let (state, target) = (&*self.state, self.state.targets.get(rank)?);
        let (start, offset) = (target.mapped?, (displacement as usize).checked_mul(target.unit)?);
        if offset.checked_add(len)? > target.size
            || state.counters.is_some()
            || !self.enter_epoch(target)
        {
            return None;
        }
        Some(start.as_ptr().wrapping_add(offset))
    }

    /// Starts an operation. If it `wants_request`, that completes once its buffers can be used again.
    /// It waits only while the target is far behind.
    ///
    /// # Safety
    /// The buffers stay valid, and otherwise unused, until the operation is complete at this rank.
    #[inline]
    pub async unsafe fn issue(
        &self,
        operation: Operation<'_>,
        remote: Remote<'_>,
        wants_request: bool,
    ) -> Result<Request> {
        let (state, rank, target) = (&*self.state, remote.rank, self.target(remote.rank)?);
        let checked = check(operation, remote)?;
        if !self.enter_epoch(target) {
            let why = "has no epoch open on it: call MPI_Win_fence, MPI_Win_start or MPI_Win_lock";
            return self.out_of_turn(format_args!("be accessed at rank {rank}"), why);
        }
        if wants_request {
            self.serve_others();
        }
        if checked.len == 0 {
            return Ok(Request::SENT);
        }
        let base = self.locate(target, remote, checked.len)?;
        // SAFETY: the caller's promise, and the elements lie in the window.
        unsafe {
            if target.mapped.is_some() || rank == self.comm().rank() {
                self.in_memory(checked, target, base, remote);
                state.count(Path::Memory, checked.len);
                return Ok(Request::SENT);
            }
            if self.by_cma(checked, target, base, remote).is_some() {
                state.count(Path::Cma, checked.len);
                return Ok(Request::SENT);
            }
            state.count(Path::Messages, checked.len);
            Ok(self.by_messages(checked, base, remote, wants_request).await)
        }
    }

    /// Whether an epoch is open on `target`. After a fence, this opens one.
    #[inline(always)]
    fn enter_epoch(&self, target: &Target) -> bool {
        let state = &*self.state;
        target.access.load(Relaxed) | state.access.load(Relaxed) != 0
            || state.is_fenced.load(Relaxed).then(|| state.access.store(ACTIVE, Relaxed)).is_some()
    }

    /// The offset of the elements' base, if their first `len` packed bytes lie in the window as far as
    /// this rank can tell.
    #[inline]
    fn locate(&self, target: &Target, remote: Remote<'_>, len: usize) -> Result<isize> {
        let Remote { rank, displacement, count, datatype } = remote;
        let span = match datatype.contiguous_at(count) {
            Some(start) => start..start.saturating_add_unsigned(len),
            None => datatype.span(count)?,
        };
        let base = displacement.checked_mul(target.unit as isize);
        let bytes =
            base.and_then(|it| Some(it.checked_add(span.start)?..it.checked_add(span.end)?));
        let is_inside = |bytes: &Range<isize>| match self.flavor() {
            Flavor::Dynamic => rank != self.comm().rank() || self.has_attached(bytes, remote, len),
            _ => bytes.start >= 0 && bytes.end as usize <= target.size,
        };
        match base.zip(bytes.filter(is_inside)) {
            Some((base, _)) => Ok(base),
            None => Err(self.outside(target, remote, span)),
        }
    }

    fn has_attached(&self, bytes: &Range<isize>, remote: Remote<'_>, len: usize) -> bool {
        let (attachments, mut done) = (lock(&self.state.attachments), 0);
        let mut runs = std::iter::from_fn(|| {
            let run = (done < len).then(|| remote.datatype.run_at(done, len - done))?;
            done += run.size();
            Some(run)
        });
        let has_block = |start, len| attachments.cover(start..start + len as isize);
        attachments.cover(bytes.clone())
            || runs.all(|run| run.offsets().all(|at| has_block(remote.displacement + at, run.len)))
    }

    #[cold]
    fn outside(&self, target: &Target, remote: Remote<'_>, span: Range<isize>) -> Error {
        if self.flavor() == Flavor::Dynamic {
            return not_attached(self.comm(), remote.rank);
        }
        let base = remote.displacement as i128 * target.unit as i128;
        let (first, last) = (base + span.start as i128, base + span.end as i128 - 1);
        let (rank, size, window) = (remote.rank, target.size, self.comm().describe());
        let cause = format!(
            "bytes {first} to {last} lie outside the {size} that rank {rank} has in {window}"
        );
        Error::new(ErrorKind::OutsideWindow, cause)
    }

    /// # Safety
    /// The buffers are valid, and the elements lie in memory of this process.
    #[inline]
    unsafe fn in_memory(
        &self,
        checked: Checked<'_>,
        target: &Target,
        base: isize,
        remote: Remote<'_>,
    ) {
        let start = target.mapped.map_or(0, |it| it.as_ptr().expose_provenance());
        let base = std::ptr::with_exposed_provenance_mut(start.wrapping_add_signed(base));
        let memory = Data::of(Buffer { base, count: remote.count, datatype: remote.datatype });
        let control = target.control().expect("a target in this process's memory is near");
        let (data, result, len) =
            (checked.data.map(Data::of), checked.result.map(Data::of), checked.len);
        // SAFETY: the caller's promise, and each buffer has at least `len` bytes.
        unsafe {
            match (checked.action, data, result) {
                (Action::Accumulate(update) | Action::GetAccumulate(update), ..) => {
                    update.apply((control, memory), data, result, len);
                }
                (Action::CompareAndSwap, _, Some(result)) => {
                    let mut operands = [0; 2 * LONGEST_SWAP];
                    checked.fill(0, operands.as_mut_ptr(), len);
                    let (expected, new) = operands[..2 * len].split_at(len);
                    result.write(
                        0,
                        compare_and_swap((control, memory.base), expected, new).as_ptr(),
                        len,
                    );
                }
                (_, Some(data), _) => data.source(len).copy_to(&memory.sink(len)),
                (_, _, result) => {
                    result.iter().for_each(|it| memory.source(len).copy_to(&it.sink(len)))
                }
            }
        }
    }

    /// `None` if the operation has yet to be done.
    ///
    /// # Safety
    /// The buffers are valid, and the elements lie in the window.
    #[inline]
    unsafe fn by_cma(
        &self,
        checked: Checked<'_>,
        target: &Target,
        base: isize,
        remote: Remote<'_>,
    ) -> Option<()> {
        let (state, len) = (&*self.state, checked.len);
        let near = target.near.as_ref().filter(|_| state.flavor == Flavor::Create)?;
        let is_plain = matches!(checked.action, Action::Put | Action::Get);
        let (local, _) = checked.data.or(checked.result).filter(|_| is_plain)?.run()?;
        let offset = base + remote.datatype.contiguous_at(remote.count)?;
        // Only the target's server knows whether it has posted, or has applied all that preceded a fence.
        let is_ordered = || match state.fence {
            _ if target.access.load(Relaxed) & ACTIVE != 0 => false,
            Fence::Exchange => near.control().has_ended_fence(lock(&state.active).fences),
            _ => true,
        };
        if len >= state.tuning.cma_from {
            is_ordered().then_some(())?;
        } else {
            let (earlier, credit) =
                (state.short_operations.load(Relaxed), near.cma_credit.load(Relaxed));
            let is_passive = state.access.load(Relaxed) & ACTIVE == 0;
            (is_passive
                && credit > 0
                && earlier < state.tuning.short_cma_operations
                && is_ordered())
            .then_some(())?;
            near.cma_credit.store(credit - 1, Relaxed);
            state.short_operations.store(earlier + 1, Relaxed);
        }
        let find = || self.comm().runtime().process_of(self.comm().group().world_rank(remote.rank));
        let (process, address) = ((*near.process.get_or_init(find))?, near.address + offset as u64);
        // SAFETY: the caller's promise.
        let is_done = unsafe {
            match checked.action {
                Action::Put => process.write(local, address, len),
                _ => process.read(address, &mut RawBytesMut::new(local, len)),
            }
        };
        is_done.then_some(())
    }

    /// # Safety
    /// As for [`issue`](Self::issue).
    async unsafe fn by_messages(
        &self,
        checked: Checked<'_>,
        base: isize,
        remote: Remote<'_>,
        wants_request: bool,
    ) -> Request {
        let (state, comm, rank) = (&*self.state, &**self.comm(), remote.rank);
        let (target, tuning) = (&state.targets[rank], &state.tuning);
        let run = checked.data.or(checked.result).and_then(|it| it.run());
        let (action, start) =
            match (checked.action, run.filter(|_| checked.len >= tuning.separate_from)) {
                (Action::Put, Some((start, _))) => (Action::SeparatePut, Some(start)),
                (Action::Get, Some((start, _))) => (Action::SeparateGet, Some(start)),
                (action, _) => (action, None),
            };
        let elements = (base, remote.count, remote.datatype);
        let mut fragments = Fragments::new(action, elements, checked.len, tuning.batch);
        // Only a reply says that the buffers are free again, or that the target had no such memory.
        let needs_reply =
            start.is_some() || checked.result.is_some() || state.flavor == Flavor::Dynamic;
        let mut request = Request::SENT;
        while !fragments.are_done() {
            let (command, offset) = fragments.advance();
            let (must_wake, is_congested) = {
                let (len, mut origin) = (command.len, lock(&state.origin));
                let asks_lock = state.access.load(Relaxed) & CLAIMS != 0
                    && target.near.is_none()
                    && target.access.load(Relaxed) == 0;
                if asks_lock {
                    target.access.store(LOCKED | CLAIMS, Relaxed);
                    origin.locked.push(rank);
                }
                let link = origin.link(rank);
                link.flags
                    .set(Flags::LOCK_SHARED, asks_lock || link.flags.contains(Flags::LOCK_SHARED));
                link.flags.set(Flags::REPLY, needs_reply || link.flags.contains(Flags::REPLY));
                // SAFETY: the caller's promise, and the fragment lies within the buffers.
                unsafe {
                    link.push(
                        &command,
                        |out| checked.fill(offset, out, len),
                        (checked.result, offset),
                    )
                };
                if wants_request && needs_reply && fragments.are_done() {
                    request = link.add_request(comm);
                }
                let must_wake = origin.send_or_list(comm, rank, start.is_some());
                // SAFETY: the caller's promise, and the target replies only once this has ended.
                let transfer = start.map(|it| it.wrapping_add(offset)).and_then(|start| unsafe {
                    match action {
                        Action::SeparatePut => {
                            Channel(comm, Tag::Put).send(rank, Source::bytes(start, len))
                        }
                        _ => Some(
                            Channel(comm, Tag::Get).receive(Some(rank), Sink::bytes(start, len)),
                        ),
                    }
                });
                transfer.into_iter().for_each(|id| comm.progress().detach(id));
                (must_wake, origin.is_congested(comm, rank))
            };
            if must_wake {
                state.wake_task();
            }
            if is_congested {
                until(|| !lock(&state.origin).is_congested(comm, rank)).await;
            }
        }
        request
    }
}

impl Checked<'_> {
    /// Packs the operands of the `len` bytes from `offset` on: any that is expected, and then the data.
    ///
    /// # Safety
    /// The buffers are readable, and `out` has room.
    #[inline]
    unsafe fn fill(&self, offset: usize, out: *mut u8, len: usize) {
        for (index, operand) in self.expected.iter().chain(&self.data).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { Data::of(*operand).read(offset, out.add(index * len), len) };
        }
    }
}

/// As in a message, data may be shorter than its room.
#[inline]
fn check<'a>(operation: Operation<'a>, remote: Remote<'_>) -> Result<Checked<'a>> {
    let (datatype, at_target) = (remote.datatype, remote.datatype.packed_len(remote.count)?);
    let (action, data, expected, result) = match operation {
        Operation::Put(data) => (Action::Put, Some(data), None, None),
        Operation::Get(room) => (Action::Get, None, None, Some(room)),
        Operation::Accumulate { data, result, op } => {
            let update = update_of(op, datatype, at_target)?;
            let data = data.filter(|_| update.has_data());
            let kinds = data.and_then(|it| it.datatype.number_kind()).zip(datatype.number_kind());
            if let Some(data) =
                data.filter(|_| update.combines() && kinds.is_some_and(|it| it.0 != it.1))
            {
                let cause =
                    format!("{} cannot combine {} with {datatype}", op.name(), data.datatype);
                return refuse(ErrorKind::Type, cause);
            }
            let action = if result.is_some() { Action::GetAccumulate } else { Action::Accumulate };
            (action(update), data, None, result)
        }
        Operation::CompareAndSwap { new, expected, result } => {
            // Bitwise operations apply to integers and bytes, and logical ones to truth values.
            let is_exact = Op::BAND.check(datatype).is_ok() || Op::LAND.check(datatype).is_ok();
            if !is_exact
                || datatype.primitive().is_none()
                || expected.len() != at_target
                || at_target > LONGEST_SWAP
            {
                let cause = format!("{datatype} cannot be compared and swapped: give one integer");
                return refuse(ErrorKind::Type, cause);
            }
            (Action::CompareAndSwap, Some(new), Some(expected), Some(result))
        }
    };
    let len = match (data, result) {
        (Some(data), _) => data.len(),
        (None, Some(_)) => at_target,
        (None, None) => 0,
    };
    if let Some(room) =
        [Some(at_target), result.map(|it| it.len())].into_iter().flatten().find(|&it| it < len)
    {
        let cause =
            format!("{len} bytes do not fit in {room}: the counts and datatypes do not match");
        return refuse(ErrorKind::Truncated, cause);
    }
    Ok(Checked { action, data, expected, result, len })
}

fn update_of(op: &Op, datatype: &Datatype, len: usize) -> Result<Update> {
    let replaces = [Op::REPLACE.id(), Op::NO_OP.id()].contains(&op.id());
    let primitive =
        datatype.uniform_primitive().or((replaces || len == 0).then_some(Primitive::Byte));
    let known =
        primitive.and_then(|it| Update::new(if len == 0 { Op::NO_OP.id() } else { op.id() }, it));
    match known {
        _ if op.is_user() => {
            refuse(ErrorKind::Operation, "an accumulate needs a predefined operation")
        }
        Some(update) => Ok(update),
        None => op
            .check(datatype)
            .map_err(Error::from)
            .and_then(|()| refuse(ErrorKind::Type, "there is no data")),
    }
}
