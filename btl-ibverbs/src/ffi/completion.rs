//! The completion queue, and the channel through which it wakes a sleeper.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use rdma_sys::*;

use super::{Device, Owned, check, text};

const BATCH: usize = 32;

/// A finished work request. If it failed, only `id` and `status` mean anything.
#[derive(Clone, Copy)]
pub struct Completion {
    pub id: u64,
    status: ibv_wc_status::Type,
    vendor_status: u32,
    pub queue_pair: u32,
    pub len: usize,
    pub immediate: Option<u32>,
}

impl Completion {
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.status != ibv_wc_status::IBV_WC_SUCCESS
    }

    /// Whether the peer's death would explain the failure. Its adapter then stops answering, or
    /// refuses a write because the kernel happened to free its regions before its queue pairs.
    pub fn suggests_a_lost_peer(&self) -> bool {
        use ibv_wc_status::*;
        let remote = [IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR, IBV_WC_REM_INV_REQ_ERR];
        self.status == IBV_WC_RETRY_EXC_ERR || remote.contains(&self.status)
    }

    pub fn describe(&self, device: &Device) -> String {
        // SAFETY: every status has a static name.
        let name = unsafe { text((device.library.ibv_wc_status_str)(self.status)) };
        format!("{name} (status {}, vendor status {:#x})", self.status, self.vendor_status)
    }
}

pub struct CompletionQueue {
    pub(super) raw: Owned<ibv_cq>,
    channel: Owned<ibv_comp_channel>,
    device: Arc<Device>,
    batch: Box<[MaybeUninit<ibv_wc>; BATCH]>,
    /// The part of `batch` that has been fetched but not taken.
    fetched: std::ops::Range<usize>,
}

impl CompletionQueue {
    pub fn new(device: &Arc<Device>, entries: usize) -> io::Result<Self> {
        let (library, context) = (device.library, device.context.as_ptr());
        // SAFETY: the queue is destroyed before its channel, and both before the device.
        let (raw, channel) = unsafe {
            let channel = (library.ibv_create_comp_channel)(context);
            let channel = Owned::new(channel, library.ibv_destroy_comp_channel)?;
            let raw =
                (library.ibv_create_cq)(context, entries as i32, null_mut(), channel.as_ptr(), 0);
            (Owned::new(raw, library.ibv_destroy_cq)?, channel)
        };
        let batch = Box::new([const { MaybeUninit::zeroed() }; BATCH]);
        let queue = Self { raw, channel, device: Arc::clone(device), batch, fetched: 0..0 };
        rustix::io::ioctl_fionbio(queue.descriptor(), true)?;
        Ok(queue)
    }

    /// Fetches a batch unless some of the last is left, and says whether there is anything to take.
    #[inline]
    pub fn fetch(&mut self) -> io::Result<bool> {
        if self.fetched.is_empty() {
            let batch = self.batch.as_mut_ptr().cast();
            // SAFETY: the queue is alive, and `batch` has room for that many.
            let count = unsafe { ibv_poll_cq(self.raw.as_ptr(), BATCH as i32, batch) };
            self.fetched =
                0..count.try_into().map_err(|_| io::Error::from_raw_os_error(libc::EIO))?;
        }
        Ok(!self.fetched.is_empty())
    }

    #[inline]
    pub fn take(&mut self) -> Option<Completion> {
        // SAFETY: entries are plain numbers, zeroed at first.
        let entry = unsafe { self.batch[self.fetched.next()?].assume_init_ref() };
        // SAFETY: both members of the union are numbers.
        let immediate = u32::from_be(unsafe { entry.imm_data_invalidated_rkey_union.imm_data });
        Some(Completion {
            id: entry.wr_id,
            status: entry.status,
            vendor_status: entry.vendor_err,
            queue_pair: entry.qp_num,
            len: entry.byte_len as usize,
            immediate: (entry.wc_flags & ibv_wc_flags::IBV_WC_WITH_IMM.0 != 0).then_some(immediate),
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps it open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.as_ptr()).fd) }
    }

    /// Has the next completion, but none that is there already, make the descriptor readable.
    pub fn request_wake_up(&self) -> io::Result<()> {
        // SAFETY: the queue is alive.
        check(unsafe { ibv_req_notify_cq(self.raw.as_ptr(), 0) })
    }

    pub fn consume_wake_ups(&self) {
        let (library, mut queue, mut context) = (self.device.library, null_mut(), null_mut());
        // SAFETY: the channel is alive, and each event names our queue.
        unsafe {
            while (library.ibv_get_cq_event)(self.channel.as_ptr(), &mut queue, &mut context) == 0 {
                (library.ibv_ack_cq_events)(queue, 1);
            }
        }
    }
}
