//! Hooks that MPICH's library of C++ bindings needs in order to load. MPICH's `mpicxx` links that
//! library to every program, though few use it.

use crate::abi::MPI_ERR_UNSUPPORTED_OPERATION;
use crate::objects::process;

/// Some of the hooks cannot return an error.
macro_rules! hooks {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            let lack = ": oxmpi cannot call back through the C++ bindings: use the C functions";
            process::abort(MPI_ERR_UNSUPPORTED_OPERATION, &[stringify!($name), lack].concat())
        }
    )*};
}

hooks! {
    MPII_Errhandler_set_cxx MPII_Keyval_set_proxy MPII_Op_set_cxx MPIX_Op_create_x
    MPIX_Comm_create_errhandler_x MPIX_File_create_errhandler_x MPIX_Win_create_errhandler_x
}
