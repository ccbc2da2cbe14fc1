//! How a collective call is described. A description only borrows, and is the same for the
//! blocking, nonblocking and persistent forms.

use oxmpi_datatype::{Datatype, Op};
use oxmpi_progress::Buffer;

/// One collective call, as this rank makes it (MPI 4.1, chapter 6 and 8.6).
///
/// An optional buffer is `None` where MPI has `MPI_IN_PLACE`, and may be `None` on ranks where MPI
/// ignores it. Where a [`Buffer`] holds a block for each rank, its count is that of one block.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the fields are MPI's arguments")]
pub enum Call<'a> {
    Barrier,
    Bcast {
        data: Option<Buffer<'a>>,
        root: Root,
    },
    Gather {
        send: Option<Buffer<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    },
    Gatherv {
        send: Option<Buffer<'a>>,
        recv: Option<Blocks<'a>>,
        root: Root,
    },
    Scatter {
        send: Option<Buffer<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    },
    Scatterv {
        send: Option<Blocks<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    },
    Allgather {
        send: Option<Buffer<'a>>,
        recv: Buffer<'a>,
    },
    Allgatherv {
        send: Option<Buffer<'a>>,
        recv: Blocks<'a>,
    },
    Alltoall {
        send: Option<Buffer<'a>>,
        recv: Buffer<'a>,
    },
    /// Also the `w` form.
    Alltoallv {
        send: Option<Blocks<'a>>,
        recv: Blocks<'a>,
    },
    Reduce {
        data: Reduction<'a>,
        count: usize,
        root: Root,
    },
    Allreduce {
        data: Reduction<'a>,
        count: usize,
    },
    /// `count` is that of the block that each rank gets.
    ReduceScatterBlock {
        data: Reduction<'a>,
        count: usize,
    },
    ReduceScatter {
        data: Reduction<'a>,
        counts: Numbers<'a>,
    },
    Scan {
        data: Reduction<'a>,
        count: usize,
    },
    Exscan {
        data: Reduction<'a>,
        count: usize,
    },
    NeighborAllgather {
        send: Buffer<'a>,
        recv: Buffer<'a>,
    },
    NeighborAllgatherv {
        send: Buffer<'a>,
        recv: Blocks<'a>,
    },
    NeighborAlltoall {
        send: Buffer<'a>,
        recv: Buffer<'a>,
    },
    /// Also the `w` form.
    NeighborAlltoallv {
        send: Blocks<'a>,
        recv: Blocks<'a>,
    },
}

impl Call<'_> {
    /// Whether it reduces with a function of the program's.
    pub(crate) fn has_user_op(&self) -> bool {
        use Call::*;
        match self {
            Reduce { data, .. }
            | Allreduce { data, .. }
            | ReduceScatterBlock { data, .. }
            | ReduceScatter { data, .. }
            | Scan { data, .. }
            | Exscan { data, .. } => data.op.is_user(),
            _ => false,
        }
    }
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank of the communicator, or of an intercommunicator's remote group.
    Rank(usize),
    /// On an intercommunicator, the caller: `MPI_ROOT`.
    Here,
    /// On an intercommunicator, another rank of the caller's group: `MPI_PROC_NULL`.
    Beside,
}

/// The buffers and operation of a reduction.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// This rank's terms, or `None` if they are in `recv`.
    pub send: Option<*const u8>,
    /// Where the result goes. It is ignored on ranks that get none, unless it holds the terms.
    pub recv: *mut u8,
    /// The type of each element.
    pub datatype: &'a Datatype,
    /// What combines two elements.
    pub op: &'a Op,
}

/// A block for each peer, each with its own length and place.
#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    /// What the displacements count from.
    pub base: *mut u8,
    /// The number of elements in each block.
    pub counts: Numbers<'a>,
    /// Where each block starts.
    pub displacements: Numbers<'a>,
    /// The type of the elements, which also gives the displacements' unit.
    pub datatypes: Datatypes<'a>,
}

/// The element types of [`Blocks`].
#[derive(Clone, Copy)]
pub enum Datatypes<'a> {
    /// The `v` forms: displacements count extents of this type.
    Same(&'a Datatype),
    /// The `w` forms: displacements count bytes.
    Each(&'a [Datatype]),
}

/// Counts or displacements, in whichever integer type the caller has them.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant is named for its type")]
pub enum Numbers<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
    Isize(&'a [isize]),
    Usize(&'a [usize]),
}

impl Numbers<'_> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::I32(numbers) => numbers.len(),
            Self::I64(numbers) => numbers.len(),
            Self::Isize(numbers) => numbers.len(),
            Self::Usize(numbers) => numbers.len(),
        }
    }

    /// The number at `index`. A `usize` too large for any buffer comes out negative.
    pub(crate) fn get(self, index: usize) -> i64 {
        match self {
            Self::I32(numbers) => numbers[index].into(),
            Self::I64(numbers) => numbers[index],
            Self::Isize(numbers) => numbers[index] as i64,
            Self::Usize(numbers) => numbers[index] as i64,
        }
    }
}
