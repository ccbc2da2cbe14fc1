//! Jobs of many ranks in one process, on the real pml and collectives over a simulated network.

mod communicators;
mod topologies;
