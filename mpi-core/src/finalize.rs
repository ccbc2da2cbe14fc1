//! Finding the moment when no message is in flight in the whole job.

use oxmpi_base::{Result, context};
use oxmpi_btl::Rank;
use oxmpi_pml::{Label, Sink, Source};
use oxmpi_progress::{Progress, Transfer};

/// The children of each rank in the tree that the count goes over.
const RADIX: u64 = 8;
const LABEL: Label = Label { context: context::FINALIZE, tag: 0, signature: 0 };

/// Ends once no message is in flight. No rank sends a new one by now, so the sum of those sent less
/// those arrived only falls, and 0 is final.
pub(crate) async fn quiesce(progress: &Progress, rank: Rank, size: u32) -> Result<()> {
    let rank = u64::from(rank);
    let parent = rank.checked_sub(1).map(|before| (before / RADIX) as Rank);
    let children = rank * RADIX + 1..(rank * RADIX + RADIX + 1).min(size.into());
    let children = || children.clone().map(|child| child as Rank);
    loop {
        // This round's messages from the children are in this rank's balance, but were sent after
        // theirs were taken. Those of earlier rounds are in both.
        let mut in_flight = 0;
        for child in children() {
            in_flight += receive(progress, child).await? + 1;
        }
        in_flight += progress.message_balance();
        if let Some(parent) = parent {
            send(progress, parent, in_flight).await?;
            in_flight = receive(progress, parent).await?;
        }
        for child in children() {
            send(progress, child, in_flight).await?;
        }
        if in_flight <= 0 {
            return Ok(());
        }
    }
}

async fn send(progress: &Progress, to: Rank, number: i64) -> Result<()> {
    let bytes = number.to_le_bytes();
    // SAFETY: the bytes outlive the transfer.
    unsafe { Transfer::send(progress, to, LABEL, Source::bytes(bytes.as_ptr(), 8)) }.await.map(drop)
}

async fn receive(progress: &Progress, from: Rank) -> Result<i64> {
    let mut bytes = [0; 8];
    // SAFETY: the bytes outlive the transfer, and are not used meanwhile.
    unsafe { Transfer::receive(progress, from, LABEL, Sink::bytes(bytes.as_mut_ptr(), 8)) }.await?;
    Ok(i64::from_le_bytes(bytes))
}
