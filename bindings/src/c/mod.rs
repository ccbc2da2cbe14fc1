//! Generates the parts of a C library that follow from the table and from its binary interface.

pub(crate) mod constants;
mod exports;
mod extensions;
mod header;
pub(crate) mod types;

use std::path::Path;
use std::{env, fs, io};

use crate::fortran::{self, Convention};

/// The description of a binary interface.
pub struct Interface<'a> {
    /// The name that programs record for the library.
    pub soname: &'a str,
    /// Every constant, in sections of one type each.
    ///
    /// | Line | Meaning |
    /// |---|---|
    /// | `[Title] int` | The constants that follow have this C type. |
    /// | `[Title] MPI_Comm = struct tag *` | They are handles, whose type is a pointer or `int`. |
    /// | `NAME 0x101` | A number. A handle has the same one in Fortran. |
    /// | `NAME OTHER_NAME` | Another name for a constant. |
    /// | `NAME &symbol[512] 3` | The address of an exported object of 512 bytes, and 3 in Fortran. Each 8 bytes of the object hold that number. |
    pub constants: &'a str,
    /// The rest of its header: statuses, predefined callbacks and variables.
    pub declarations: &'a str,
    /// Its functions beyond the standard's, one on each line.
    ///
    /// | Line | Meaning |
    /// |---|---|
    /// | `NAME` | It fails, and names itself. |
    /// | `NAME = path` | It is another name for that function. |
    pub extensions: &'a str,
    /// Whose names its Fortran procedures have, if there are any.
    pub fortran: Option<Convention>,
}

/// For a build script: writes `mpi.h`, and the Rust files that the C layer includes, to `OUT_DIR`.
pub fn generate(interface: &Interface) -> io::Result<()> {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{}", interface.soname);
    let (chapters, groups) = (crate::table::chapters(), constants::parse(interface.constants));
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let write = |name: &str, text: String| fs::write(Path::new(&folder).join(name), text);
    write("constants.rs", constants::rust(&groups))?;
    write("callbacks.rs", exports::callbacks(&chapters))?;
    write("exports.rs", exports::functions(&chapters) + &extensions::render(interface.extensions))?;
    if let Some(convention) = interface.fortran {
        fortran::files(convention, &groups, &chapters)
            .into_iter()
            .try_for_each(|(name, text)| write(name, text))?;
    }
    write("mpi.h", header::render(&groups, interface.declarations, &chapters))
}
