//! The TCP transport of oxmpi.
