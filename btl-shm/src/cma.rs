//! Cross-memory attach: the kernel copies straight into another rank's memory.
//!
//! That is one copy instead of two, but at about half of `memcpy`'s speed. It can win for long
//! messages, because the two ranks can each copy half at once, and no byte crosses between their
//! caches twice.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};

use libc::{c_ulong, iovec};
use oxmpi_btl::RawBytesMut;
use oxmpi_btl::settings::Setting;
use rustix::process::{PTracer, Pid, set_ptracer};

pub(crate) const SETTING: Setting = Setting {
    name: "OXMPI_SHM_CMA",
    default: "on",
    help: "Whether long messages within a node are copied by the kernel, where that is allowed and is \
           fastest. Off, they go in pieces, and no methods are compared.",
};

/// Proves which process a rank is. In another PID namespace, its id may name another process.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ProcessIdentity {
    process: AtomicI32,
    /// The address, in the rank's private memory, of a copy of `secret`.
    address: AtomicU64,
    secret: AtomicU64,
}

impl ProcessIdentity {
    /// `secret` stays where it is for as long as the rank takes transfers.
    pub(crate) fn publish(&self, secret: &u64) {
        self.secret.store(*secret, Relaxed);
        self.address.store(std::ptr::from_ref(secret).expose_provenance() as u64, Relaxed);
        self.process.store(std::process::id() as i32, Release);
    }

    /// The rank's process, if this one may reach into it.
    pub(crate) fn probe(&self) -> Option<Process> {
        let (process, mut found) = (Process(self.process.load(Acquire)), 0_u64);
        // SAFETY: `found` is 8 bytes, for which any value is valid.
        let room = &mut unsafe { RawBytesMut::new((&raw mut found).cast(), 8) };
        let is_read = process.read(self.address.load(Relaxed), room);
        (is_read && found == self.secret.load(Relaxed)).then_some(process)
    }
}

/// Another rank's process, whose memory this one can reach.
#[derive(Clone, Copy)]
pub struct Process(pub i32);

/// `process_vm_readv` or `process_vm_writev`.
type Call =
    unsafe extern "C" fn(i32, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

impl Process {
    /// Copies `len` bytes from `source` to `target` in that process, and says whether all went.
    ///
    /// # Safety
    /// The process has given up that range to this one.
    pub unsafe fn write(self, source: *const u8, target: u64, len: usize) -> bool {
        // SAFETY: the caller's promise. The kernel checks the source.
        unsafe { self.copy(libc::process_vm_writev, source.cast_mut(), target, len) }
    }

    /// Fills `room` from `source` in that process, and says whether all came.
    pub fn read(self, source: u64, room: &mut RawBytesMut<'_>) -> bool {
        // SAFETY: the room is writable, and the kernel checks the source.
        unsafe { self.copy(libc::process_vm_readv, room.as_mut_ptr(), source, room.len()) }
    }

    unsafe fn copy(self, call: Call, here: *mut u8, there: u64, len: usize) -> bool {
        let mut done = 0;
        // One call moves less than 2 GiB.
        while done < len {
            let span = |start: *mut u8| iovec {
                iov_base: start.wrapping_add(done).cast(),
                iov_len: len - done,
            };
            let (local, remote) =
                (span(here), span(std::ptr::without_provenance_mut(there as usize)));
            // SAFETY: the caller vouches for the range that is written.
            match unsafe { call(self.0, &local, 1, &remote, 1, 0) } {
                ..=0 => return false,
                copied => done += copied as usize,
            }
        }
        true
    }
}

pub(crate) fn admit_descendants_of(launcher: u32) {
    if let Some(launcher) = i32::try_from(launcher).ok().and_then(Pid::from_raw) {
        // Without Yama it fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(launcher));
    }
}

/// Whether the kernel would allow it between ranks, as far as one process can tell.
pub(crate) fn describe() -> String {
    let (identity, secret) = (ProcessIdentity::default(), 1);
    identity.publish(&secret);
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match (identity.probe(), scope.trim()) {
        (None, _) => "CMA is denied, so long messages take the pipelined copy".into(),
        (_, "" | "0" | "1") => "CMA is allowed".into(),
        (_, scope) => {
            format!("CMA needs CAP_SYS_PTRACE, since kernel.yama.ptrace_scope is {scope}")
        }
    }
}
