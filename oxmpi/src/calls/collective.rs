//! The collectives. One table gives each its blocking method and the one that starts it.

use super::Calls;
use super::mode::Mode;
use super::plan::{self, Shares};
use super::staging::{Direct, Staged};
use crate::op::Op;
use crate::raw::coll::{Call, ElementType};
use crate::{Blocks, Buffer, BufferMut, Communicator, Element, Result, Root, Stable};

macro_rules! borrowed {
    (Buffer, $item:ty) => { &(impl Buffer<Item = $item> + ?Sized) };
    (BufferMut, $item:ty) => { &mut (impl BufferMut<Item = $item> + ?Sized) };
}

macro_rules! region {
    (Buffer, $buffer:ident) => {
        Buffer::region($buffer)
    };
    (BufferMut, $buffer:ident) => {
        BufferMut::region_mut($buffer)
    };
}

/// Each entry gives the buffers, the other arguments, and what its function in [`plan`] takes of
/// those. That is owned, so that a persistent request can keep it. Last comes how the buffers get there.
macro_rules! collectives {
    ($(
        $(#[$doc:meta])*
        fn $name:ident(
            $($buffer:ident: $held:ident as $access:ident),+ $(; $($argument:ident: $type:ty),+)?
        ) with { $($kept:ident = $value:expr),* } $via:ident
    )*) => {
        /// # Collectives
        ///
        /// Every rank must call a communicator's collectives in the same order, and with the same
        /// element type. A rank ignores the buffers and blocks that only the root uses, so it may
        /// pass empty ones.
        impl Communicator<'_> {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<T: Element>(
                &self,
                $($buffer: borrowed!($access, T),)+
                $($($argument: $type),+)?
            ) -> Result<()> {
                $(let $kept = $value;)*
                $(let $buffer = region!($access, $buffer);)+
                self.collectively(stringify!($name), #[inline(always)] || {
                    let staging = $via::<T>::of([$(&$buffer),+])?;
                    let [$($buffer),+] = staging.regions([$(&$buffer),+]);
                    let call = plan::$name(self.raw(), $($buffer,)+ $(&$kept),*)?;
                    // SAFETY: the plan stays within the buffers, which are borrowed until it has run.
                    unsafe {
                        self.raw().typed_collective(const { T::SHAPE.element_type() }, call)?;
                        staging.finish();
                    }
                    Ok(())
                })
            }
        )*}

        /// # Collectives
        #[allow(unused_parens, reason = "a single buffer is handed back without a tuple")]
        impl<'a, M: Mode<'a>> Calls<M> {$(
            #[doc = concat!("Starts [`Communicator::", stringify!($name), "`].")]
            pub fn $name<T: Element, $($held: $access<Item = T> + Stable + 'a),+>(
                &self,
                $($buffer: $held,)+
                $($($argument: $type),+)?
            ) -> Result<M::Request<($($held),+)>> {
                $(let $kept = $value;)*
                self.collective(stringify!($name), ($($buffer),+), move |($($buffer),+), comm, tag| {
                    $(let $buffer = region!($access, $buffer);)+
                    let staging = $via::<T>::of([$(&$buffer),+])?;
                    let [$($buffer),+] = staging.regions([$(&$buffer),+]);
                    let call = plan::$name(comm, $($buffer,)+ $(&$kept),*)?;
                    // SAFETY: the plan stays within the buffers, which the request holds.
                    unsafe {
                        let request = comm.start_collective_as(tag, const { T::SHAPE.element_type() }, call)?;
                        Ok(staging.finish_after(comm, request))
                    }
                })
            }
        )*}
    };
}

impl Communicator<'_> {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: it has no buffers.
        self.collectively("barrier", || unsafe { self.raw().collective(Call::Barrier) })
    }
}

impl<'a, M: Mode<'a>> Calls<M> {
    /// Starts [`Communicator::barrier`].
    pub fn barrier(&self) -> Result<M::Request<()>> {
        // SAFETY: it has no buffers.
        self.collective("barrier", (), |(), comm, tag| unsafe {
            comm.start_collective_as(tag, ElementType::UNSTATED, Call::Barrier)
        })
    }
}

collectives! {
    /// Copies the root's `data` to every rank.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mut steps = if world.rank() == 0 { 100 } else { 0 };
    /// world.broadcast(&mut steps, 0)?;
    /// assert_eq!(steps, 100);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    fn broadcast(data: B as BufferMut; root: impl Into<Root>) with { root = root.into() } Direct

    /// Puts each rank's `send` into the root's `recv`, in rank order. The root may send in place.
    fn gather(send: S as Buffer, recv: R as BufferMut; root: impl Into<Root>)
        with { root = root.into() } Direct

    /// Like [`gather`](Self::gather), with each rank's place in `recv` given by `blocks`.
    fn gatherv(send: S as Buffer, recv: R as BufferMut; blocks: &Blocks<T>, root: impl Into<Root>)
        with { blocks = blocks.partition(), root = root.into() } Direct

    /// Cuts the root's `send` into equal blocks, one for each rank's `recv`. The root may receive
    /// in place.
    fn scatter(send: S as Buffer, recv: R as BufferMut; root: impl Into<Root>)
        with { root = root.into() } Direct

    /// Like [`scatter`](Self::scatter), with each rank's part of `send` given by `blocks`.
    fn scatterv(send: S as Buffer, recv: R as BufferMut; blocks: &Blocks<T>, root: impl Into<Root>)
        with { blocks = blocks.partition(), root = root.into() } Direct

    /// Puts each rank's `send` into every rank's `recv`, in rank order.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mut ranks = vec![0; world.size()];
    /// world.allgather(&world.rank(), &mut ranks)?;
    /// assert!(ranks.into_iter().eq(0..world.size()));
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    fn allgather(send: S as Buffer, recv: R as BufferMut) with {} Direct

    /// Like [`allgather`](Self::allgather), with each rank's place in `recv` given by `blocks`.
    fn allgatherv(send: S as Buffer, recv: R as BufferMut; blocks: &Blocks<T>)
        with { blocks = blocks.partition() } Direct

    /// Cuts both buffers into equal blocks. Block `j` of rank `i` becomes block `i` of rank `j`.
    fn alltoall(send: S as Buffer, recv: R as BufferMut) with {} Direct

    /// Like [`alltoall`](Self::alltoall), with the blocks given. With [`Blocks::selected`] this is
    /// `MPI_Alltoallw`. In place, `send_blocks` is ignored.
    fn alltoallv(
        send: S as Buffer, recv: R as BufferMut; send_blocks: &Blocks<T>, recv_blocks: &Blocks<T>
    ) with { send_blocks = send_blocks.partition(), recv_blocks = recv_blocks.partition() } Direct

    /// Combines the ranks' `send`, element by element, into the root's `recv`. The root may send
    /// in place. Every reduction copies a buffer that is not contiguous, in row-major order.
    fn reduce(send: S as Buffer, recv: R as BufferMut; op: impl Op<T>, root: impl Into<Root>)
        with { op = op.reducer(), root = root.into() } Staged

    /// Combines the ranks' `send`, element by element, into every rank's `recv`. All get the same
    /// bits.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mut sums = [0.0; 2];
    /// world.allreduce(&[1.0, 2.0], &mut sums, oxmpi::op::Sum)?;
    /// assert_eq!(sums[1], 2.0 * world.size() as f64);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    fn allreduce(send: S as Buffer, recv: R as BufferMut; op: impl Op<T>) with { op = op.reducer() } Staged

    /// Combines the ranks' `send`, and gives each rank an equal block of the result. In place,
    /// `recv` holds all the terms, and the block replaces the first of them.
    fn reduce_scatter_block(send: S as Buffer, recv: R as BufferMut; op: impl Op<T>)
        with { op = op.reducer() } Staged

    /// Like [`reduce_scatter_block`](Self::reduce_scatter_block), giving rank `r` the next
    /// `counts[r]` elements.
    fn reduce_scatter(send: S as Buffer, recv: R as BufferMut; counts: &[usize], op: impl Op<T>)
        with { shares = Shares::new(counts, op.reducer()) } Staged

    /// Gives each rank the combination of `send` from rank 0 up to and including itself.
    fn scan(send: S as Buffer, recv: R as BufferMut; op: impl Op<T>) with { op = op.reducer() } Staged

    /// Gives each rank the combination of `send` from the ranks before it. Rank 0's `recv` is left
    /// as it was.
    fn exscan(send: S as Buffer, recv: R as BufferMut; op: impl Op<T>) with { op = op.reducer() } Staged

    /// Gives `send` to each of the [`destinations`](Self::destinations), and fills an equal block
    /// of `recv` from each of the [`sources`](Self::sources). The block for a neighbour beyond a
    /// grid's edge is left as it was.
    fn neighbor_allgather(send: S as Buffer, recv: R as BufferMut) with {} Direct

    /// Like [`neighbor_allgather`](Self::neighbor_allgather), with each source's place in `recv`
    /// given by `blocks`.
    fn neighbor_allgatherv(send: S as Buffer, recv: R as BufferMut; blocks: &Blocks<T>)
        with { blocks = blocks.partition() } Direct

    /// Like [`neighbor_allgather`](Self::neighbor_allgather), giving each destination its own
    /// equal block of `send`.
    fn neighbor_alltoall(send: S as Buffer, recv: R as BufferMut) with {} Direct

    /// Like [`neighbor_alltoall`](Self::neighbor_alltoall), with the blocks given. With
    /// [`Blocks::selected`] this is `MPI_Neighbor_alltoallw`.
    fn neighbor_alltoallv(
        send: S as Buffer, recv: R as BufferMut; send_blocks: &Blocks<T>, recv_blocks: &Blocks<T>
    ) with { send_blocks = send_blocks.partition(), recv_blocks = recv_blocks.partition() } Direct
}
