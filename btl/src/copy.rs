//! Copying bytes: `memcpy`, but for the cases in which it is slow.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use oxmpi_tuning::copy::Copying;

// These belong to the process, as `memcpy` does. Any mix of their values copies correctly.
static UNCACHED_FROM: AtomicUsize = AtomicUsize::new(Copying::DEFAULT.uncached_from);
/// The shortest copy that does not use `memcpy`.
static BY_LINES_FROM: AtomicUsize = AtomicUsize::new(Copying::DEFAULT.uncached_from);
static AVOIDS_ALIASING: AtomicBool = AtomicBool::new(false);

/// Makes this process copy by `rules`. Until then, no rule for a kind of processor applies.
pub fn tune_copies(rules: &Copying) {
    UNCACHED_FROM.store(rules.uncached_from, Relaxed);
    BY_LINES_FROM.store(rules.uncached_from.min(rules.vector_from_here()), Relaxed);
    AVOIDS_ALIASING.store(rules.avoids_aliasing_here(), Relaxed);
}

/// The shortest message that is stored past the cache.
#[inline]
pub fn uncached_from() -> usize {
    UNCACHED_FROM.load(Relaxed)
}

/// Whether `rep movsb`, which the kernel copies with, would crawl between these addresses.
///
/// If the target is a few bytes further into its page than the source, Zen 3 takes the two for
/// overlapping, and copies at 3 GB/s instead of 30 to 90.
#[inline]
pub fn defeats_string_copy(from: usize, to: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % 4096)) && AVOIDS_ALIASING.load(Relaxed)
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Copies `N..=2 * N` bytes as two moves that may overlap, since a call would cost more.
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len >= N`, so both moves lie within the caller's ranges.
        unsafe {
            ptr::copy_nonoverlapping(from, to, N);
            ptr::copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
        }
    }
    // SAFETY: the caller vouches for `len` bytes, and each arm's `N` is at most `len`.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            0 => {}
            4..=7 => both_ends::<4>(from, to, len),
            17..=32 => both_ends::<16>(from, to, len),
            _ => copy_any(from, to, len),
        }
    }
}

#[inline(never)]
unsafe fn copy_any(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len < BY_LINES_FROM.load(Relaxed) {
            ptr::copy_nonoverlapping(from, to, len);
        } else if len < uncached_from() {
            by_lines::<false>(from, to, len);
        } else {
            by_lines::<true>(from, to, len);
        }
    }
}

/// Copies a line of the target at a time. `PAST_CACHE`, it does not read those lines first.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(never)]
pub(crate) unsafe fn by_lines<const PAST_CACHE: bool>(from: *const u8, to: *mut u8, len: usize) {
    const LINE: usize = 64;
    let head = (to.addr().wrapping_neg() % LINE).min(len);
    let tail = head + (len - head) / LINE * LINE;
    // SAFETY: the three parts divide the caller's ranges, and the middle one's target is whole lines.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        if tail > head {
            whole_lines::<PAST_CACHE>(from.add(head), to.add(head), tail - head);
        }
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), len - tail);
    }
}

/// In assembly, since the bytes need not be initialised, as the values of intrinsics must be.
#[cfg(target_arch = "x86_64")]
unsafe fn whole_lines<const PAST_CACHE: bool>(from: *const u8, to: *mut u8, len: usize) {
    macro_rules! storing_with {
        ($store:literal, $finally:literal) => {
            std::arch::asm!(
                "2:",
                "vmovups ymm0, [rsi + rcx]",
                "vmovups ymm1, [rsi + rcx + 32]",
                concat!($store, " [rdi + rcx], ymm0"),
                concat!($store, " [rdi + rcx + 32], ymm1"),
                "add rcx, 64",
                "jnz 2b",
                "vzeroupper",
                $finally,
                in("rsi") from.add(len),
                in("rdi") to.add(len),
                in("rcx") len.wrapping_neg(),
                clobber_abi("C"),
                options(nostack),
            )
        };
    }
    // SAFETY: the target is one or more whole lines. The fence orders the streaming stores before
    // whatever publishes them, as plain ones would be.
    unsafe {
        match is_x86_feature_detected!("avx") {
            true if PAST_CACHE => storing_with!("vmovntps", "sfence"),
            true => storing_with!("vmovaps", ""),
            false => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn whole_lines<const PAST_CACHE: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Copier = unsafe fn(*const u8, *mut u8, usize);

    /// Copies to `skew` bytes further into a page than the source is.
    fn check(copier: Copier, len: usize, start: usize, skew: usize) {
        let source: Vec<u8> = (0..start + len).map(|at| (at % 251) as u8 + 1).collect();
        let (source, mut target) = (&source[start..], vec![0_u8; len + 8192]);
        let at = (source.as_ptr().addr() + skew).wrapping_sub(target.as_ptr().addr()) % 4096;
        // SAFETY: both ranges lie within their vectors.
        unsafe { copier(source.as_ptr(), target.as_mut_ptr().add(at), len) };
        assert!(target[at..at + len] == *source, "{len} bytes from {start}, skewed by {skew}");
        assert!(target[..at].iter().chain(&target[at + len..]).all(|&byte| byte == 0));
    }

    #[test]
    fn every_way_copies_exactly_its_bytes_at_any_length_and_alignment() {
        tune_copies(&Copying { vector_from: Some(2048), ..Copying::DEFAULT });
        for copier in [copy as Copier, by_lines::<false>, by_lines::<true>] {
            for len in (0..200).chain(2047..2048 + 65) {
                for skew in [0, 1, 16, 31, 32, 4095] {
                    check(copier, len, len % 67, skew);
                }
            }
        }
        check(copy, uncached_from() + 77, 3, 4);
    }
}
