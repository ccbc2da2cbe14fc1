//! Generates the library's exports, constants and header for Open MPI's binary interface.

use oxmpi_bindings::c::{Interface, generate};
use oxmpi_bindings::fortran::Convention;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    generate(&Interface {
        soname: "libmpi.so.40",
        constants: include_str!("constants.txt"),
        // Programs are compiled with its own header.
        declarations: "",
        extensions: include_str!("extensions.txt"),
        fortran: Some(Convention::OpenMpi),
    })
}
