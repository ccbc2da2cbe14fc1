//! CPU affinity, for any number of CPUs: `cpu_set_t` stops at 1,024.

use std::ffi::c_ulong;
use std::io;

const BITS: usize = c_ulong::BITS as usize;
/// Twice the most that Linux can be built for.
pub const MOST_CPUS: usize = 16_384;

/// A set of CPUs as the kernel takes it.
pub struct Mask(Vec<c_ulong>);

impl Mask {
    /// The set of `cpus`.
    pub fn of(cpus: &[usize]) -> Self {
        let mut words = vec![0; cpus.iter().max().map_or(1, |last| last / BITS + 1)];
        cpus.iter().for_each(|cpu| words[cpu / BITS] |= 1 << (cpu % BITS));
        Self(words)
    }

    /// Confines this process. It is safe between `fork` and `exec`.
    pub fn apply(&self) -> io::Result<()> {
        let bytes = size_of_val(self.0.as_slice());
        // SAFETY: the kernel reads `bytes` bytes, which the vector holds.
        match unsafe { libc::sched_setaffinity(0, bytes, self.0.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// The CPUs that this process may use, in ascending order.
pub fn allowed() -> crate::Result<Vec<usize>> {
    let mut words: [c_ulong; _] = [0; MOST_CPUS / BITS];
    // SAFETY: the kernel writes no more than the size of the array.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&words), words.as_mut_ptr().cast()) } != 0 {
        let cause = super::cause(io::Error::last_os_error());
        return Err(format!("cannot learn which CPUs may be used: {cause}"));
    }
    let used = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
    Ok((0..used * BITS).filter(|cpu| words[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect())
}
