//! An installation of the development build, and ways to run commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// Holds all that the tests make. It is emptied first, so nothing of an earlier run can pass a test.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c");
    drop(fs::remove_dir_all(&folder));
    fs::create_dir_all(&folder).unwrap();
    folder
});

pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = scratch("prefix");
    // Cargo builds the library for these tests, but the launcher only along with the workspace.
    let built = Path::new(env!("OUT_DIR")).ancestors().nth(3).unwrap();
    if !built.join("mpirun").exists() {
        let profile = built.ends_with("release").then_some("--release");
        succeed(Command::new(env!("CARGO")).args(["build", "-p", "oxmpi-launcher"]).args(profile));
    }
    let mut install = Command::new(Path::new(PACKAGE).join("../scripts/install"));
    succeed(install.args(["--no-tools", "--from"]).arg(built).arg(&prefix));
    prefix
});

pub fn scratch(name: &str) -> PathBuf {
    SCRATCH.join(name)
}

pub fn source(name: &str) -> PathBuf {
    Path::new(PACKAGE).join("tests/programs").join(name)
}

/// A command that cannot find the library through cargo's search path.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_remove("LD_LIBRARY_PATH");
    command
}

pub fn output(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"))
}

/// What the command prints.
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = output(command);
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout.into()
}

/// Builds `tests/programs/NAME.c`. Only one test may ask for each.
pub fn compile(name: &str) -> PathBuf {
    let program = scratch(name);
    let mut mpicc = command(PREFIX.join("bin/mpicc"));
    mpicc.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(&program);
    succeed(mpicc.arg(source(&format!("{name}.c"))));
    program
}

pub fn mpirun(prefix: &Path, ranks: usize, program: &Path) -> Command {
    let mut mpirun = command(prefix.join("bin/mpiexec"));
    mpirun.args(["--timeout", "300", "--oversubscribe", "-n", &ranks.to_string()]).arg(program);
    mpirun
}
