//! The mpirun of oxmpi.
