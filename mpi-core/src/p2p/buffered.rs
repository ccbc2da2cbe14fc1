//! Buffered sends.

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_btl::Rank;
use oxmpi_pml::{Label, Source};
use oxmpi_progress::Transfer;

use super::packed::Packed;
use crate::Comm;

impl Comm {
    /// # Safety
    /// The source is readable.
    #[inline(never)]
    pub(super) unsafe fn send_buffered(
        &self,
        to: Rank,
        label: Label,
        source: Source,
    ) -> Result<()> {
        let (runtime, progress) = (self.runtime(), self.runtime().engine());
        let account = self.send_buffer().account().or_else(|| runtime.send_buffer().account());
        let of_sessions = || {
            runtime
                .users()
                .send_buffers
                .iter()
                .filter_map(|it| it.account())
                .max_by_key(|it| it.room())
        };
        let account = account.or_else(of_sessions).ok_or_else(|| {
            Error::new(ErrorKind::Buffer, "a buffered send needs a buffer: attach one first")
        })?;
        let reservation = account.clone().reserve(progress, source.len()).or_else(|_| {
            progress.progress();
            account.reserve(progress, source.len())
        })?;
        // SAFETY: the caller's promise.
        let copy = unsafe { Packed::new(source) }?;
        let engine = progress.clone();
        let send = async move {
            let _reservation = reservation;
            // SAFETY: the copy outlives the transfer.
            unsafe { Transfer::send(&engine, to, label, copy.buffer().source()) }.await.map(drop)
        };
        // SAFETY: all that the future holds is `Send`.
        progress.free(unsafe { progress.spawn("MPI_Bsend", self.context(), send) })
    }
}
