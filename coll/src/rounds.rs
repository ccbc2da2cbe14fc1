//! Algorithms that are nothing but a series of exchanges, as those for short messages are.
//!
//! Such an algorithm only describes its rounds. A blocking call then runs them as a plain loop, which
//! saves the few hundred instructions that a future spends on storing and reloading its state.

use std::marker::PhantomData;

use oxmpi_base::Result;
use oxmpi_pml::{Sink, Source};

use crate::team::{Leg, Team};
use crate::view::View;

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
    pub(crate) fn new(outgoing: Leg<'v>, incoming: Leg<'v>) -> Self {
        Self::with_sink(outgoing, incoming, incoming.1.sink())
    }

    /// With a `sink` that writes only the incoming view.
    #[inline(always)]
    pub(crate) fn with_sink((to, data): Leg<'v>, (from, _): Leg<'v>, sink: Sink) -> Self {
        Self { to, source: data.source(), from, sink, memory: PhantomData }
    }

    /// Messages without data.
    #[inline(always)]
    pub(crate) fn signal(to: usize, from: usize) -> Self {
        Self { to, source: Source::EMPTY, from, sink: Sink::EMPTY, memory: PhantomData }
    }
}

/// A rank's own block and its place in the result. It is copied once the first send is on its way.
#[derive(Clone, Copy)]
pub(crate) struct OwnBlock<'v> {
    pub(crate) from: View<'v>,
    pub(crate) to: View<'v>,
}

#[inline(always)]
fn settle(own: Option<OwnBlock<'_>>) {
    if let Some(OwnBlock { from, to }) = own {
        to.copy_from(from);
    }
}

/// A number of rounds, and what makes each from its index. They are made once, in order.
pub(crate) struct Rounds<F>(pub(crate) usize, pub(crate) F);

impl<'v, F: FnMut(usize) -> Round<'v>> Rounds<F> {
    pub(crate) async fn play(self, team: Team<'_>, mut own: Option<OwnBlock<'_>>) -> Result<()> {
        let Self(count, mut round) = self;
        for index in 0..count {
            let exchange = team.start(round(index));
            settle(own.take());
            exchange.await?;
        }
        settle(own);
        Ok(())
    }

    /// As [`play`](Self::play), but it blocks, in the MPI function `call`.
    #[inline(always)]
    pub(crate) fn play_now(
        self,
        call: &'static str,
        team: &Team<'_>,
        own: Option<OwnBlock<'_>>,
    ) -> Result<()> {
        let Self(count, mut round) = self;
        if count == 0 {
            settle(own);
            return Ok(());
        }
        // Outside the loop, the first round is compiled knowing its index.
        team.exchange_now(call, round(0), || settle(own))?;
        for index in 1..count {
            team.exchange_now(call, round(index), || {})?;
        }
        Ok(())
    }
}
