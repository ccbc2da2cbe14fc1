//! The derive macro of oxmpi.
