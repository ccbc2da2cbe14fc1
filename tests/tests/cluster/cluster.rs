//! A cluster that lasts for one test. Nothing in it can reach the machine's own network.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Signal, kill_process};

use crate::harness::{Process, Scratch, comes_true, run};

pub const PROBE: &str = env!("CARGO_BIN_EXE_probe");
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Cluster {
    unshare: Child,
    /// The first process inside, as it is known outside.
    first: String,
    pub scratch: Scratch,
}

impl Cluster {
    /// Hosts `h1` to `h{count}`, which ssh reaches from `head`. `None` if this machine cannot.
    pub fn with_ssh(count: usize) -> Option<Self> {
        Self::start(&[&count.to_string()])
    }

    /// Three such hosts, which are also Slurm's nodes, with four CPUs and three GPUs each.
    pub fn with_slurm() -> Option<Self> {
        has_programs(&["slurmctld", "slurmd", "srun"]).then(|| Self::start(&["3", "slurm"]))?
    }

    fn start(arguments: &[&str]) -> Option<Self> {
        let is_root = rustix::process::geteuid().is_root();
        let can_run = is_met(is_root, "root, to make namespaces and start sshd")
            && has_programs(&["sshd", "ssh", "ip", "ss", "unshare", "nsenter"]);
        if !can_run {
            return None;
        }
        let scratch = Scratch::new();
        let mut unshare = Command::new("unshare")
            .args(["--net", "--uts", "--ipc", "--mount-proc", "--pid", "--kill-child", "sh"])
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/hosts.sh"))
            .args(arguments)
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .current_dir(scratch.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(unshare.stdout.take().unwrap()).lines().next();
        assert!(line.is_some_and(|line| line.unwrap() == "ready"), "the cluster did not start");
        let first = child_of(unshare.id());
        Some(Self { unshare, first, scratch })
    }

    /// Runs `line` on `head`, where `mpirun` and `probe` stand for those programs.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.command("nsenter");
        command.args([
            "--target",
            &self.first,
            "--net",
            "--uts",
            "--ipc",
            "--mount",
            "--pid",
            "--wd",
        ]);
        command.env("PATH", format!("{}:{SYSTEM_PATH}", self.scratch.path("bin").display()));
        command.env("SLURM_CONF", self.scratch.path("slurm.conf")).env_remove("OXMPI_LAUNCH_AGENT");
        command.env("HOME", self.scratch.path(""));
        for word in line.split_whitespace() {
            match word {
                "mpirun" => command.arg(oxmpi_tests::mpirun()),
                "probe" => command.arg(PROBE),
                _ => command.arg(word),
            };
        }
        command
    }

    /// Unplugs `host` from the switch, or plugs it in. Neither end is told.
    pub fn plug(&self, host: &str, is_in: bool) {
        let master = if is_in { "master switch" } else { "nomaster" };
        run(&mut self.command(&format!("ip link set {host} {master}"))).output();
    }

    /// Signals the first of the job's processes that is `wanted`, and says whether there was one.
    pub fn signal(&self, signal: Signal, wanted: impl Fn(&Process) -> bool) -> bool {
        let process = self.scratch.processes().into_iter().find(wanted);
        process.is_some_and(|process| kill_process(process.pid, signal).is_ok())
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let is_clean = comes_true(|| self.scratch.processes().is_empty());
        assert!(is_clean, "left behind: {:?}", self.scratch.processes());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Before the namespace ends, since that would clear up for the job.
        if !std::thread::panicking() {
            self.assert_nothing_is_left();
        }
        drop(self.unshare.stdin.take());
        let _ = self.unshare.wait();
    }
}

/// Picks the rank with this number.
pub fn rank(number: u32) -> impl Fn(&Process) -> bool {
    move |process| process.variable("OXMPI_RANK") == Some(&number.to_string())
}

/// Picks the process called `name` on `host`.
pub fn named<'a>(name: &'a str, host: &'a str) -> impl Fn(&Process) -> bool + 'a {
    move |process| {
        let found = process.variable("TEST_HOST").or(process.variable("SLURMD_NODENAME"));
        process.name == name && found.unwrap_or("head") == host
    }
}

pub fn has_programs(names: &[&str]) -> bool {
    let exists = |name| SYSTEM_PATH.split(':').any(|folder| Path::new(folder).join(name).exists());
    names.iter().all(|name| is_met(exists(name), &format!("the program {name}")))
}

/// A need that is not met skips the test aloud, and in CI fails it.
fn is_met(condition: bool, need: &str) -> bool {
    if !condition {
        let thread = std::thread::current();
        let message = format!("{} cannot run: it needs {need}", thread.name().unwrap_or("a test"));
        assert!(std::env::var_os("CI").is_none(), "{message}");
        // Past the capture of the test harness.
        std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
    }
    condition
}

fn child_of(parent: u32) -> String {
    let line = format!("\nPPid:\t{parent}\n");
    let is_child = |entry: &fs::DirEntry| {
        fs::read_to_string(entry.path().join("status")).is_ok_and(|status| status.contains(&line))
    };
    let child = fs::read_dir("/proc").unwrap().flatten().find(is_child);
    child.expect("unshare has forked").file_name().into_string().unwrap()
}
