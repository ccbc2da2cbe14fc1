//! Signals, taken from a descriptor so that no handler runs.

use std::ffi::c_int;
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN};
use libc::{SIGURG, SIGUSR1, SIGUSR2};

/// Those that ask a job to end.
pub const ENDING: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];
/// Those that mean whatever the ranks make of them.
pub const PASSED_ON: [c_int; 5] = [SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGCONT];
/// Those that a batch system may send a job step for its ranks to act on.
pub const OF_STEPS: [c_int; 4] = [SIGUSR1, SIGUSR2, SIGALRM, SIGURG];
/// Those that the launcher acts on. With `SIGTTIN` blocked, a read in the background just fails.
const OWN: [c_int; 4] = [SIGCHLD, SIGQUIT, SIGTSTP, SIGTTIN];

/// The signals of whichever process reads it, so it serves on both sides of a fork.
pub struct Signals(OwnedFd);

impl Signals {
    /// Takes over every signal listed above, but for a `SIGHUP` that `nohup` has turned off.
    pub fn take() -> crate::Result<Self> {
        let all = ENDING.into_iter().chain(PASSED_ON).chain(OWN).chain(OF_STEPS.map(relayed));
        let taken: Vec<_> = all.filter(|&signal| signal != SIGHUP || !is_ignored(signal)).collect();
        let set = set_of(&taken);
        mask(libc::SIG_BLOCK, &set);
        // Children would inherit an ignored signal, and an ignored `SIGCHLD` loses their status.
        // SAFETY: the default action runs no code of ours.
        taken.iter().for_each(|&signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) });
        // SAFETY: the set is initialised.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => {
                Err(format!("cannot watch signals: {}", super::cause(io::Error::last_os_error())))
            }
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// The next signal that has arrived.
    pub fn next(&self) -> Option<c_int> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        let number = record[offset_of!(libc::signalfd_siginfo, ssi_signo)..].first_chunk()?;
        Some(c_int::from_ne_bytes(*number))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The real-time signal by which one process tells another that it got `signal`, of [`OF_STEPS`].
pub fn relayed(signal: c_int) -> c_int {
    libc::SIGRTMIN() + signal
}

/// Sends [`relayed`]`(signal)` to `process`.
pub fn relay(signal: c_int, process: rustix::process::Pid) {
    // SAFETY: it takes only numbers.
    unsafe { libc::kill(process.as_raw_pid(), relayed(signal)) };
}

/// Lets every signal through again. It is safe between `fork` and `exec`.
pub fn unblock_all() {
    mask(libc::SIG_SETMASK, &set_of(&[]));
}

/// Gives this process the default effect of `signal`.
pub fn raise_default(signal: c_int) {
    let set = set_of(&[signal]);
    // SAFETY: no handler is installed, so no code of ours runs.
    unsafe { libc::raise(signal) };
    mask(libc::SIG_UNBLOCK, &set);
    mask(libc::SIG_BLOCK, &set);
}

/// The name by which users know `signal`.
pub fn name(signal: c_int) -> String {
    macro_rules! among {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).to_owned(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    among!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGPWR SIGSYS)
}

/// The exit status by which shells report `signal`.
pub fn status(signal: c_int) -> u8 {
    128 | signal as u8
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeroes is a valid set, and both calls only change it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|&signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

fn mask(how: c_int, set: &libc::sigset_t) {
    // SAFETY: the set is initialised, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(how, set, ptr::null_mut()) };
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, into room for which all zeroes is valid.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
