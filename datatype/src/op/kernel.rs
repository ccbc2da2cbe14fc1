//! The loops of the predefined reductions, compiled once for each width of vector.
//!
//! Every unsafe function here has the contract of [`Combine`](oxmpi_btl::Combine).

use std::mem::MaybeUninit;
use std::ptr;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::operation::Operation;

/// A cache line, and the widest vector.
const BLOCK: usize = 64;

/// One element at a time.
#[inline(always)]
pub(super) unsafe extern "C" fn scalar<T: Copy, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for at in 0..len / size_of::<T>() {
        // SAFETY: the element lies within `len`, and both inputs are read before it is written.
        unsafe {
            let value = O::combine(left.add(at).read_unaligned(), right.add(at).read_unaligned());
            out.add(at).write_unaligned(value);
        }
    }
}

/// With the widest vectors that this CPU has.
pub(super) unsafe extern "C" fn vector<T: Copy, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if len == size_of::<T>() {
            scalar::<T, O>(left, right, out, size_of::<T>());
        } else {
            at_width::<T, O>(Width::widest(), left, right, out, len);
        }
    }
}

/// For `f16`: converts whole slices, for which `half` uses vector instructions, and combines them
/// as `f32`.
pub(super) unsafe extern "C" fn float16<O: Operation<f32>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    const CHUNK: usize = 256;
    let (mut halves, mut singles) = ([f16::ZERO; CHUNK], [[0.0_f32; CHUNK]; 2]);
    for at in (0..len).step_by(size_of_val(&halves)) {
        let halves = &mut halves[..CHUNK.min((len - at) / size_of::<f16>())];
        let [lefts, rights] = singles.each_mut().map(|singles| &mut singles[..halves.len()]);
        let bytes = size_of_val(halves);
        // SAFETY: the chunk lies within `len`, and both inputs are read before it is written. The
        // two slices of `f32` have one length.
        unsafe {
            for (input, singles) in [(left, &mut *lefts), (right, &mut *rights)] {
                ptr::copy_nonoverlapping(input.add(at), halves.as_mut_ptr().cast(), bytes);
                halves.convert_to_f32_slice(singles);
            }
            let results = rights.as_mut_ptr().cast();
            vector::<f32, O>(lefts.as_ptr().cast(), results, results, 2 * bytes);
            halves.convert_from_f32_slice(rights);
            ptr::copy_nonoverlapping(halves.as_ptr().cast(), out.add(at), bytes);
        }
    }
}

/// The sets of vector instructions, each implying those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    /// What the target always has: SSE2 or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Width {
    #[inline]
    fn widest() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            let has_512 =
                is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq");
            return if has_512 { Self::Avx512 } else { Self::Avx2 };
        }
        Self::Baseline
    }
}

/// The CPU must have `width`.
#[inline(always)]
unsafe fn at_width<T: Copy, O: Operation<T>>(
    width: Width,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    macro_rules! compiled {
        ($($attribute:meta),*) => {{
            $(#[$attribute])*
            unsafe fn kernel<T: Copy, O: Operation<T>>(
                left: *const u8,
                right: *const u8,
                out: *mut u8,
                len: usize,
            ) {
                // SAFETY: the caller's promise.
                unsafe { blocks::<T, O>(left, right, out, len) }
            }
            // SAFETY: the caller's promise, which covers the instructions too.
            unsafe { kernel::<T, O>(left, right, out, len) }
        }};
    }
    match width {
        Width::Baseline => compiled!(inline(never)),
        #[cfg(target_arch = "x86_64")]
        Width::Avx2 => compiled!(target_feature(enable = "avx2")),
        #[cfg(target_arch = "x86_64")]
        Width::Avx512 => compiled!(target_feature(enable = "avx512bw,avx512dq")),
    }
}

#[inline(always)]
unsafe fn blocks<T: Copy, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    const { assert!(BLOCK.is_multiple_of(size_of::<T>())) };
    let mut at = 0;
    // SAFETY: the blocks and the rest tile `len`, and each holds whole elements.
    unsafe {
        // Unrolled, since the loop's own instructions count on a core that another thread shares.
        while at != len - len % (4 * BLOCK) {
            for at in [at, at + BLOCK, at + 2 * BLOCK, at + 3 * BLOCK] {
                block::<T, O>(left.add(at), right.add(at), out.add(at));
            }
            at += 4 * BLOCK;
        }
        while len - at >= BLOCK {
            block::<T, O>(left.add(at), right.add(at), out.add(at));
            at += BLOCK;
        }
        scalar::<T, O>(left.add(at), right.add(at), out.add(at), len % BLOCK);
    }
}

/// Reads a whole block before writing any of it, so it can be vectorised though `out` is an input.
#[inline(always)]
unsafe fn block<T: Copy, O: Operation<T>>(left: *const u8, right: *const u8, out: *mut u8) {
    let mut results = MaybeUninit::<[u8; BLOCK]>::uninit();
    // SAFETY: the caller's promise, for one block.
    unsafe {
        scalar::<T, O>(left, right, results.as_mut_ptr().cast(), BLOCK);
        ptr::copy_nonoverlapping(results.as_ptr().cast(), out, BLOCK);
        // Stops the compiler from vectorising across blocks, with gathers and scatters.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        std::arch::asm!("", options(nostack, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::number::{Bfloat16, Complex};
    use crate::op::operation::{Lxor, Max, Min, Prod, Sum};

    fn check<T: Copy, O: Operation<T>>() {
        const LEN: usize = 257 * BLOCK + 48;
        // Few distinct bytes make for ties, zeros of both signs, infinities and NaNs.
        let mut rng = fastrand::Rng::with_seed(0);
        let mut byte = |_| rng.choice([0, 0, 0x80, 0xff, 0x7f, 0x3c]).unwrap();
        let [left, right]: [[u8; LEN]; 2] = [(); 2].map(|()| std::array::from_fn(&mut byte));
        let (mut expected, mut out) = ([0; LEN], [0; LEN]);
        // SAFETY: each buffer has `LEN` bytes.
        unsafe { scalar::<T, O>(left.as_ptr(), right.as_ptr(), expected.as_mut_ptr(), LEN) };
        let widths = [
            Width::Baseline,
            #[cfg(target_arch = "x86_64")]
            Width::Avx2,
            #[cfg(target_arch = "x86_64")]
            Width::Avx512,
        ];
        for width in widths.into_iter().filter(|&width| width <= Width::widest()) {
            // SAFETY: likewise, and the CPU has this width.
            unsafe {
                at_width::<T, O>(width, left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), LEN)
            };
            assert!(out == expected, "{width:?}, {}", std::any::type_name::<(T, O)>());
        }
    }

    #[test]
    fn every_width_that_this_cpu_has_gives_the_scalar_loops_bits() {
        macro_rules! check {
            ($($number:ty),*) => {$(
                check::<$number, Sum>();
                check::<$number, Prod>();
                check::<$number, Min>();
                check::<$number, Max>();
            )*};
        }
        check!(i8, u16, i32, u64, Bfloat16, f32, f64);
        check::<u32, Lxor>();
        check::<Complex<f32>, Prod>();
        check::<Complex<f64>, Prod>();
    }
}
