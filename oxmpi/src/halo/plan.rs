//! An exchange of halos as a neighbourhood collective within one array.

use std::marker::PhantomData;
use std::sync::Arc;

use super::geometry::{Cells, Faces, Geometry};
use super::interior::Placed;
use crate::raw::coll::{Blocks, Call, Datatypes, Numbers};
use crate::raw::{self, Comm};
use crate::{BufferMut, Element, Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Plan<T, const N: usize> {
    geometry: Geometry<N>,
    /// The cells for each destination, and those from each source. No received cell is in another block.
    blocks: [Vec<Cells<N>>; 2],
    /// The same as datatypes, for the strides of the last array.
    faces: Option<([isize; N], [Faces; 2])>,
    elements: PhantomData<T>,
}

impl<T, const N: usize> Plan<T, N> {
    pub(super) fn geometry(&self) -> &Geometry<N> {
        &self.geometry
    }
}

impl<T: Element, const N: usize> Plan<T, N> {
    pub(super) fn new(geometry: Geometry<N>, blocks: [Vec<Cells<N>>; 2]) -> Self {
        Self { geometry, blocks, faces: None, elements: PhantomData }
    }

    /// Starts an exchange or, with a reserved `tag`, a run of a persistent one.
    ///
    /// # Safety
    /// Until the request ends, the array's elements stay where they are, and only its interior is used.
    pub(super) unsafe fn start(
        &mut self,
        array: &mut (impl BufferMut<Item = T> + ?Sized),
        comm: &Arc<Comm>,
        tag: Option<i32>,
    ) -> Result<(raw::Request, Placed<T, N>)> {
        let (call, placed) = self.call(array)?;
        // SAFETY: the caller's promise.
        Ok((unsafe { comm.start_collective_as(tag, T::SHAPE.element_type(), call) }?, placed))
    }

    /// A call that stays within the array.
    pub(super) fn call(
        &mut self,
        array: &mut (impl BufferMut<Item = T> + ?Sized),
    ) -> Result<(Call<'_>, Placed<T, N>)> {
        let placed = self.place(array)?;
        let strides = placed.strides;
        let faces = match self.faces.take().filter(|known| known.0 == strides) {
            Some((_, faces)) => faces,
            None => [
                Faces::new::<T, N>(&self.blocks[0], &strides)?,
                Faces::new::<T, N>(&self.blocks[1], &strides)?,
            ],
        };
        let [send, recv] = self.faces.insert((strides, faces)).1.each_ref().map(|faces| Blocks {
            base: placed.first.cast(),
            counts: Numbers::Usize(&faces.counts),
            displacements: Numbers::Isize(&faces.displacements),
            datatypes: Datatypes::Each(&faces.datatypes),
        });
        Ok((Call::NeighborAlltoallv { send, recv }, placed))
    }

    fn place(&self, array: &mut (impl BufferMut<Item = T> + ?Sized)) -> Result<Placed<T, N>> {
        let (geometry, region) = (self.geometry, array.region_mut());
        let (first, len) = (region.base().cast(), region.contiguous().map(|all| all.count));
        drop(region);
        let found = match array.axes() {
            Some((shape, strides)) if shape == geometry.shape => {
                return Ok(Placed {
                    first,
                    strides: std::array::from_fn(|it| strides[it]),
                    geometry,
                });
            }
            Some((shape, _)) => format!("the shape {shape:?}"),
            None => match len? {
                len if len == geometry.shape.iter().product::<usize>() => {
                    return Ok(Placed { first, strides: geometry.row_major(), geometry });
                }
                len => format!("{len} elements"),
            },
        };
        let message = format!("the array has {found}, but the halo is for {:?}", geometry.shape);
        Err(Error::new(ErrorKind::Buffer, message))
    }
}
