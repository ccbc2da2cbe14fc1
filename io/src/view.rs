//! Views (MPI 4.1, 14.3): which bytes of a file a rank sees. A view is never flattened.

use std::ops::Range;

use oxmpi_core::{ErrorKind, Result};
use oxmpi_datatype::{Datatype, Run};

use crate::error::refuse;
use crate::representation::Representation;

/// No access goes beyond this byte, so sums of offsets and lengths cannot overflow.
pub(crate) const MAX_OFFSET: isize = 1 << 62;

/// What a rank sees of a file.
#[derive(Clone)]
pub struct View {
    /// The byte at which it starts.
    pub displacement: u64,
    /// The unit of offsets.
    pub etype: Datatype,
    /// The pattern that is repeated from there on.
    pub filetype: Datatype,
    /// The name of the data representation.
    pub representation_name: Vec<u8>,
    pub(crate) representation: Representation,
    /// The filetype, and the etype's size, in the file's representation.
    tile: Datatype,
    etype_size: usize,
}

impl View {
    /// Every byte.
    pub(crate) fn whole() -> Self {
        Self {
            displacement: 0,
            etype: Datatype::BYTE,
            filetype: Datatype::BYTE,
            representation_name: b"native".into(),
            representation: Representation::Native,
            tile: Datatype::BYTE,
            etype_size: 1,
        }
    }

    pub(crate) fn new(
        displacement: u64,
        (etype, filetype): (&Datatype, &Datatype),
        (name, representation): (&[u8], Representation),
    ) -> Result<Self> {
        let tile = representation.layout_of(filetype)?;
        let etype_size = representation.layout_of(etype)?.size();
        if !tile.size().is_multiple_of(etype_size) {
            let (etype, filetype) = (etype_size, tile.size());
            let cause = format!("a filetype of {filetype} bytes is not made of etypes of {etype}");
            return refuse(ErrorKind::Argument, cause);
        }
        if displacement > MAX_OFFSET as u64 {
            return out_of_range();
        }
        let (etype, filetype, representation_name) = (etype.clone(), filetype.clone(), name.into());
        Ok(Self {
            displacement,
            etype,
            filetype,
            representation_name,
            representation,
            tile,
            etype_size,
        })
    }

    /// Checks that displacements are not negative and never fall, and in a file that `is_writable`, that
    /// no byte is seen twice.
    pub(crate) fn check_order(&self, is_writable: bool) -> Result<()> {
        for (name, datatype) in [("etype", &self.etype), ("filetype", &self.filetype)] {
            let fault = match datatype {
                _ if datatype.size() == 0 => continue,
                _ if datatype.true_lower_bound() < 0 => "has a negative displacement",
                _ if datatype.is_ascending() => continue,
                _ if ever_falls(datatype) => "has displacements that decrease",
                _ if is_writable => "overlaps itself, which needs a read-only file",
                _ => continue,
            };
            return refuse(ErrorKind::Io, format!("the {name} {fault}"));
        }
        Ok(())
    }

    /// Another view in the same representation.
    pub fn moved(&self, displacement: u64, types: (&Datatype, &Datatype)) -> Result<Self> {
        Self::new(displacement, types, (&self.representation_name, self.representation.clone()))
    }

    /// How many etypes `len` bytes of the file are.
    pub(crate) fn etypes_in(&self, len: usize) -> Result<u64> {
        if !len.is_multiple_of(self.etype_size) {
            let size = self.etype_size;
            let cause = format!("{len} bytes are no whole number of the view's etypes of {size}");
            return refuse(ErrorKind::Type, cause);
        }
        Ok(len.checked_div(self.etype_size).unwrap_or(0) as u64)
    }

    /// Whether it sees nothing.
    pub(crate) fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// `MPI_File_get_byte_offset`: where in the file the etype at `offset` starts.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        if self.is_empty() {
            return Ok(self.displacement);
        }
        let position = self.position(offset).map_or(-1, |skip| self.place(skip));
        if (0..=MAX_OFFSET as i128).contains(&position) {
            Ok(position as u64)
        } else {
            out_of_range()
        }
    }

    /// The offset of the first etype that starts at or after the end of a file of `size` bytes.
    pub(crate) fn end_offset(&self, size: u64) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let most = MAX_OFFSET as usize / self.etype_size;
        partition_point(most, |offset| self.place(offset * self.etype_size) < size.into()) as u64
    }

    /// The `len` bytes from the etype at `offset` on.
    pub(crate) fn region(&self, offset: u64, len: usize) -> Result<Region> {
        if len == 0 || self.is_empty() {
            return Ok(Region::EMPTY);
        }
        let Some(skip) = self.position(offset).filter(|_| len <= MAX_OFFSET as usize) else {
            return out_of_range();
        };
        let tile = &self.tile;
        let (is_ascending, start, end) = if let Some(first) = tile.contiguous_at(usize::MAX) {
            let start = self.displacement as i128 + first as i128 + skip as i128;
            (true, start, start + len as i128)
        } else {
            self.bounds(skip, skip + len - 1)
        };
        if start < 0 || end > MAX_OFFSET as i128 {
            return out_of_range();
        }
        let (displacement, hull) = (self.displacement as isize, start as isize..end as isize);
        Ok(Region { tile: tile.clone(), displacement, skip, len, hull, is_ascending })
    }

    /// Whether the visible bytes from `first` to `last` ascend, and bounds on where they lie.
    fn bounds(&self, first: usize, last: usize) -> (bool, i128, i128) {
        let tile = &self.tile;
        let tiles = [first, last].map(|skip| (skip / tile.size()) as i128);
        if tile.is_ascending() && (tiles[0] == tiles[1] || tile.extent() >= tile.true_extent()) {
            return (true, self.place(first), self.place(last) + 1);
        }
        let base = self.displacement as i128 + tile.true_lower_bound() as i128;
        let [one, other] = tiles.map(|index| base + index * tile.extent() as i128);
        (false, one.min(other), one.max(other) + tile.true_extent() as i128)
    }

    /// How many visible bytes come before the etype at `offset`.
    fn position(&self, offset: u64) -> Option<usize> {
        (offset as usize).checked_mul(self.etype_size).filter(|&it| it <= MAX_OFFSET as usize)
    }

    /// Where in the file the visible byte number `skip` is.
    fn place(&self, skip: usize) -> i128 {
        let (index, within) = (skip / self.tile.size(), skip % self.tile.size());
        self.displacement as i128
            + index as i128 * self.tile.extent() as i128
            + self.tile.run_at(within, 1).offset as i128
    }
}

/// Whether any block starts before the one that precedes it.
fn ever_falls(datatype: &Datatype) -> bool {
    let (mut skip, mut previous) = (0, isize::MIN);
    while skip < datatype.size() {
        let run = datatype.run_at(skip, datatype.size() - skip);
        let last = run.offset + (run.count - 1) as isize * run.stride;
        if run.offset < previous || last < run.offset {
            return true;
        }
        (skip, previous) = (skip + run.count * run.len, last);
    }
    false
}

#[cold]
fn out_of_range<T>() -> Result<T> {
    refuse(
        ErrorKind::Argument,
        "the offset and the view's displacement lead outside bytes 0 to 2^62",
    )
}

/// The first number below `end` that is not `is_below`, or else `end`.
fn partition_point(end: usize, is_below: impl Fn(usize) -> bool) -> usize {
    let mut range = 0..end;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if is_below(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}

/// The bytes of a file that one access covers, numbered from 0 in the order of the caller's data.
pub(crate) struct Region {
    tile: Datatype,
    displacement: isize,
    skip: usize,
    len: usize,
    /// They all lie within this, and at both its ends if they ascend.
    pub hull: Range<isize>,
    pub is_ascending: bool,
}

impl Region {
    pub const EMPTY: Self = Self {
        tile: Datatype::BYTE,
        displacement: 0,
        skip: 0,
        len: 0,
        hull: 0..0,
        is_ascending: true,
    };

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it is one run of bytes, or none.
    pub fn is_contiguous(&self) -> bool {
        self.is_ascending && self.hull.len() == self.len
    }

    /// Where the bytes `part` lie.
    pub fn runs(&self, mut part: Range<usize>) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            let run = (!part.is_empty()).then(|| self.run_at(part.start, part.len()))?;
            part.start += run.size();
            Some(run)
        })
    }

    /// Where the byte `index` lies.
    pub fn place(&self, index: usize) -> isize {
        self.run_at(index, 1).offset
    }

    /// How many of its bytes, which ascend, lie before `offset`.
    pub fn len_before(&self, offset: isize) -> usize {
        match offset {
            _ if offset <= self.hull.start => 0,
            _ if offset >= self.hull.end => self.len,
            _ => partition_point(self.len, |index| self.place(index) < offset),
        }
    }

    fn run_at(&self, index: usize, most: usize) -> Run {
        if self.is_contiguous() {
            return Run::block(self.hull.start + index as isize, most);
        }
        let run = self.tile.run_at(self.skip + index, most);
        Run { offset: run.offset.wrapping_add(self.displacement), ..run }
    }
}
