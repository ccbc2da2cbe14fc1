//! Which cells of an array go to each neighbour, and which come from it.

use std::array;
use std::ops::Range;

use oxmpi_datatype::Datatype;

use crate::element::datatype_of;
use crate::{Element, Error, ErrorKind, Result};

/// The indices of some cells along each axis.
pub(super) type Cells<const N: usize> = [Range<usize>; N];

/// A step of -1, 0 or 1 along each axis.
pub(super) type Direction<const N: usize> = [isize; N];

/// A rank's array, ghost cells included.
#[derive(Clone, Copy)]
pub(super) struct Geometry<const N: usize> {
    pub(super) shape: [usize; N],
    /// The depth of the ghost cells at both ends of each axis.
    widths: [usize; N],
    /// How many axes the grid divides. They come first.
    divided: usize,
}

impl<const N: usize> Geometry<N> {
    pub(super) fn new(shape: [usize; N], width: usize, divided: usize) -> Result<Self> {
        let widths = array::from_fn(|axis| if axis < divided { width } else { 0 });
        let cells = shape.iter().try_fold(1_usize, |cells, &len| cells.checked_mul(len));
        let flaw = if divided > N {
            format!("has fewer axes than the grid's {divided}")
        } else if !cells.is_some_and(|cells| (1..=isize::MAX as usize).contains(&cells)) {
            "has no cells, or too many".into()
        } else if shape.iter().zip(widths).any(|(len, width)| len / 3 < width) {
            format!(
                "is too small for {width} ghost cells at each end, and as many of its own to send"
            )
        } else {
            return Ok(Self { shape, widths, divided });
        };
        Err(Error::new(ErrorKind::Dimensions, format!("an array of {shape:?} {flaw}")))
    }

    /// The cells that lie `layers` halo widths or more from both ends of every divided axis.
    #[inline]
    pub(super) fn inset(&self, layers: usize) -> Cells<N> {
        array::from_fn(|axis| {
            let margin = layers * self.widths[axis];
            margin..(self.shape[axis] - margin).max(margin)
        })
    }

    /// Those that step along at least one axis, and at `most` so many.
    pub(super) fn directions(&self, most: usize) -> Vec<Direction<N>> {
        let steps = |direction: &Direction<N>| direction.iter().filter(|&&step| step != 0).count();
        let mut all = vec![[0; N]];
        for axis in 0..self.divided {
            let turned = |direction: Direction<N>| {
                [-1, 0, 1]
                    .map(|step| array::from_fn(|it| if it == axis { step } else { direction[it] }))
            };
            all = all.into_iter().flat_map(turned).filter(|it| steps(it) <= most).collect();
        }
        all.retain(|it| steps(it) > 0);
        all
    }

    /// The rank's own cells that travel in `direction`.
    pub(super) fn sent(&self, direction: Direction<N>) -> Cells<N> {
        self.slab(direction, 1)
    }

    /// The ghost cells that such cells of a neighbour's arrive in.
    pub(super) fn received(&self, direction: Direction<N>) -> Cells<N> {
        self.slab(direction.map(|step| -step), 0)
    }

    /// One halo width of cells on this `side`, so many `layers` in.
    fn slab(&self, side: Direction<N>, layers: usize) -> Cells<N> {
        array::from_fn(|axis| {
            let (len, width) = (self.shape[axis], self.widths[axis]);
            match side[axis] {
                0 => width..len - width,
                ..0 => layers * width..(layers + 1) * width,
                _ => len - (layers + 1) * width..len - layers * width,
            }
        })
    }

    pub(super) fn row_major(&self) -> [isize; N] {
        array::from_fn(|axis| self.shape[axis + 1..].iter().product::<usize>() as isize)
    }
}

/// A cell's distance in elements from the array's first.
#[inline]
pub(super) fn offset<const N: usize>(index: [usize; N], strides: &[isize; N]) -> isize {
    index.iter().zip(strides).map(|(&index, stride)| index as isize * stride).sum()
}

/// Blocks of cells in an array with these strides, as a collective takes them.
#[derive(Clone)]
pub(super) struct Faces {
    pub(super) counts: Vec<usize>,
    pub(super) displacements: Vec<isize>,
    pub(super) datatypes: Vec<Datatype>,
}

impl Faces {
    pub(super) fn new<T: Element, const N: usize>(
        blocks: &[Cells<N>],
        strides: &[isize; N],
    ) -> Result<Self> {
        let size = size_of::<T>() as isize;
        let start = |cells: &Cells<N>| offset(cells.clone().map(|it| it.start), strides) * size;
        let datatype = |cells: &Cells<N>| {
            // An axis of one element may have any stride at all.
            let mut axes = cells.iter().zip(strides).filter(|(along, _)| along.len() != 1);
            axes.try_rfold(datatype_of::<T>().clone(), |inner, (along, stride)| {
                inner.hvector(along.len(), 1, stride * size)
            })
        };
        Ok(Self {
            counts: vec![1; blocks.len()],
            displacements: blocks.iter().map(start).collect(),
            datatypes: blocks.iter().map(datatype).collect::<Result<_, _>>()?,
        })
    }
}
