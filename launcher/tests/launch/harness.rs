//! Runs jobs, and checks that each leaves no process. The tests of clusters use it too.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Long enough for anything on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A directory for a test's jobs to run in, by which their processes are also known.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.script("agent", r#"TEST_HOST=$1 exec sh -c "$2""#);
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Written by another process: one of ours might fork while the file is open, and keep it busy.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.path(name);
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#];
        assert!(Command::new("sh").args(write).arg(&path).arg(body).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Any `program`, in an environment with nothing that would steer `mpirun`.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("TEST_SCRATCH", self.0.path()).env("OXMPI_LAUNCH_AGENT", self.path("agent"));
        command.current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The living processes of this test's jobs.
    pub fn processes(&self) -> Vec<Process> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let all =
            entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?));
        all.filter(|process| process.variable("TEST_SCRATCH") == self.0.path().to_str()).collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let is_clean = !std::thread::panicking() && comes_true(|| self.processes().is_empty());
        let left = self.processes();
        left.iter().for_each(|process| _ = kill_process(process.pid, Signal::KILL));
        assert!(is_clean || std::thread::panicking(), "left behind: {left:?}");
    }
}

#[derive(Debug)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub is_stopped: bool,
    environment: String,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).ok().map(text);
        let (status, environment) = (read("stat")?, read("environ")?);
        let (name, state) = status.split_once('(')?.1.rsplit_once(") ")?;
        let is_stopped = state.starts_with('T');
        Some(Self { pid: Pid::from_raw(pid)?, name: name.into(), is_stopped, environment })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

pub fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub out: Vec<u8>,
    pub err: String,
}

impl Ended {
    /// The output of a job that succeeded in silence.
    #[track_caller]
    pub fn output(self) -> Vec<u8> {
        assert!(self.status.success() && self.err.is_empty(), "{}: {}", self.status, self.err);
        self.out
    }

    /// The same, as sorted lines.
    #[track_caller]
    pub fn lines(self) -> Vec<String> {
        let mut lines: Vec<_> = text(self.output()).lines().map(String::from).collect();
        lines.sort();
        lines
    }

    /// Checks for `status`, and for one line of error that holds each of `words`.
    #[track_caller]
    pub fn failed(&self, status: i32, words: &[&str]) {
        let is_explained =
            self.err.lines().count() == 1 && words.iter().all(|w| self.err.contains(w));
        assert!(
            self.status.code() == Some(status) && is_explained,
            "{}: {}",
            self.status,
            self.err
        );
    }
}

pub struct Running {
    pub child: Child,
    out: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { out: child.stdout.take().map(BufReader::new), child }
    }

    /// Starts a job, and waits for a line from each of its four ranks.
    pub fn until_ready(command: &mut Command) -> Self {
        let mut job = Self::start(command);
        (0..4).for_each(|_| assert_ne!(job.read_until(b'\n'), ""));
        job
    }

    pub fn read_until(&mut self, last: u8) -> String {
        let mut bytes = Vec::new();
        self.out.as_mut().unwrap().read_until(last, &mut bytes).unwrap();
        text(bytes)
    }

    pub fn close_output(&mut self) {
        self.out = None;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Ended {
        fn read_all(stream: Option<impl Read>) -> Vec<u8> {
            let mut bytes = Vec::new();
            stream.into_iter().for_each(|mut stream| _ = stream.read_to_end(&mut bytes).unwrap());
            bytes
        }
        let (out, err) = (self.out.take(), self.child.stderr.take());
        let out = std::thread::spawn(|| read_all(out));
        let err = std::thread::spawn(|| read_all(err));
        assert!(comes_true(|| self.child.try_wait().unwrap().is_some()), "mpirun did not end");
        let status = self.child.wait().unwrap();
        Ended { status, out: out.join().unwrap(), err: text(err.join().unwrap()) }
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Ended {
    Running::start(command).finish()
}
