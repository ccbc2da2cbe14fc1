//! What a client tells an aggregator about one window, and the messages that carry it.

use std::ops::Range;

use oxmpi_core::{Comm, ErrorKind, Label, Result, Sink, Source, Transfer};
use oxmpi_datatype::Run;

use crate::error::refuse;

/// A client's pieces of a window, and the next round in which it has any for this aggregator.
pub(super) struct Request {
    pub runs: Vec<Run>,
    pub next_round: Option<usize>,
}

/// The first message, which is the only one for a regular pattern. A second has the other runs.
#[derive(Default)]
#[repr(C)]
struct Header {
    /// 0 for none, since rounds ascend.
    next_round: usize,
    runs: usize,
    first: Run,
}

/// The messages of one call in one direction, with one peer.
#[derive(Clone, Copy)]
pub(super) struct Channel<'a> {
    pub comm: &'a Comm,
    pub peer: usize,
    pub tag: i32,
}

impl<'a> Channel<'a> {
    /// # Safety
    /// As for [`Transfer::send`].
    pub unsafe fn send(self, source: Source) -> Transfer<'a> {
        // SAFETY: the caller's promise.
        unsafe { Transfer::send(self.comm.progress(), self.world_rank(), self.label(), source) }
    }

    /// # Safety
    /// As for [`Transfer::receive`].
    pub unsafe fn receive(self, sink: Sink) -> Transfer<'a> {
        // SAFETY: the caller's promise.
        unsafe { Transfer::receive(self.comm.progress(), self.world_rank(), self.label(), sink) }
    }

    fn world_rank(self) -> u32 {
        self.comm.group().world_rank(self.peer)
    }

    fn label(self) -> Label {
        Label { context: self.comm.context(), tag: self.tag, signature: 0 }
    }

    pub async fn send_request(self, Request { runs, next_round }: &Request) -> Result<()> {
        let (&first, rest) = runs.split_first().unwrap_or((&Run::block(0, 0), &[]));
        let header = Header { next_round: next_round.unwrap_or(0), runs: runs.len(), first };
        // SAFETY: both outlive their transfers.
        unsafe {
            self.send(Source::bytes((&raw const header).cast(), size_of::<Header>())).await?;
            if !rest.is_empty() {
                self.send(Source::bytes(rest.as_ptr().cast(), size_of_val(rest))).await?;
            }
        }
        Ok(())
    }

    /// Its runs ascend within `window`, and its next round is among `later`.
    pub async fn receive_request(
        self,
        window: &Range<isize>,
        later: Range<usize>,
    ) -> Result<Request> {
        let mut header = Header::default();
        // SAFETY: it outlives the transfer, and any bytes are a header.
        unsafe { self.receive(Sink::bytes((&raw mut header).cast(), size_of::<Header>())) }.await?;
        let next_round = Some(header.next_round).filter(|&round| round > 0);
        if header.runs > window.len() || next_round.is_some_and(|round| !later.contains(&round)) {
            return self.malformed();
        }
        let mut runs = vec![header.first; header.runs];
        if let [_, rest @ ..] = &mut runs[..]
            && !rest.is_empty()
        {
            // SAFETY: as above.
            unsafe { self.receive(Sink::bytes(rest.as_mut_ptr().cast(), size_of_val(rest))) }
                .await?;
        }
        let follow = |end: isize, run: &Run| {
            let (len, steps) = (isize::try_from(run.len).ok()?, run.count.checked_sub(1)?);
            let reach = run.stride.checked_mul(steps.try_into().ok()?)?;
            let is_ascending = len > 0 && run.offset >= end && (steps == 0 || run.stride >= len);
            run.offset.checked_add(reach)?.checked_add(len).filter(|_| is_ascending)
        };
        match runs.iter().try_fold(window.start, follow) {
            Some(end) if end <= window.end => Ok(Request { runs, next_round }),
            _ => self.malformed(),
        }
    }

    #[cold]
    fn malformed<T>(self) -> Result<T> {
        let rank = self.world_rank();
        refuse(ErrorKind::Io, format!("rank {rank} sent pieces outside this aggregator's window"))
    }
}
