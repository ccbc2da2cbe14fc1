//! Moving a cache line between cores before it is needed. A prefetch changes nothing that a program
//! can see, and on other architectures these do nothing.

macro_rules! prefetch {
    ($line:expr, $x86_64:literal, $aarch64:literal) => {{
        let _line = $line;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        // SAFETY: see the module.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!($x86_64, in(reg) _line, options(nostack, preserves_flags, readonly));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!($aarch64, in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }};
}

/// Starts taking a line from its last reader, so that writing it need not wait.
#[inline(always)]
pub fn for_writing<T>(line: *const T) {
    prefetch!(line, "prefetchw [{}]", "prfm pstl1keep, [{}]");
}

/// Starts fetching a line from its writer.
#[inline(always)]
pub fn for_reading<T>(line: *const T) {
    prefetch!(line, "prefetcht0 [{}]", "prfm pldl1keep, [{}]");
}
