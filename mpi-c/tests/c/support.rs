//! An installation of the development build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::jobs::{BUILT, compile_with, mpirun_from};
pub use crate::jobs::{command, output, succeed};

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
    let mut install = Command::new(Path::new(PACKAGE).join("../scripts/install"));
    succeed(install.args(["--no-tools", "--from"]).arg(&*BUILT).arg(&prefix));
    prefix
});

pub fn scratch(name: &str) -> PathBuf {
    SCRATCH.join(name)
}

pub fn source(name: &str) -> PathBuf {
    Path::new(PACKAGE).join("tests/programs").join(name)
}

/// Builds `tests/programs/NAME.c`. Only one test may ask for each.
pub fn compile(name: &str) -> PathBuf {
    compile_by("mpicc", &source(&format!("{name}.c")))
}

pub fn compile_by(wrapper: &str, source: &Path) -> PathBuf {
    let program = SCRATCH.join(source.file_stem().unwrap());
    compile_with(&mut command(PREFIX.join("bin").join(wrapper)), source, &program);
    program
}

pub fn mpirun(prefix: &Path, ranks: usize, program: &Path) -> Command {
    mpirun_from(&prefix.join("bin"), ranks, program)
}
