//! Which CPUs each rank of one host gets.

mod assign;
mod cpus;
mod machine;
mod policy;
mod slot;

pub use cpus::{Cpus, IndexList, cpu_list};
pub use machine::Machine;
pub use policy::{Bind, Order, Policy, UNITS, Unit};
pub use slot::Slot;

#[cfg(test)]
mod tests;
