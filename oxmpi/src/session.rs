//! Uses of MPI that start and end on their own (MPI 4.1, section 11.3).

use std::fmt;
use std::marker::PhantomData;

use crate::instance::Instance;
use crate::raw::{self, Comm};
use crate::{Communicator, Group, Result};

/// A library's or a test's own use of MPI, from [`new`](Self::new) until it is dropped.
///
/// There may be several at once or in turn, beside [`init`](crate::init) or without it.
///
/// ```
/// for _ in 0..2 {
///     let session = oxmpi::Session::new()?;
///     let everyone = session.group("mpi://WORLD")?;
///     let ranks = session.communicator(&everyone, "org.example.solver")?.expect("it is a member");
///     assert_eq!(ranks.allreduce_value(1, oxmpi::op::Sum)?, everyone.size());
/// }
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// The first one waits until every rank has started MPI. A process that has had one leaves its job when it
/// exits with the status 0, and waits there for the other ranks. Its communicators borrow it:
///
/// ```compile_fail,E0505
/// let session = oxmpi::Session::new()?;
/// let alone = session.communicator(&session.group("mpi://SELF")?, "")?.unwrap();
/// drop(session);
/// alone.barrier()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct Session {
    raw: raw::Session,
    instance: &'static Instance,
    this_thread: PhantomData<*const ()>,
}

impl Session {
    /// The names that [`group`](Self::group) takes: every rank, this one, and those of its node.
    pub const PROCESS_SETS: [&str; 3] = raw::Session::PROCESS_SETS;

    /// Starts one. Any thread may, unless [`init`](crate::init) came first.
    pub fn new() -> Result<Self> {
        let instance = Instance::start_for_sessions()?;
        Ok(Self { raw: raw::Session::open(&instance.runtime)?, instance, this_thread: PhantomData })
    }

    /// The members of a process set.
    pub fn group(&self, process_set: &str) -> Result<Group> {
        let members = self.instance.call("group", || self.raw.group(process_set.as_bytes()))?;
        Ok(Group { members, me: self.instance.runtime.rank() })
    }

    /// A communicator for `group`, or `None` on a rank outside it. It is collective over the group.
    /// Calls that may overlap need different names.
    pub fn communicator(&self, group: &Group, name: &str) -> Result<Option<Communicator<'_>>> {
        let create = || Comm::create_from_group(&self.instance.runtime, &group.members, name);
        Ok(self
            .instance
            .call("communicator", create)?
            .map(|raw| Communicator::new(self.instance, raw)))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Session").finish_non_exhaustive()
    }
}
