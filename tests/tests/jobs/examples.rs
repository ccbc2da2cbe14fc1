//! Each example checks its own answer, and fails if that is wrong.

use std::process::Command;

use oxmpi_tests::{Transport, example, job, stdout_of};

fn passes(name: &str, report: &str) {
    let program = example(name);
    assert!(stdout_of(&mut Command::new(&program)).contains(report));
    for (ranks, transport) in [(3, Transport::SharedMemory), (4, Transport::Mixed)] {
        let printed = stdout_of(&mut job(ranks, transport).command(&program));
        assert_eq!(printed.matches(report).count(), 1, "{printed}");
    }
}

#[test]
fn hello_greets_from_every_rank() {
    passes("hello", "The token visited");
    let printed = stdout_of(&mut job(5, Transport::SharedMemory).command(example("hello")));
    assert!((0..5).all(|rank| printed.contains(&format!("Hello from rank {rank} of 5 on "))));
}

#[test]
fn pi_is_found() {
    passes("pi", "pi is about 3.14159265");
}

#[test]
fn jacobi_converges() {
    passes("jacobi", "converged in");
}

#[test]
fn jacobi_restarts_on_other_ranks_and_ends_with_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let jacobi = |ranks, name: &str, sweeps: &str| {
        let (path, job) = (folder.path().join(name), job(ranks, Transport::Mixed));
        let printed = stdout_of(job.command(example("jacobi")).arg(&path).arg(sweeps));
        (printed.contains("restarted"), std::fs::read(path).unwrap())
    };
    let (_, unbroken) = jacobi(2, "unbroken", "300");
    assert!(!jacobi(4, "broken", "100").0);
    assert!(jacobi(3, "broken", "200") == (true, unbroken));
}

#[test]
fn conjugate_gradient_converges() {
    passes("conjugate_gradient", "converged in");
}

#[test]
fn sample_sort_sorts() {
    passes("sample_sort", "sorted ");
}

#[test]
fn the_hash_table_counts_every_key() {
    passes("hash_table", "keys was counted once");
}

#[test]
fn the_task_farm_finds_every_prime() {
    passes("task_farm", "9592 primes");
}

#[test]
fn the_stencil_fades_a_wave_at_its_known_rate() {
    passes("stencil", "faded as it should");
}
