//! Files of many ranks in one process, over a simulated network and a disk that misbehaves.

mod accesses;
mod disk;
mod faults;
