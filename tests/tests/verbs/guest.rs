//! Moves this process into a guest, and changes the guest for a test.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use oxmpi_tests::{is_full, mpirun, stdout_of};

const MARK: &str = "TEST_IN_GUEST";

/// Runs before the test harness's `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static ENTER: extern "C" fn() = enter;

extern "C" fn enter() {
    if env::var_os(MARK).is_some() || env::args_os().any(|argument| argument == "--list") {
        return;
    }
    mpirun();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/softroce"));
    script.args(["--nodes", "2", "--timeout", if is_full() { "3600" } else { "900" }]);
    let variables = [MARK, "RUST_TEST_THREADS"].into_iter().chain(is_full().then_some("TEST_FULL"));
    script.args(variables.flat_map(|name| ["--env".to_owned(), format!("{name}=1")]));
    script.arg("--").arg(env::current_exe().unwrap()).args(env::args_os().skip(1));
    let error = script.exec();
    eprintln!("cannot run {script:?}: {error}");
    process::exit(1);
}

/// Runs a shell command in this guest.
pub fn shell(command: &str) -> String {
    stdout_of(Command::new("sh").args(["-ec", command]))
}

/// A program and arguments that run what follows them as the user `nobody`, under a memlock limit.
pub fn as_nobody(memlock: usize) -> Vec<String> {
    let test = env::current_exe().unwrap();
    for directory in test.ancestors().skip(1) {
        // Only the guest's view of the directory changes. A rank, which is not root, need not.
        if rustix::process::getuid().is_root() {
            let mode = rustix::fs::stat(directory).unwrap().st_mode;
            rustix::fs::chmod(directory, rustix::fs::Mode::from_raw_mode(mode | 0o011)).unwrap();
        }
    }
    let words =
        format!("prlimit --memlock={memlock} setpriv --reuid=65534 --regid=65534 --clear-groups");
    words.split(' ').map(str::to_owned).collect()
}
