//! Generates the library's exports, constants and header for MPI 5's standard binary interface.

use oxmpi_bindings::c::{Interface, generate};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    generate(&Interface {
        soname: "libmpi_abi.so.1",
        constants: include_str!("constants.txt"),

        declarations: include_str!("declarations.h"),
        extensions: "",
        fortran: None,
    })
}
