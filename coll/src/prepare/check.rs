//! Turns the caller's buffers into views, or says what is wrong with them.

use std::fmt::Arguments;

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_datatype::Datatype;
use oxmpi_progress::Buffer;

use crate::call::{Blocks, Datatypes, Numbers};
use crate::parts::{Offsets, Parts, Row, Scattered};
use crate::view::View;

/// The checks of one call, which it names in its errors.
#[derive(Clone, Copy)]
pub(super) struct Check(&'static str);

impl Check {
    /// # Safety
    /// Every buffer that it is given meets the conditions of [`View::new`], for the blocks asked for.
    #[inline]
    pub(super) unsafe fn new(call: &'static str) -> Self {
        Self(call)
    }

    #[cold]
    pub(super) fn error(self, kind: ErrorKind, complaint: Arguments<'_>) -> Error {
        Error::new(kind, format!("{}: {complaint}", self.0))
    }

    /// A buffer that this rank must give, and so cannot have in place.
    #[inline]
    pub(super) fn given<T>(self, buffer: Option<T>, which: &str) -> Result<T> {
        buffer.ok_or_else(|| {
            let complaint =
                format_args!("this rank needs a {which} buffer, and cannot work in place");
            self.error(ErrorKind::Buffer, complaint)
        })
    }

    #[inline(always)]
    pub(super) fn view<'a>(self, Buffer { base, count, datatype }: Buffer<'a>) -> Result<View<'a>> {
        let len = self.product(count, datatype.size())?;
        if base.is_null() && len > 0 {
            self.absolute(datatype)?;
        }
        // SAFETY: promised at construction, and the length has been checked.
        Ok(unsafe { View::new(base, count, datatype) })
    }

    /// A null base is `MPI_BOTTOM`, which only a datatype of absolute addresses can start from.
    #[cold]
    fn absolute(self, datatype: &Datatype) -> Result<()> {
        match datatype.true_lower_bound() {
            0 => Err(self.error(ErrorKind::Buffer, format_args!("a buffer is null but not empty"))),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn product(self, count: usize, each: usize) -> Result<usize> {
        self.within_memory(count.checked_mul(each))
    }

    #[inline]
    fn within_memory(self, total: Option<usize>) -> Result<usize> {
        total.filter(|&total| total <= isize::MAX as usize).ok_or_else(|| {
            self.error(
                ErrorKind::Count,
                format_args!("the counts come to more than memory can hold"),
            )
        })
    }

    /// A buffer with `blocks` blocks of its count.
    #[inline(always)]
    pub(super) fn row<'a>(self, buffer: Buffer<'a>, blocks: usize) -> Result<Row<'a>> {
        let all = self.view(Buffer { count: self.product(buffer.count, blocks)?, ..buffer })?;
        Ok(Row::new(all, Offsets::of(buffer.count)))
    }

    /// The first `peers` blocks, and their total in bytes.
    pub(super) fn blocks<'a>(self, blocks: Blocks<'a>, peers: usize) -> Result<(Parts<'a>, usize)> {
        self.enough("counts", blocks.counts.len(), peers)?;
        self.enough("displacements", blocks.displacements.len(), peers)?;
        if let Datatypes::Each(datatypes) = blocks.datatypes {
            self.enough("datatypes", datatypes.len(), peers)?;
        }
        let mut total = 0_usize;
        for peer in 0..peers {
            let datatype = match blocks.datatypes {
                Datatypes::Same(datatype) => datatype,
                Datatypes::Each(datatypes) => &datatypes[peer],
            };
            let len = self.product(self.count(blocks.counts, peer)?, datatype.size())?;
            if blocks.base.is_null() && len > 0 && blocks.displacements.get(peer) == 0 {
                self.absolute(datatype)?;
            }
            total = self.within_memory(total.checked_add(len))?;
        }
        // SAFETY: promised at construction, and the lengths have been checked.
        Ok((Parts::Scattered(unsafe { Scattered::new(blocks) }), total))
    }

    /// Where each of `peers` blocks starts if they lie end to end, and then the end.
    pub(super) fn starts(self, counts: Numbers<'_>, peers: usize) -> Result<Vec<usize>> {
        self.enough("counts", counts.len(), peers)?;
        (0..peers).try_fold(0_usize, |total, peer| {
            self.within_memory(total.checked_add(self.count(counts, peer)?))
        })?;
        Ok(Offsets::list((0..peers).map(|peer| counts.get(peer) as usize)))
    }

    fn count(self, counts: Numbers<'_>, peer: usize) -> Result<usize> {
        let count = counts.get(peer);
        usize::try_from(count).map_err(|_| {
            self.error(ErrorKind::Count, format_args!("the count of block {peer} is {count}"))
        })
    }

    fn enough(self, what: &str, given: usize, peers: usize) -> Result<()> {
        if given >= peers {
            return Ok(());
        }
        let complaint = format_args!("there are {given} {what}, but {peers} blocks need one each");
        Err(self.error(ErrorKind::Argument, complaint))
    }

    /// Refuses buffers that are seen to overlap.
    #[inline(always)]
    pub(super) fn disjoint(self, send: View<'_>, recv: View<'_>) -> Result<()> {
        if !send.overlaps(recv) {
            return Ok(());
        }
        let complaint = format_args!("the send and receive buffers overlap: use the form in place");
        Err(self.error(ErrorKind::Buffer, complaint))
    }

    /// This rank's own block, which is `part` of `all` if it is not `given`. Giving that very part
    /// does no harm, and many programs do.
    #[inline(always)]
    pub(super) fn own<'a>(
        self,
        given: Option<Buffer<'a>>,
        part: View<'a>,
        all: View<'a>,
    ) -> Result<View<'a>> {
        let Some(given) = given else { return Ok(part) };
        let own = self.view(given)?;
        if own.start() != part.start() {
            self.disjoint(own, all)?;
        }
        Ok(own)
    }
}
