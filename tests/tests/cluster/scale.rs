//! Many launches, many hosts and many ranks.

use crate::cluster::{Cluster, PROBE};
use crate::harness::{Scratch, run};

#[test]
fn launches_whose_first_act_is_contact_neither_hang_nor_lose_a_message() {
    let Some(cluster) = Cluster::with_ssh(3) else { return };
    let layouts = [("h1:2,h2:2,h3:2", 6), ("h1,h2,h3", 3), ("head,h1:3,h2,h3:2 --map-by node", 7)];
    for launch in 0..if oxmpi_tests::is_full() { 1000 } else { 40 } {
        let (hosts, size) = layouts[launch % layouts.len()];
        let case = ["pairs", "split"][launch % 2];
        // Logins take most of a launch and spread the ranks' starts, so most launches do without.
        let agent = if launch % 11 == 0 { "ssh" } else { "on" };
        let line = format!("mpirun --host {hosts} --launch-agent {agent} probe {case}");
        assert_eq!(
            run(&mut cluster.command(&line)).lines(),
            [format!("ok {size}")],
            "launch {launch}"
        );
    }
}

#[test]
fn sixty_four_ranks_on_sixteen_hosts_agree_on_their_sums() {
    let Some(cluster) = Cluster::with_ssh(16) else { return };
    let hosts = Vec::from_iter((1..=16).map(|n| format!("h{n}"))).join(",");
    let line = format!("mpirun -hosts {hosts} -ppn 4 --fanout 4 probe collectives");
    assert_eq!(run(&mut cluster.command(&line)).lines(), ["ok 64"]);
}

#[test]
fn one_machine_runs_256_ranks() {
    let scratch = Scratch::new();
    let mut command = scratch.command(oxmpi_tests::mpirun());
    command.args(["-n", "256", PROBE, "collectives"]).env("OXMPI_BTL", "shm");
    assert_eq!(run(&mut command).lines(), ["ok 256"]);
}
