//! A thread's floating-point mode: its rounding, and whether it flushes subnormal numbers to zero.
//!
//! Programs change theirs, and a reduction must give the same bits whichever thread applies it.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

#[cfg(target_arch = "x86_64")]
#[inline]
pub(super) fn mode() -> u64 {
    let mut mxcsr = 0_u32;
    // SAFETY: it stores four bytes there.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
    mxcsr.into()
}

/// # Safety
/// It came from [`mode`]. Only reductions compute with floats on this thread, as they would on that one.
#[cfg(target_arch = "x86_64")]
pub(super) unsafe fn set_mode(mode: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack, readonly)) };
}

#[cfg(target_arch = "aarch64")]
#[inline]
pub(super) fn mode() -> u64 {
    let fpcr;
    // SAFETY: it only reads a register.
    unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nomem, nostack, preserves_flags)) };
    fpcr
}

/// # Safety
/// It came from [`mode`]. Only reductions compute with floats on this thread, as they would on that one.
#[cfg(target_arch = "aarch64")]
pub(super) unsafe fn set_mode(mode: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nomem, nostack)) };
}

/// Elsewhere the background thread keeps the mode that the program had at start-up.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn mode() -> u64 {
    0
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) unsafe fn set_mode(_: u64) {}
