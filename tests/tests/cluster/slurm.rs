//! Jobs in a Slurm allocation, started by `mpirun` and by `srun` itself.

use std::fs;

use rustix::process::Signal;

use crate::cluster::{Cluster, PROBE, named, rank};
use crate::harness::{Running, run};

#[test]
fn mpirun_takes_hosts_and_slots_from_slurm_and_starts_daemons_with_srun() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    // Any use of ssh would now fail.
    fs::remove_file(cluster.scratch.path("user_key")).unwrap();
    let mut command =
        cluster.command("salloc -Q -N3 --ntasks-per-node=2 -c2 mpirun --fanout 2 sh -c");
    command.arg("echo $OXMPI_RANK $(hostname) $SLURMD_NODENAME $SLURM_NTASKS $SLURM_CPUS_ON_NODE");
    let expected = (0..6).map(|rank| format!("{rank} h{0} h{0} 6 4", rank / 2 + 1));
    assert_eq!(run(command.env("SLURM_LABELIO", "1")).lines(), Vec::from_iter(expected));

    let line = format!("{} {PROBE} collectives", oxmpi_tests::mpirun().display());
    run(cluster.command("sbatch -Q --wait -N3 -n7 -o batch.log --wrap").arg(line)).output();
    assert_eq!(fs::read_to_string(cluster.scratch.path("batch.log")).unwrap(), "ok 7\n");

    crate::ssh::assert_nothing_is_altered(&cluster, "salloc -Q -n1 mpirun");
}

#[test]
fn a_failure_in_an_allocation_is_named_and_leaves_nothing() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    let start =
        || Running::until_ready(&mut cluster.command("salloc -Q -N3 -n4 mpirun probe endless"));
    let job = start();
    assert!(cluster.signal(Signal::KILL, rank(3)));
    job.finish().failed(137, &["rank 3 on h3 was killed by SIGKILL"]);
    cluster.assert_nothing_is_left();

    let job = start();
    assert!(cluster.signal(Signal::KILL, named("oxmpi-daemon", "h2")));
    job.finish().failed(1, &["lost the daemon on h2: srun", "SIGKILL"]);
    cluster.assert_nothing_is_left();

    let line = "salloc -Q -w h1 -N1 mpirun --host h1,h3 probe pairs";
    run(&mut cluster.command(line)).failed(1, &["cannot start on h3: srun"]);
}

#[test]
fn killing_mpirun_ends_its_steps_while_the_allocation_lasts() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    let mut command = cluster.command("salloc -Q -N3 -n4 sh -c");
    command.arg(r#""$0" --host-timeout 0 "$1" endless; sleep 1000"#).arg(oxmpi_tests::mpirun());
    let job = Running::until_ready(command.arg(PROBE));
    assert!(cluster.signal(Signal::KILL, named("mpirun", "head")));
    let is_ours = |name: &str| ["mpirun", "oxmpi-daemon", "probe", "srun"].contains(&name);
    let has_ended = || cluster.scratch.processes().iter().all(|process| !is_ours(&process.name));
    assert!(crate::harness::comes_true(has_ended));
    assert!(crate::harness::comes_true(|| cluster.signal(Signal::KILL, named("sleep", "head"))));
    job.finish();
}

#[test]
fn srun_starts_a_job_with_pmi_and_is_told_to_when_it_has_none() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    for layout in ["block", "cyclic"] {
        let line = format!("srun -Q --mpi=pmi2 -N3 -n7 -m {layout} probe collectives");
        assert_eq!(run(&mut cluster.command(&line)).lines(), ["ok 7"]);
    }
    let ended = run(&mut cluster.command("srun --mpi=none -n2 probe pairs"));
    assert!(!ended.status.success() && ended.out.is_empty(), "{ended:?}");
    assert!(ended.err.contains("use srun --mpi=pmi2"), "{}", ended.err);
}
