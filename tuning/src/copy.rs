//! When a copy does not go through the C library's `memcpy`.

use crate::parameter::parameters;

parameters! {
    /// Copying bytes. All of it concerns x86-64 only.
    pub struct Copying {
        /// A message of this length would not stay in a rank's share of the cache, and is stored past
        /// it.
        uncached_from: usize = 5 << 20,
        /// Copies of this length use a vector loop. By rule that is from 2K on AMD's Zen 3 and 4,
        /// where the C library would turn to a slower `rep movsb`, and never elsewhere.
        vector_from: Option<usize> = None,
        /// Whether to avoid kernel copies whose target is 1 to 31 bytes further into its page than
        /// their source. By rule that is on Zen 3 and 4: Zen 3 runs them at a tenth of its speed.
        avoid_aliasing: Option<bool> = None,
    }
}

impl Copying {
    /// `vector_from`, on this processor.
    pub fn vector_from_here(&self) -> usize {
        self.vector_from.unwrap_or(if is_zen_3_or_4() { 2 << 10 } else { usize::MAX })
    }

    /// `avoid_aliasing`, on this processor.
    pub fn avoids_aliasing_here(&self) -> bool {
        self.avoid_aliasing.unwrap_or_else(is_zen_3_or_4)
    }
}

#[cfg(target_arch = "x86_64")]
fn is_zen_3_or_4() -> bool {
    use std::arch::x86_64::__cpuid;
    // A virtual machine traps `cpuid`, so it is asked once.
    static ANSWER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        family == 0x19 && __cpuid(0).ebx.to_le_bytes() == *b"Auth"
    });
    *ANSWER
}

#[cfg(not(target_arch = "x86_64"))]
fn is_zen_3_or_4() -> bool {
    false
}
