//! Ways to compile a test program and run it as a job, for the library of any interface.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

/// A folder such as `target/debug`, with the library and `mpirun` built from the present sources.
/// `cargo test` builds neither.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("OUT_DIR")).ancestors().nth(3).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("build").arg("--target-dir").args(built.parent());
    if !built.ends_with("debug") {
        cargo.arg("--profile").args(built.file_name());
    }
    // With the selection of `make test`, nothing is compiled again for other features.
    succeed(match cfg!(feature = "ibverbs") {
        true => cargo.args(["--workspace", "--all-features", "--all-targets"]),
        false => cargo.args([
            "-poxmpi-launcher",
            "-poxmpi-c",
            "-poxmpi-open-mpi",
            "-poxmpi-standard-abi",
        ]),
    });
    built.into()
});

/// A command that cannot find the library through cargo's search path.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_remove("LD_LIBRARY_PATH");
    command
}

pub fn output(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"))
}

/// What the command prints on its standard output and on its standard error.
pub fn succeed_with_errors(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = output(command);
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    (stdout.into(), stderr.into())
}

/// What the command prints on its standard output.
pub fn succeed(command: &mut Command) -> String {
    succeed_with_errors(command).0
}

pub fn compile_with(compiler: &mut Command, source: &Path, program: &Path) {
    compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(program);
    succeed(compiler.arg(source));
}

/// A job of the launcher in `folder`.
pub fn mpirun_from(folder: &Path, ranks: usize, program: &Path) -> Command {
    let mut mpirun = command(folder.join("mpiexec"));
    mpirun.args(["--timeout", "300", "--oversubscribe", "-n", &ranks.to_string()]).arg(program);
    mpirun
}

/// Runs the job, checks that every case in `source` reports success, and gives both its outputs.
pub fn passes(source: &Path, job: &mut Command) -> (String, String) {
    let text = fs::read_to_string(source).unwrap();
    let (printed, said) = succeed_with_errors(job);
    let passed = printed.lines().filter(|line| line.ends_with(" ok")).count();
    assert_eq!(passed, text.matches("CASE(").count(), "{printed}");
    (printed, said)
}
