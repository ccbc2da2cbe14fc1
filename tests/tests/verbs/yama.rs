//! Shared memory under Yama, which the guests' kernel has and the host's may lack.

use oxmpi_tests::Job;

use crate::guest::{as_nobody, shell};
use crate::jobs::{MIB, judge, pass_bytes};

#[test]
fn ordinary_users_get_cma_where_only_ancestors_may_trace() {
    let job = Job::new(2).args(["--stats"]).env("OXMPI_TUNE", "shm.method=cma");
    if rustix::process::getuid().is_root() {
        shell("echo 1 >/proc/sys/kernel/yama/ptrace_scope");
    }
    judge(
        &job.env("OXMPI_BTL", "shm").args(as_nobody(MIB)),
        |world| pass_bytes(world, MIB),
        |report| assert!(report.has_succeeded && report.total("shm: cma_bytes") >= MIB),
    );
}
