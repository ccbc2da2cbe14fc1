//! Jobs on hosts that are network namespaces, through a real sshd and a real Slurm.

mod chaos;
mod cluster;
mod failures;
#[allow(dead_code, reason = "the launcher's own tests use the rest")]
#[path = "../../../launcher/tests/launch/harness.rs"]
mod harness;
mod others;
mod scale;
mod slurm;
mod ssh;
