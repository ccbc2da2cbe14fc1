//! Parts of a job that die in the middle of a transfer.

use rustix::process::Signal;

use crate::cluster::{Cluster, named, rank};
use crate::harness::Running;

/// Ranks 0 and 1 on h1, and 2 on h2, whose daemon starts that of rank 3 on h3.
fn transferring(cluster: &Cluster, flags: &str) -> Running {
    let line = format!("mpirun --host h1:2,h2,h3 --fanout 2 {flags} probe endless");
    Running::until_ready(&mut cluster.command(&line))
}

#[test]
fn a_killed_rank_is_blamed_and_not_the_peers_that_lose_it() {
    let Some(cluster) = Cluster::with_ssh(3) else { return };
    let job = transferring(&cluster, "");
    assert!(cluster.signal(Signal::KILL, rank(3)));
    job.finish().failed(137, &["rank 3 on h3 was killed by SIGKILL"]);
}

#[test]
fn a_killed_daemon_is_named_and_its_subtree_ends() {
    let Some(cluster) = Cluster::with_ssh(3) else { return };
    for host in ["h2", "head"] {
        let job = transferring(&cluster, "");
        assert!(cluster.signal(Signal::KILL, named("oxmpi-daemon", host)));
        job.finish().failed(1, &[&format!("lost the daemon on {host}"), "SIGKILL"]);
        cluster.assert_nothing_is_left();
    }
}

#[test]
fn killing_or_interrupting_mpirun_ends_the_job_everywhere() {
    let Some(cluster) = Cluster::with_ssh(3) else { return };
    let job = transferring(&cluster, "");
    assert!(cluster.signal(Signal::KILL, named("mpirun", "head")));
    assert!(!job.finish().status.success());
    cluster.assert_nothing_is_left();

    let job = transferring(&cluster, "");
    assert!(cluster.signal(Signal::TERM, named("mpirun", "head")));
    job.finish().failed(143, &["got SIGTERM"]);
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides_whichever_layer_notices() {
    let Some(cluster) = Cluster::with_ssh(3) else { return };
    for flags in
        ["--host-timeout 4 -x OXMPI_TCP_TIMEOUT=1000", "--host-timeout 8 -x OXMPI_TCP_TIMEOUT=3"]
    {
        let job = transferring(&cluster, flags);
        cluster.plug("h2", false);
        job.finish().failed(1, &["lost the daemon on h2: no answer for"]);
        cluster.assert_nothing_is_left();
        cluster.plug("h2", true);
    }
}
