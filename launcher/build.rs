//! Compiles the loader module that `mpirun` carries inside itself.
//!
//! It must do without libc and unwinding, which Cargo cannot arrange for one package of a workspace.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "redirect/module.rs";

fn main() {
    println!("cargo::rerun-if-changed=redirect");
    let given = |name| env::var_os(name).unwrap_or_else(|| panic!("Cargo sets {name}"));
    let mut rustc = Command::new(given("RUSTC"));
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "--target"]).arg(given("TARGET"));
    rustc.args([
        "-Copt-level=s",
        "-Cpanic=abort",
        "-Cstrip=symbols",
        "-Ctarget-feature=-crt-static",
    ]);
    // With `-z defs`, a call into libc is an error here, and not in the user's job.
    rustc.args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("-o").arg(PathBuf::from(given("OUT_DIR")).join("redirect.so"));
    assert!(rustc.status().is_ok_and(|status| status.success()), "cannot compile {SOURCE}");
}
