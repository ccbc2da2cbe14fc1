//! Collectives that work out the counts, and return their results.

use crate::element::{zeroed, zeroed_vec};
use crate::op::Op;
use crate::raw::coll::Role;
use crate::{Blocks, Buffer, Communicator, Element, Result, Root};

/// # Collectives that return their results
///
/// Those named `_vec` first exchange the counts, so no rank needs to know how much the others send.
impl Communicator<'_> {
    /// [`allreduce`](Self::allreduce) of one value.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// assert_eq!(world.allreduce_value(world.rank(), oxmpi::op::Max)?, world.size() - 1);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    #[inline]
    pub fn allreduce_value<T: Element>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut result = [zeroed()];
        self.allreduce(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// [`reduce`](Self::reduce) of one value. Every rank but the root gets `None`.
    #[inline]
    pub fn reduce_value<T: Element>(
        &self,
        value: T,
        op: impl Op<T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (mut result, root) = ([zeroed()], root.into());
        self.reduce(&[value], &mut result, op, root)?;
        Ok(Role::of(self.raw(), root.0)?.is_root().then_some(result[0]))
    }

    /// [`scan`](Self::scan) of one value.
    pub fn scan_value<T: Element>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut result = [zeroed()];
        self.scan(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// [`exscan`](Self::exscan) of one value. Rank 0 gets `None`.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let first_row = world.exscan_value(100, oxmpi::op::Sum)?.unwrap_or(0);
    /// assert_eq!(first_row, 100 * world.rank());
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn exscan_value<T: Element>(&self, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut result = [zeroed()];
        self.exscan(&[value], &mut result, op)?;
        Ok((self.rank() > 0).then_some(result[0]))
    }

    /// Makes every rank's `data` equal to the root's, in length too.
    pub fn broadcast_vec<T: Element>(
        &self,
        data: &mut Vec<T>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.call("broadcast_vec", || {
            let (root, mut len) = (root.into(), data.len());
            self.broadcast(&mut len, root)?;
            if len != data.len() {
                *data = zeroed_vec(len)?;
            }
            self.broadcast(data, root)
        })
    }

    /// Gives the root every rank's `send`, end to end, with the blocks that say whose is which.
    /// The other ranks get `None`.
    pub fn gather_vec<T: Element>(
        &self,
        send: &(impl Buffer<Item = T> + ?Sized),
        root: impl Into<Root>,
    ) -> Result<Option<(Vec<T>, Blocks<T>)>> {
        self.call("gather_vec", || {
            let root = root.into();
            let is_root = Role::of(self.raw(), root.0)?.is_root();
            let mut counts = vec![0; if is_root { self.peers() } else { 0 }];
            self.gather(&elements_in(send)?, &mut counts, root)?;
            let (mut all, blocks) = allocate_blocks(counts)?;
            self.gatherv(send, &mut all, &blocks, root)?;
            Ok(is_root.then_some((all, blocks)))
        })
    }

    /// Gives each rank every rank's `send`, end to end, with the blocks that say whose is which.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let greeting = format!("hello from rank {}", world.rank());
    /// let (bytes, blocks) = world.allgather_vec(greeting.as_bytes())?;
    /// assert_eq!(&bytes[blocks.range(0)], b"hello from rank 0");
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn allgather_vec<T: Element>(
        &self,
        send: &(impl Buffer<Item = T> + ?Sized),
    ) -> Result<(Vec<T>, Blocks<T>)> {
        self.call("allgather_vec", || {
            let mut counts = vec![0; self.peers()];
            self.allgather(&elements_in(send)?, &mut counts)?;
            let (mut all, blocks) = allocate_blocks(counts)?;
            self.allgatherv(send, &mut all, &blocks)?;
            Ok((all, blocks))
        })
    }

    /// Gives each rank its block of the root's `send`.
    pub fn scatter_vec<T: Element>(
        &self,
        send: &(impl Buffer<Item = T> + ?Sized),
        blocks: &Blocks<T>,
        root: impl Into<Root>,
    ) -> Result<Vec<T>> {
        self.call("scatter_vec", || {
            let (root, mut count) = (root.into(), 0);
            if Role::of(self.raw(), root.0)?.is_root() {
                blocks.partition().read(&send.region(), self.peers())?;
            }
            self.scatter(&blocks.counts(), &mut count, root)?;
            let mut share = zeroed_vec(count)?;
            self.scatterv(send, &mut share, blocks, root)?;
            Ok(share)
        })
    }

    /// Gives each rank its block of `send`. Returns what the ranks gave this one, end to end, with
    /// the blocks that say whose is which.
    pub fn alltoall_vec<T: Element>(
        &self,
        send: &(impl Buffer<Item = T> + ?Sized),
        blocks: &Blocks<T>,
    ) -> Result<(Vec<T>, Blocks<T>)> {
        self.call("alltoall_vec", || {
            blocks.partition().read(&send.region(), self.peers())?;
            let mut counts = vec![0; self.peers()];
            self.alltoall(&blocks.counts(), &mut counts)?;
            let (mut all, arrivals) = allocate_blocks(counts)?;
            self.alltoallv(send, &mut all, blocks, &arrivals)?;
            Ok((all, arrivals))
        })
    }
}

fn elements_in<B: Buffer + ?Sized>(buffer: &B) -> Result<usize> {
    Ok(buffer.region().whole()?.len().checked_div(B::Item::SHAPE.packed_size()).unwrap_or(0))
}

fn allocate_blocks<T: Element>(counts: Vec<usize>) -> Result<(Vec<T>, Blocks<T>)> {
    let blocks = Blocks::new(counts);
    Ok((zeroed_vec(blocks.reach())?, blocks))
}
