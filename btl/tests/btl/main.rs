//! The simulated network and the conformance suite, each tested by the other.

mod planted;
mod sim;
