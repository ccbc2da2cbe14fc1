//! MPI datatypes and reduction kernels for oxmpi.
