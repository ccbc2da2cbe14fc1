//! One send and one receive that go together.

use std::marker::PhantomData;

use oxmpi_pml::{Sink, Source};

use crate::view::View;

/// A peer, and what goes to it or comes from it.
pub(crate) type PeerData<'v> = (usize, View<'v>);

/// One send and one receive, of memory that is valid for `'v`.
pub(crate) struct Round<'v> {
    pub(crate) to: usize,
    pub(crate) source: Source,
    pub(crate) from: usize,
    pub(crate) sink: Sink,
    memory: PhantomData<View<'v>>,
}

impl<'v> Round<'v> {
    #[inline(always)]
    pub(crate) fn new(outgoing: PeerData<'v>, incoming: PeerData<'v>) -> Self {
        Self::with_sink(outgoing, incoming, incoming.1.sink())
    }

    /// With a `sink` that writes only the incoming view.
    #[inline(always)]
    pub(crate) fn with_sink((to, data): PeerData<'v>, (from, _): PeerData<'v>, sink: Sink) -> Self {
        Self { to, source: data.source(), from, sink, memory: PhantomData }
    }

    /// Messages without data.
    #[inline(always)]
    pub(crate) fn signal(to: usize, from: usize) -> Self {
        Self { to, source: Source::EMPTY, from, sink: Sink::EMPTY, memory: PhantomData }
    }
}
