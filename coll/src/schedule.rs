//! Algorithms that are nothing but a series of exchanges, as those for short messages are.
//!
//! Such an algorithm only describes its rounds. A blocking call then runs them as a plain loop, which
//! saves the few hundred instructions that a future spends on storing and reloading its state.

use oxmpi_base::Result;

use crate::round::Round;
use crate::team::Team;
use crate::view::View;

/// A rank's own block and its place in the result. It is copied once the first send is on its way.
#[derive(Clone, Copy)]
pub(crate) struct OwnBlock<'v> {
    pub(crate) from: View<'v>,
    pub(crate) to: View<'v>,
}

#[inline(always)]
fn copy_own(own: Option<OwnBlock<'_>>) {
    if let Some(OwnBlock { from, to }) = own {
        to.copy_from(from);
    }
}

/// A number of rounds, and what makes each from its index. They are made once, in order.
pub(crate) struct Schedule<F>(pub(crate) usize, pub(crate) F);

impl<'v, F: FnMut(usize) -> Round<'v>> Schedule<F> {
    /// Starts the first round now, so that it travels while the future is being stored.
    #[inline(always)]
    pub(crate) fn run<'a>(
        self,
        team: Team<'a>,
        own: Option<OwnBlock<'_>>,
    ) -> impl Future<Output = Result<()>> + use<'a, 'v, F> {
        let Self(count, mut round) = self;
        let first = (count > 0).then(|| team.start(round(0)));
        copy_own(own);
        async move {
            if let Some(first) = first {
                first.await?;
            }
            for index in 1..count {
                team.start(round(index)).await?;
            }
            Ok(())
        }
    }

    /// As [`run`](Self::run), but it blocks, in the MPI function `call`.
    #[inline(always)]
    pub(crate) fn run_blocking(
        self,
        call: &'static str,
        team: &Team<'_>,
        own: Option<OwnBlock<'_>>,
    ) -> Result<()> {
        let Self(count, mut round) = self;
        if count == 0 {
            copy_own(own);
            return Ok(());
        }
        // Outside the loop, the first round is compiled knowing its index.
        team.exchange_blocking(call, round(0), || copy_own(own))?;
        for index in 1..count {
            team.exchange_blocking(call, round(index), || {})?;
        }
        Ok(())
    }
}
