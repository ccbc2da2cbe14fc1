//! The orderly end of a rank.

use oxmpi_btl::Rank;
use oxmpi_pml::{Label, Sink, Source};

use super::{Awaited, Runtime};
use crate::Result;
use crate::diagnosis;

const CALL: &str = "MPI_Finalize";
/// The children of each rank in the tree that the count goes over.
const FAN: u64 = 8;

impl Runtime {
    /// The context of finalizing, which belongs to no communicator.
    pub const FINALIZE_CONTEXT: u64 = u64::MAX;

    /// Waits until every rank has called this and every message has arrived, and leaves the job.
    /// After it, only memory may be allocated and freed.
    pub fn finalize(&self) -> Result<()> {
        self.enter().engine.stop_crediting();
        let is_drained = || self.look().engine.is_drained().then_some(());
        self.wait_until(CALL, Awaited::Departure, is_drained);
        self.block_on(CALL, Self::FINALIZE_CONTEXT, self.quiesce())?;
        let verdict = diagnosis::at_finalize(self);
        // Other threads have left, so nothing is armed, and a look is as good as entering.
        let is_closed = || self.survive(self.look().engine.close()).then_some(());
        self.wait_until(CALL, Awaited::Departure, is_closed);
        if let Some(launcher) = self.launcher() {
            launcher.leave()?;
        }
        verdict
    }

    /// Ends once no message is in flight in the whole job. No rank sends a new one by now, so the
    /// sum of those sent less those arrived only falls, and 0 is final.
    pub async fn quiesce(&self) -> Result<()> {
        let rank = u64::from(self.rank());
        let parent = rank.checked_sub(1).map(|before| (before / FAN) as Rank);
        let children = rank * FAN + 1..(rank * FAN + FAN + 1).min(self.size().into());
        let children = || children.clone().map(|child| child as Rank);
        loop {
            // This round's messages from the children are in this rank's balance, but were sent
            // after theirs were taken. Those of earlier rounds are in both.
            let mut in_flight = 0;
            for child in children() {
                in_flight += self.hear(child).await? + 1;
            }
            in_flight += self.look().engine.message_balance();
            if let Some(parent) = parent {
                self.tell(parent, in_flight).await?;
                in_flight = self.hear(parent).await?;
            }
            for child in children() {
                self.tell(child, in_flight).await?;
            }
            if in_flight <= 0 {
                return Ok(());
            }
        }
    }

    async fn tell(&self, to: Rank, number: i64) -> Result<()> {
        let bytes = number.to_le_bytes();
        // SAFETY: the bytes outlive the transfer.
        unsafe { self.post_send(to, LABEL, Source::bytes(bytes.as_ptr(), 8)) }.await.map(drop)
    }

    async fn hear(&self, from: Rank) -> Result<i64> {
        let mut bytes = [0; 8];
        // SAFETY: the bytes outlive the transfer, and are not used meanwhile.
        unsafe { self.post_recv(from, LABEL, Sink::bytes(bytes.as_mut_ptr(), 8)) }.await?;
        Ok(i64::from_le_bytes(bytes))
    }
}

const LABEL: Label = Label { context: Runtime::FINALIZE_CONTEXT, tag: 0, signature: 0 };
