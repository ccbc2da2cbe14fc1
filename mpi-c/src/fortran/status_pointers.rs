//! The variables by which C recognises Fortran's ignored statuses (MPI 4.1, section 19.3.5).

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::Sentinels;

macro_rules! pointers {
    ($($name:ident = $field:ident[$index:literal];)*) => {
        $(
            #[unsafe(no_mangle)]
            static $name: AtomicPtr<u8> = AtomicPtr::new(std::ptr::dangling_mut());
        )*

        /// MPI defines them from `MPI_Init` on.
        pub fn set(sentinels: Sentinels) {
            $($name.store(sentinels.$field[$index], Relaxed);)*
        }
    };
}

pointers! {
    MPI_F_STATUS_IGNORE = status[0];
    MPI_F_STATUSES_IGNORE = statuses[0];
    MPI_F08_STATUS_IGNORE = status[1];
    MPI_F08_STATUSES_IGNORE = statuses[1];
}
