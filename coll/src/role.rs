//! A rank's part in a collective that has a root.

use oxmpi_base::{Error, ErrorKind, Result};

use crate::call::Root;
use crate::communicator::Communicator;

/// A rank's part in a collective that has a root, which decides the arguments that are significant
/// (MPI 4.1, 6.1 and 6.2.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The root of an intracommunicator.
    Root,
    /// Another rank of an intracommunicator, which has this root.
    NonRoot(usize),
    /// The root of an intercommunicator: `MPI_ROOT`.
    InterRoot,
    /// A rank of an intercommunicator, whose remote group has this root.
    InterNonRoot(usize),
    /// In the root's group of an intercommunicator, with nothing to do: `MPI_PROC_NULL`.
    Idle,
}

impl Role {
    /// The role of the rank that gives this `root`, if the communicator has such a root.
    #[inline(always)]
    pub fn of(comm: &Communicator, root: Root) -> Result<Self> {
        let ranks = comm.peers().size();
        match (root, comm.is_inter()) {
            (Root::Rank(root), false) if root == comm.rank() => Ok(Self::Root),
            (Root::Rank(root), false) if root < ranks => Ok(Self::NonRoot(root)),
            (Root::Rank(root), true) if root < ranks => Ok(Self::InterNonRoot(root)),
            (Root::Here, true) => Ok(Self::InterRoot),
            (Root::Beside, true) => Ok(Self::Idle),
            _ => Err(no_such_root(root, ranks)),
        }
    }

    /// Whether it has the buffer with every rank's block, or a reduction's result.
    #[inline(always)]
    pub fn is_root(self) -> bool {
        matches!(self, Self::Root | Self::InterRoot)
    }

    /// Whether it has a block, or terms, of its own.
    #[inline(always)]
    pub fn has_block(self) -> bool {
        !matches!(self, Self::InterRoot | Self::Idle)
    }
}

#[cold]
fn no_such_root(root: Root, ranks: usize) -> Error {
    let message = match root {
        Root::Rank(root) => format!("the root is {root}, but there are {ranks} ranks"),
        Root::Here | Root::Beside => {
            "the root must be a rank, except on an intercommunicator".into()
        }
    };
    Error::new(ErrorKind::Root, message)
}
