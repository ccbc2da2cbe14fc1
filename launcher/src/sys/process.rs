//! What `/proc` says of a process that is not our child.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub struct Process(Pid);

impl Process {
    /// `None` if `/proc` is missing or of another PID namespace, where the number is a stranger's.
    pub fn find(pid: Pid) -> Option<Self> {
        let own = fs::read_link("/proc/self").ok()?;
        (own == *std::process::id().to_string()).then_some(Self(pid))
    }

    pub fn id(&self) -> u32 {
        self.0.as_raw_pid() as u32
    }

    /// Whether all its threads have exited, even if its parent has not noticed.
    pub fn has_ended(&self) -> bool {
        let status = fs::read(self.path("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
            || test_kill_process(self.0) == Err(Errno::SRCH)
    }

    pub fn executable(&self) -> PathBuf {
        self.path("exe")
    }

    /// Its program and its shared libraries, among others.
    pub fn mapped_files(&self) -> BTreeSet<PathBuf> {
        let maps = fs::read(self.path("maps")).unwrap_or_default();
        let lines = maps.split(|&byte| byte == b'\n');
        let paths = lines.filter_map(|line| line.get(line.iter().position(|&it| it == b'/')?..));
        paths.map(|path| OsStr::from_bytes(path).into()).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id()).into()
    }
}
