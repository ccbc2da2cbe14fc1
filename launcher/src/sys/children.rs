//! Child processes: making them, learning of their end, and leaving none behind.

use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::{Deserialize, Serialize};

use super::poller::Poller;
use super::signals::{self, Signals};

/// How long a killed process is waited for. One that is stuck in the kernel may never go.
pub const TIME_TO_DIE: Duration = Duration::from_secs(10);

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(c_int),
}

impl Exit {
    /// The status that a shell would give.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => signals::status(signal),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(status) => write!(out, "exited with status {status}"),
            Self::Signal(signal) => write!(out, "was killed by {}", signals::name(signal)),
        }
    }
}

/// Runs `body` in a copy of this process, which must have one thread, and exits with its result.
pub fn fork(body: impl FnOnce() -> u8) -> crate::Result<Pid> {
    // SAFETY: with one thread, the copy holds no lock that another would have released.
    match unsafe { libc::fork() } {
        0 => {
            // A panic must not unwind into the copy of the parent's frames.
            let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(status.unwrap_or(101).into()) }
        }
        pid => Pid::from_raw(pid.max(0)).ok_or_else(|| {
            format!("cannot start a process: {}", super::cause(io::Error::last_os_error()))
        }),
    }
}

/// Makes this process the parent of any descendant whose own parent ends.
pub fn adopt_orphans() {
    // It cannot fail on any kernel that Rust supports.
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Leaves the terminal's process group and its control, so that only the head hears the keyboard.
///
/// A new session would do that too, but would also escape `nice`, as a new scheduler autogroup.
pub fn leave_terminal() {
    let _ = process::setpgid(None, None);
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(terminal) = rustix::fs::open("/dev/tty", flags, Mode::empty()) {
        // SAFETY: this request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}

/// Sends `signal` to the group of `leader`, a child that has not been reaped.
pub fn signal_group(leader: Pid, signal: c_int) {
    let Some(signal) = Signal::from_named_raw(signal) else { return };
    let _ = process::kill_process_group(leader, signal);
    if process::getpgid(Some(leader)).is_ok_and(|group| group != leader) {
        let _ = process::kill_process(leader, signal);
    }
}

/// A child that has ended, if there is one.
pub fn reap() -> Option<(Pid, Exit)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    let exit = match status.terminating_signal() {
        Some(signal) => Exit::Signal(signal),
        None => Exit::Status(status.exit_status().unwrap_or(1) as u8),
    };
    Some((pid, exit))
}

/// A child of this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Child {
    pub pid: Pid,
    pub group: Option<Pid>,
}

/// The children of this process. With none, it costs one system call.
pub fn list() -> Vec<Child> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if process::waitid(WaitId::All, peek).is_err() {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    // The kernel says which are ours, so no misreading of /proc can name a stranger.
    let ours = pids.filter(|&pid| process::waitid(WaitId::Pid(pid), peek).is_ok());
    ours.map(|pid| Child { pid, group: process::getpgid(Some(pid)).ok() }).collect()
}

/// Kills the children that `is_doomed` picks, and those that their deaths leave to us.
pub fn sweep(signals: &Signals, is_doomed: impl Fn(&Child) -> bool) {
    outlive(signals, TIME_TO_DIE, is_doomed, |pid| _ = process::kill_process(pid, Signal::KILL));
}

/// Ends what a daemon that died has left, but for the children in `strangers`.
///
/// Its launch agents, which share its process group, get a moment to pass on the end of their
/// input: that is how the daemons below it learn at once.
pub fn clear_up_after(daemon: Pid, signals: &Signals, strangers: &[Child]) {
    let is_left = |child: &Child| strangers.iter().all(|stranger| stranger.pid != child.pid);
    sweep(signals, |child| is_left(child) && child.group != Some(daemon));
    outlive(signals, Duration::from_secs(1), is_left, |_| ());
    sweep(signals, is_left);
}

fn outlive(signals: &Signals, limit: Duration, picks: impl Fn(&Child) -> bool, act: impl Fn(Pid)) {
    let deadline = Instant::now() + limit;
    loop {
        while signals.next().is_some() {}
        while reap().is_some() {}
        let picked: Vec<_> = list().into_iter().filter(&picks).collect();
        if picked.is_empty() || Instant::now() >= deadline {
            return;
        }
        picked.iter().for_each(|child| act(child.pid));
        let mut poller = Poller::new();
        poller.readable(signals, ());
        poller.wait(Some(deadline));
    }
}
