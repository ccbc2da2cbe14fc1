//! Turns the tables of functions and constants into the exports, `mpi.h` and the coverage page.

mod constants;
mod coverage;
mod exports;
mod header;
mod table;

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    println!("cargo::rerun-if-changed=abi");
    println!("cargo::rerun-if-changed=functions");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12");

    let constants = fs::read_to_string("abi/constants.txt")?;
    let implemented = fs::read_to_string("functions/implemented.txt")?;
    let missing = fs::read_to_string("functions/missing.txt")?;
    let template = fs::read_to_string("abi/mpi.h.in")?;
    let constants = table::sections(&constants);
    let mut chapters = table::chapters(&implemented, true);
    chapters.extend(table::chapters(&missing, false));

    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let write = |name: &str, text: String| fs::write(Path::new(&folder).join(name), text);
    write("constants.rs", constants::rust(&constants))?;
    write("exports.rs", exports::render(&chapters))?;
    write("mpi.h", header::render(&template, &constants, &chapters))?;
    write("coverage.md", coverage::render(&chapters))
}
