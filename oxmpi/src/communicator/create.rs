//! Communicators made from communicators.

use std::sync::Arc;

use super::{Communicator, Group, NO_HANDLE};
use crate::raw::{Comm, SplitType};
use crate::request::{ActiveRequest, Held, Value};
use crate::{Calls, Error, ErrorKind, Request, Result, mode};

/// # New communicators
///
/// These are collective. Dropping a communicator frees it, and needs no other rank.
impl<'u> Communicator<'u> {
    /// The same ranks, topology and inherited attributes, with messages kept apart from this one's.
    pub fn dup(&self) -> Result<Self> {
        self.derive_one("dup", |raw| raw.dup(NO_HANDLE))
    }

    /// One communicator for each `color`, whose ranks are ordered by `key` and then as they are
    /// here. Both are integers of any type: a colour must fit a `u32`, and a key an `i32`.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let row = world.split(world.rank() / 4, world.rank())?;
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn split(&self, color: impl TryInto<u32>, key: impl TryInto<i32>) -> Result<Self> {
        self.split_some(Some(color), key)?.ok_or_else(|| {
            let message = "no rank of the remote group gave this colour: `split_some` allows that";
            Error::new(ErrorKind::Communicator, message)
        })
    }

    /// Like [`split`](Self::split), but a rank whose colour is `None` gets no communicator.
    pub fn split_some(
        &self,
        color: Option<impl TryInto<u32>>,
        key: impl TryInto<i32>,
    ) -> Result<Option<Self>> {
        self.derive("split", |raw| {
            let color = color.map(|color| narrow(color, "a colour must fit a u32")).transpose()?;
            raw.split(color, narrow(key, "a key must fit an i32")?)
        })
    }

    /// One communicator for each node: the ranks that can share memory.
    pub fn split_by_node(&self) -> Result<Self> {
        self.derive("split_by_node", |raw| raw.split_type(Some(SplitType::Shared), 0))?.ok_or_else(
            || Error::new(ErrorKind::Communicator, "no rank of the remote group is on this node"),
        )
    }

    /// A communicator for `group`, or `None` on ranks outside it. Every rank here calls it.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.derive("create", |raw| raw.create(&group.members))
    }

    /// Like [`create`](Self::create), but only the members of `group` need call it. `tag` tells
    /// apart calls that run at the same time.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        let raw = self.call("create_group", || self.raw.create_group(&group.members, tag))?;
        Ok(raw.map(|raw| Self::new(self.instance, raw)))
    }

    /// An intercommunicator between this group and another that has no member in common with it.
    ///
    /// Each group names a leader among its own ranks. The leaders must both be in `bridge`, where
    /// the other one has the rank `remote_leader`. Only the leader's last three arguments are used.
    ///
    /// In the result, sources, destinations and roots are ranks of the remote group, and
    /// collectives move data from each group to the other.
    pub fn create_inter(
        &self,
        local_leader: usize,
        bridge: &Communicator<'_>,
        remote_leader: usize,
        tag: i32,
    ) -> Result<Self> {
        self.derive_one("create_inter", |raw| {
            raw.create_inter(local_leader, Some((&bridge.raw, remote_leader)), tag)
        })
    }

    /// Both groups of an intercommunicator as one. The group that says `high` gets the later ranks.
    pub fn merge(&self, high: bool) -> Result<Self> {
        self.derive_one("merge", |raw| raw.merge(high))
    }

    pub(super) fn derive(
        &self,
        call: &'static str,
        create: impl FnOnce(&Arc<Comm>) -> Result<Option<Arc<Comm>>>,
    ) -> Result<Option<Self>> {
        let made = self.collectively(call, || create(&self.raw))?;
        Ok(made.map(|raw| Self::new(self.instance, raw)))
    }

    pub(super) fn derive_one(
        &self,
        call: &'static str,
        create: impl FnOnce(&Arc<Comm>) -> Result<Arc<Comm>>,
    ) -> Result<Self> {
        Ok(Self::new(self.instance, self.collectively(call, || create(&self.raw))?))
    }
}

impl<'u> Calls<mode::Owned<'_, 'u>> {
    /// Starts [`Communicator::dup`].
    pub fn dup(&self) -> Result<Request<'u, Communicator<'u>>> {
        let original = self.communicator();
        let (duplicate, request) = original.collectively("dup", || original.raw.idup(NO_HANDLE))?;
        let duplicate = Held::new(Communicator::new(original.instance, duplicate), |_, _| {});
        // SAFETY: the operation has no buffers, and the duplicate borrows only the universe.
        Ok(unsafe {
            Request::new(original.instance, ActiveRequest::plain(request), Value::Held(duplicate))
        })
    }
}

fn narrow<T>(number: impl TryInto<T>, rule: &str) -> Result<T> {
    number.try_into().map_err(|_| Error::new(ErrorKind::Argument, rule))
}
