//! The shared-memory transport of oxmpi.
