//! Jobs of many ranks in one process, on the real pml and collectives over a simulated network.

mod arguments;
mod collectives;
mod communicators;
mod hazards;
mod mismatch;
mod oracle;
mod programs;
mod promises;
mod schedules;
mod support;
mod topologies;
