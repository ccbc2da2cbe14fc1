//! Cross-memory attach: the kernel copies straight into another rank's memory.
//!
//! That is one copy instead of two, but a slow one, on one core. It wins where ranks outnumber
//! cores, since a pipeline needs both ranks to be running.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};

use oxmpi_btl::Fault;
use oxmpi_btl::settings::{Setting, Settings};

pub(crate) const SETTING: Setting = Setting {
    name: "OXMPI_SHM_CMA",
    default: "auto",
    help: "Whether long messages within a node are copied by the kernel, where that is allowed: \
           on, off, or auto for when ranks outnumber CPUs.",
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    Auto,
    On,
    Off,
}

impl Policy {
    pub(crate) fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        settings.choice(&SETTING, &[("auto", Self::Auto), ("on", Self::On), ("off", Self::Off)])
    }
}

/// Proves which process a rank is. In another PID namespace, its id may name a stranger.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Badge {
    process: AtomicI32,
    /// The address, in the rank's private memory, of a copy of `secret`.
    address: AtomicU64,
    secret: AtomicU64,
}

impl Badge {
    /// `secret` stays where it is for as long as the rank takes transfers.
    pub(crate) fn issue(&self, secret: &u64) {
        self.secret.store(*secret, Relaxed);
        self.address.store(std::ptr::from_ref(secret).expose_provenance() as u64, Relaxed);
        self.process.store(std::process::id() as i32, Release);
    }

    /// The rank's process, if this one may reach into it.
    pub(crate) fn probe(&self) -> Option<Process> {
        let (id, mut found) = (self.process.load(Acquire), 0_u64);
        let local = span((&raw mut found).expose_provenance(), 8);
        let remote = span(self.address.load(Relaxed) as usize, 8);
        // SAFETY: the kernel writes only the 8 bytes of `found`.
        let read = unsafe { libc::process_vm_readv(id, &local, 1, &remote, 1, 0) };
        (read == 8 && found == self.secret.load(Relaxed)).then_some(Process(id))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Process(i32);

impl Process {
    /// Copies `len` bytes from `source` to `target` in that process, and says whether all went.
    ///
    /// # Safety
    /// The process has given up that range to this one.
    pub(crate) unsafe fn write(self, source: *const u8, target: usize, len: usize) -> bool {
        let mut done = 0;
        // One call moves less than 2 GiB.
        while done < len {
            let local = span(source.expose_provenance() + done, len - done);
            let remote = span(target.wrapping_add(done), len - done);
            // SAFETY: the caller's promise. The kernel checks the source.
            match unsafe { libc::process_vm_writev(self.0, &local, 1, &remote, 1, 0) } {
                ..=0 => return false,
                written => done += written as usize,
            }
        }
        true
    }
}

fn span(address: usize, len: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len: len }
}

/// Whether the kernel would allow it between ranks, as far as one process can tell.
pub(crate) fn describe() -> String {
    let (badge, secret) = (Badge::default(), 1);
    badge.issue(&secret);
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match (badge.probe(), scope.trim()) {
        (None, _) => "CMA is denied, so long messages take the pipelined copy".into(),
        (_, "" | "0") => "CMA is allowed".into(),
        (_, scope) => {
            format!("CMA needs CAP_SYS_PTRACE, since kernel.yama.ptrace_scope is {scope}")
        }
    }
}
