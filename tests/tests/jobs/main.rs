//! Whole jobs of Rust programs, started through the real launcher.

mod collectives;
mod examples;
mod hazards;
