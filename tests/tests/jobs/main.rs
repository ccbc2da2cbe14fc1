//! Whole jobs of Rust programs, started through the real launcher.

mod examples;
mod hazards;
