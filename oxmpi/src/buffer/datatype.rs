//! Derived datatypes, and the views that apply them to buffers.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use oxmpi_datatype::{self as engine, DistributedAxis, Order, Recipe};

use super::{Buffer, BufferMut, Region, Stable, overlap};
use crate::element::datatype_of;
use crate::{Element, Error, ErrorKind, Result};

/// A pattern of elements within a slice, which travel without being copied together first.
///
/// Start from [`element`](Self::element). Each constructor arranges *items* of the datatype that it
/// is called on, which lie one [`extent`](Self::extent) apart. A message holds just the selected
/// elements, so the other side may use another pattern, or a plain slice. Clones are cheap.
///
/// ```
/// use oxmpi::Datatype;
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let matrix = [1, 2, 3, 4, 5, 6];
/// let column = Datatype::element().vector(2, 1, 3)?;
/// let mut middle = [0; 2];
/// let me = world.rank();
/// world.sendrecv(&column.view(&matrix[1..])?, me, 0, &mut middle, me, 0)?;
/// assert_eq!(middle, [2, 5]);
/// assert!(column.view(&matrix[3..]).is_err());
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Datatype<T>(Arc<Pattern>, PhantomData<T>);

/// Every offset is a whole number of elements, and none is negative. So within a slice it reaches
/// only fields, and never padding.
struct Pattern {
    datatype: engine::Datatype,
    /// So many items are known not to overlap.
    disjoint_items: AtomicUsize,
}

/// How [`Datatype::darray`] deals one dimension's indices to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distribution {
    /// One block for each rank, as short as covers the dimension.
    Block,
    /// Blocks of this length, to each rank in turn.
    Cyclic(usize),
}

impl<T: Element> Datatype<T> {
    /// One element.
    pub fn element() -> Self {
        Self::new(datatype_of::<T>().clone(), usize::MAX)
    }

    /// `count` items in a row.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        Ok(self.arranged(self.raw().contiguous(count)?, true))
    }

    /// `count` blocks of `len` items, whose starts are `stride` items apart.
    pub fn vector(&self, count: usize, len: usize, stride: usize) -> Result<Self> {
        Ok(self.arranged(self.raw().vector(count, len, signed(stride, 1)?)?, len <= stride))
    }

    /// The items at these ranges of indices, in the order given.
    pub fn indexed(&self, blocks: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let blocks = blocks.into_iter().map(|block| Ok((block.len(), signed(block.start, 1)?)));
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        let ascend = blocks.array_windows().all(|&[(len, start), (_, next)]| {
            start.checked_add_unsigned(len).is_some_and(|end| end <= next)
        });
        Ok(self.arranged(self.raw().indexed(&blocks)?, ascend))
    }

    /// The box `ranges` within a row-major array of items with dimensions `shape`. Its extent is
    /// the whole array's.
    pub fn subarray(&self, shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        let (lens, starts): (Vec<_>, Vec<_>) =
            ranges.iter().map(|range| (range.len(), range.start)).unzip();
        Ok(self.arranged(self.raw().subarray(shape, &lens, &starts, Order::RowMajor)?, true))
    }

    /// The share that `rank` has of a row-major array of items with dimensions `shape`, when it is
    /// dealt to a row-major `grid` of ranks. Its extent is the whole array's.
    pub fn darray(
        &self,
        shape: &[usize],
        distributions: &[Distribution],
        grid: &[usize],
        rank: usize,
    ) -> Result<Self> {
        if distributions.len() != shape.len() || grid.len() != shape.len() {
            let message = "a distributed array needs a distribution and a grid length for each \
                           of its dimensions";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let axes = shape.iter().zip(distributions).zip(grid).map(|((&size, dealt), &ranks)| {
            let (distribution, block) = match *dealt {
                Distribution::Block => (engine::Distribution::Block, None),
                Distribution::Cyclic(len) => (engine::Distribution::Cyclic, Some(len)),
            };
            DistributedAxis { size, distribution, block, ranks }
        });
        let ranks = grid.iter().fold(1, |ranks, &len| len.saturating_mul(ranks));
        let (axes, order, old) = (axes.collect(), Order::RowMajor, self.raw().clone());
        let recipe = Recipe::Darray { ranks, rank, axes, order, old };
        Ok(self.arranged(engine::Datatype::new(recipe)?, true))
    }

    /// One item of each datatype in turn, each at its offset in elements.
    pub fn join(parts: impl IntoIterator<Item = (usize, Self)>) -> Result<Self> {
        let field =
            |(at, part): (_, Self)| Ok((1, signed(at, size_of::<T>())?, part.raw().clone()));
        let fields = parts.into_iter().map(field).collect::<Result<Vec<_>>>()?;
        let joined = engine::Datatype::structure(fields)?;
        // A struct's extent is rounded up to its alignment, which a packed element may not share.
        let excess = joined.extent().checked_rem(size_of::<T>() as isize).unwrap_or(0);
        Ok(Self::new(joined.resized(joined.lower_bound(), joined.extent() - excess)?, 0))
    }

    /// The same elements, with consecutive items `extent` elements apart. Items may interleave, as
    /// the columns of a matrix do with an extent of 1.
    pub fn resized(&self, extent: usize) -> Result<Self> {
        let resized = self.raw().resized(0, signed(extent, size_of::<T>())?)?;
        Ok(Self::new(resized, self.known_disjoint_items().min(1)))
    }

    /// The number of elements in one item.
    pub fn size(&self) -> usize {
        self.raw().size().checked_div(T::SHAPE.packed_size()).unwrap_or(0)
    }

    /// The distance between consecutive items, in elements.
    pub fn extent(&self) -> usize {
        (self.raw().extent() as usize).checked_div(size_of::<T>()).unwrap_or(0)
    }

    /// The indices of one item, from its lowest element to its highest.
    pub fn range(&self) -> Range<usize> {
        let start = self.raw().true_lower_bound() as usize;
        let end = start + self.raw().true_extent() as usize;
        let element = size_of::<T>().max(1);
        start / element..end.div_ceil(element)
    }

    /// One item, at the start of a contiguous buffer. It is an error if the buffer is too short.
    pub fn view<B: Buffer<Item = T>>(&self, buffer: B) -> Result<View<B>> {
        self.view_many(buffer, 1)
    }

    /// `count` consecutive items. A collective that cuts a buffer into equal blocks cuts between them.
    pub fn view_many<B: Buffer<Item = T>>(&self, buffer: B, count: usize) -> Result<View<B>> {
        let len = buffer.region().contiguous()?.count;
        self.raw().packed_len(count)?;
        let needed = (self.raw().span(count)?.end as usize).div_ceil(size_of::<T>().max(1));
        if needed > len {
            let message = format!("the view needs {needed} elements, but the buffer has {len}");
            return Err(Error::new(ErrorKind::Buffer, message));
        }
        Ok(View { buffer, datatype: self.clone(), count })
    }

    pub(crate) fn raw(&self) -> &engine::Datatype {
        &self.0.datatype
    }

    /// Items that each stay within their extent never meet, however many there are.
    fn new(datatype: engine::Datatype, mut disjoint_items: usize) -> Self {
        if disjoint_items > 0 && datatype.true_extent() <= datatype.extent() {
            disjoint_items = usize::MAX;
        }
        Self(Arc::new(Pattern { datatype, disjoint_items: disjoint_items.into() }), PhantomData)
    }

    /// An arrangement of these items, which `distinct` says takes each at most once.
    fn arranged(&self, datatype: engine::Datatype, distinct: bool) -> Self {
        Self::new(datatype, usize::from(distinct && self.known_disjoint_items() == usize::MAX))
    }

    fn known_disjoint_items(&self) -> usize {
        self.0.disjoint_items.load(Ordering::Relaxed)
    }

    fn are_disjoint(&self, count: usize) -> bool {
        if count > self.known_disjoint_items() {
            if !overlap::are_disjoint([(self.raw(), count)].into_iter()) {
                return false;
            }
            self.0.disjoint_items.fetch_max(count, Ordering::Relaxed);
        }
        true
    }
}

fn signed(count: usize, unit: usize) -> Result<isize> {
    count.checked_mul(unit).and_then(|product| product.try_into().ok()).ok_or_else(|| {
        Error::new(ErrorKind::Argument, format!("an offset of {count} is beyond any buffer"))
    })
}

impl<T: Element> fmt::Debug for Datatype<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Datatype")
            .field("size", &self.size())
            .field("extent", &self.extent())
            .field("range", &self.range())
            .finish()
    }
}

/// The elements that a [`Datatype`] selects from a buffer.
///
/// A view that reaches some element twice can be sent, but receiving into it is an error.
#[derive(Debug)]
pub struct View<B: Buffer> {
    buffer: B,
    datatype: Datatype<B::Item>,
    count: usize,
}

impl<B: Buffer> View<B> {
    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }

    /// The whole buffer's elements.
    pub fn as_slice(&self) -> &[B::Item] {
        let region = self.buffer.region();
        // SAFETY: the buffer was contiguous when the view took it, and nothing has changed it.
        unsafe { std::slice::from_raw_parts(region.base().cast(), region.count()) }
    }

    /// The whole buffer's elements, to change.
    pub fn as_mut_slice(&mut self) -> &mut [B::Item]
    where
        B: BufferMut,
    {
        let region = self.buffer.region_mut();
        // SAFETY: as for `as_slice`, and the buffer is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(region.base().cast(), region.count()) }
    }
}

// SAFETY: the items were checked to lie within the buffer, whose length nothing can change.
unsafe impl<B: Buffer> Buffer for View<B> {
    type Item = B::Item;

    #[inline]
    fn region(&self) -> Region<'_> {
        Region::scattered(
            self.buffer.region().base(),
            self.count,
            Cow::Borrowed(self.datatype.raw()),
        )
    }
}

// SAFETY: as for `Buffer`, and no call accepts a region that is marked as overlapping.
unsafe impl<B: BufferMut> BufferMut for View<B> {
    #[inline]
    fn region_mut(&mut self) -> Region<'_> {
        let base = self.buffer.region_mut().base();
        let region = Region::scattered(base, self.count, Cow::Borrowed(self.datatype.raw()));
        if self.datatype.are_disjoint(self.count) { region } else { region.overlapping() }
    }
}

// SAFETY: its elements are the buffer's.
unsafe impl<B: Stable> Stable for View<B> {}
