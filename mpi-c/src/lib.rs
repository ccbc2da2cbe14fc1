//! The C library of oxmpi, with MPICH's binary interface.
