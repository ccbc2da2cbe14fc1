//! Collectives on a communicator.

use std::sync::Arc;

use oxmpi_base::Result;
use oxmpi_coll::{Call, ElementType};
use oxmpi_progress::Request;

use super::Comm;

impl Comm {
    /// Runs a collective to its end.
    ///
    /// # Safety
    /// As for [`oxmpi_coll::block_on`].
    #[inline(always)]
    pub unsafe fn collective(&self, call: Call<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.typed_collective(ElementType::UNSTATED, call) }
    }

    /// As [`collective`](Self::collective), where ranks must agree on the `element` type.
    ///
    /// # Safety
    /// As for [`oxmpi_coll::block_on`].
    #[inline(always)]
    pub unsafe fn typed_collective(&self, element: ElementType, call: Call<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { oxmpi_coll::block_on(self, element, call) }
    }

    /// Starts a collective.
    ///
    /// # Safety
    /// As for [`oxmpi_coll::start`].
    #[inline(always)]
    pub unsafe fn start_collective(self: &Arc<Self>, call: Call<'_>) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_collective_as(None, ElementType::UNSTATED, call) }
    }

    /// See [`oxmpi_coll::reserve_persistent_tag`].
    pub fn reserve_persistent_tag(&self) -> i32 {
        oxmpi_coll::reserve_persistent_tag(self)
    }

    /// Starts a collective or, with a reserved `tag`, a run of a persistent one.
    ///
    /// # Safety
    /// As for [`oxmpi_coll::start`].
    #[inline(always)]
    pub unsafe fn start_collective_as(
        self: &Arc<Self>,
        tag: Option<i32>,
        element: ElementType,
        call: Call<'_>,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { oxmpi_coll::start(self.clone(), tag, element, call) }
    }

    /// Makes an inactive request that runs a collective each time that it is started.
    ///
    /// # Safety
    /// As for [`oxmpi_coll::persistent`].
    pub unsafe fn persistent_collective(self: &Arc<Self>, call: Call<'_>) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { oxmpi_coll::persistent(self.clone(), call) }
    }
}
