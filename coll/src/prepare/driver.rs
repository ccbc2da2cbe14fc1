//! What becomes of a call whose arguments are good.

use oxmpi_base::Result;

use crate::communicator::Communicator;
use crate::signature::Kind;

/// Runs a call, or hands it on.
///
/// It is given each algorithm's own future, so a blocking call builds only the one that it runs.
pub(crate) trait Driver<'a> {
    type Output;

    /// For a driver that blocks, the output of a call that has been run without a future.
    const DONE: Option<Self::Output>;

    /// The tag of the call's messages. This is asked at most once.
    fn tag(&self, comm: &Communicator) -> i32;

    /// Making the `work` may start it, so a driver that only checks does not.
    fn drive<F: Future<Output = Result<()>> + 'a>(
        self,
        comm: &Communicator,
        kind: Kind,
        work: impl FnOnce() -> F,
    ) -> Result<Self::Output>;
}
