//! Generates MPI's Fortran bindings: the procedures in a library, and the files that declare them.

mod constants;
mod declarations;
mod exports;
mod procedure;
mod symbols;

use crate::c::constants::Group;
use crate::table::Chapter;

/// The library whose Fortran programs are served.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// Also Intel MPI's, and that of our own modules.
    Mpich,
    /// Its `mpi_f08` passes buffers as plain addresses.
    OpenMpi,
}

/// Each file's name and text.
pub(crate) fn files(
    convention: Convention,
    groups: &[Group],
    chapters: &[Chapter],
) -> Vec<(&'static str, String)> {
    let procedures = procedure::all(chapters);
    let mut files = vec![(
        "fortran.rs",
        exports::render(convention, &procedures) + &symbols::render(convention, groups),
    )];
    if convention == Convention::Mpich {
        let fill = |template: &str, is_f08| {
            template
                .replace("@COMMON@\n", include_str!("../../fortran/common.inc"))
                .replace("@CONSTANTS@\n", &constants::render(groups, is_f08))
                .replace("@PROCEDURES@\n", &declarations::procedures(&procedures, is_f08))
                .replace("@CALLBACKS@\n", &declarations::callbacks(chapters))
        };
        files.extend([
            ("mpif.h", fill(include_str!("../../fortran/mpif.h.in"), false)),
            (
                "mpi_f08_types.f90",
                declarations::types(include_str!("../../fortran/mpi_f08_types.f90.in"), groups),
            ),
            ("mpi.f90", fill(include_str!("../../fortran/mpi.f90.in"), false)),
            ("mpi_f08.f90", fill(include_str!("../../fortran/mpi_f08.f90.in"), true)),
        ]);
    }
    files
}
