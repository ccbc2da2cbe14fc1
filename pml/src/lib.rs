//! The point-to-point engine of oxmpi.
