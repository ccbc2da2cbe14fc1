//! Makes a system call of this thread, and of the threads and processes that it starts, do nothing.
//!
//! With seccomp, a test can disable a mechanism for which the library has no setting.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// As on a kernel built without it.
pub fn remove_userfaultfd() {
    stub_syscall(&[(0, libc::SYS_userfaultfd as u32)], libc::ENOSYS);
}

/// As in a container that allows neither cross-memory attach nor `membarrier`.
pub fn confine() {
    for call in [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_membarrier] {
        stub_syscall(&[(0, call as u32)], libc::EPERM);
    }
}

/// Memory appears to be watched, and to stay so, but no event ever comes.
pub fn take_out_invalidation() {
    const UFFDIO_REGISTER: u32 = 0xc020_aa00;
    const UFFDIO_CONTINUE: u32 = 0xc020_aa07;
    let second_argument = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 8;
    stub_syscall(&[(0, libc::SYS_ioctl as u32), (second_argument, UFFDIO_REGISTER)], 0);
    stub_syscall(&[(0, libc::SYS_ioctl as u32), (second_argument, UFFDIO_CONTINUE)], libc::EINVAL);
}

/// Gives `errno` for each call that has all these values at these offsets of its `seccomp_data`.
fn stub_syscall(conditions: &[(u32, u32)], errno: i32) {
    let step =
        |code: u32, k, skip_unless| sock_filter { code: code as u16, jt: 0, jf: skip_unless, k };
    let mut steps = Vec::new();
    for (remaining, &(offset, value)) in (0..conditions.len() as u8).rev().zip(conditions) {
        steps.push(step(BPF_LD | BPF_W | BPF_ABS, offset, 0));
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, value, 2 * remaining + 1));
    }
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | errno as u32, 0));
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the program lasts for the call.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(status, 0);
}
