//! Engines over the simulated network.

mod cancel;
mod credit;
mod fairness;
mod job;
mod protocols;
mod untrusted;
