//! Generates the library's exports, constants and header for MPICH's binary interface.

use oxmpi_bindings::c::{Interface, generate};
use oxmpi_bindings::fortran::Convention;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=interface");
    generate(&Interface {
        soname: "libmpi.so.12",
        constants: include_str!("interface/constants.txt"),
        declarations: include_str!("interface/declarations.h"),
        extensions: include_str!("interface/extensions.txt"),
        fortran: Some(Convention::Mpich),
    })
}
