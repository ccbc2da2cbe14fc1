//! Microbenchmarks and an installation report for oxmpi.
