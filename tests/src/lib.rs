//! Tests of whole oxmpi jobs.
