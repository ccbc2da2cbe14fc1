//! Reports on Rust programs, over each transport and across hosts. The C library's tests have more
//! kinds of mistake.

use std::path::Path;
use std::process::Output;
use std::time::Duration;

use oxmpi::op::Sum;
use oxmpi::{Communicator, Result};
use oxmpi_tests::{Transport, job};
use serde_json::Value;

use crate::ring;

#[track_caller]
pub fn assert_ends(output: Option<Output>, status: i32, phrases: &[&str]) -> Option<String> {
    let output = output?;
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(phrases.iter().all(|phrase| report.contains(phrase)), "{phrases:#?}\n{report}");
    assert_eq!(output.status.code(), Some(status), "{report}");
    Some(report)
}

#[test]
fn a_ring_with_the_wrong_tag_is_explained_over_each_transport() {
    for transport in Transport::ALL {
        let output = job(8, transport).output(|world| {
            let (right, left) = ring(world);
            world.send(&[1u8], right, 8)?;
            world.recv_value::<u8>(left, 7).map(drop)
        });
        let phrases = [
            "deadlock: every rank is blocked",
            "ranks 0-7 wait in MPI_Recv for a message from rank r-1 with tag 7",
            "in a cycle: 0 -> 7 -> 6 -> 5 -> 4 -> 3 -> 2 -> 1 -> 0",
            "from rank r-1 with tag 8 on MPI_COMM_WORLD, but ask for tag 7",
        ];
        assert_ends(output, 1, &phrases);
    }
}

#[test]
fn a_deadlock_after_heavy_traffic_between_hosts_is_still_found() {
    let output = job(4, Transport::Mixed).env("OXMPI_UNEXPECTED_BUDGET", "64K").output(|world| {
        let (right, left) = ring(world);
        for len in (0..23).map(|power| 1 << power).chain([900; 500]) {
            let (data, mut room) = (vec![1u8; len], vec![0u8; len]);
            world.scope(|requests| {
                requests.send(&data[..], right, 0)?;
                requests.recv(&mut room[..], left, 0).map(drop)
            })?;
        }
        world.scope(|requests| requests.send(&[0u8; 0], right, 0).map(drop))?;
        if world.rank() == 3 { Ok(()) } else { world.barrier() }
    });
    assert_ends(output, 1, &["(barrier) is held up by rank 3", "rank 3 has called finalize"]);
}

#[test]
fn a_slow_rank_on_another_host_is_left_alone() {
    let output = job(4, Transport::Mixed).output(|world| {
        if world.rank() == 3 {
            std::thread::sleep(Duration::from_millis(2500));
        }
        world.barrier()
    });
    assert!(assert_ends(output, 0, &[]).is_none_or(|report| report.is_empty()));
}

#[test]
fn a_barrier_against_an_allreduce_names_both() {
    let output = job(4, Transport::Mixed).output(|world| match world.rank() {
        3 => world.barrier(),
        _ => world.allreduce_value(1u64, Sum).map(drop),
    });
    assert_ends(output, 1, &["rank 3 called barrier", "called allreduce (MPI_SUM) of 8 bytes"]);
}

/// Rank 1 waits half a second for 3,000 bytes from rank 0, and then for one reply after another.
fn wait_then_talk(world: &Communicator<'_>) -> Result<()> {
    world.barrier()?;
    let other = 1 - world.rank();
    if world.rank() == 0 {
        std::thread::sleep(Duration::from_millis(500));
    }
    for _ in 0..3000 {
        if world.rank() == 1 {
            world.recv_value::<u8>(other, 0)?;
        }
        world.send(&[0u8], other, 0)?;
        if world.rank() == 0 {
            world.recv_value::<u8>(other, 0)?;
        }
    }
    Ok(())
}

#[test]
fn statistics_give_waiting_times_and_traffic() {
    let output = job(2, Transport::Mixed).args(["--stats"]).output(wait_then_talk);
    let Some(report) = assert_ends(output, 0, &["statistics of 2 ranks"]) else { return };
    let first_figure = |name: &str| -> f64 {
        let row = report.lines().find_map(|line| line.trim().strip_prefix(name));
        let figure = row.and_then(|row| row.split_whitespace().next()?.parse().ok());
        figure.unwrap_or_else(|| panic!("no {name} in {report}"))
    };
    // Finalizing sends a few messages of its own.
    assert!((6000.0..6200.0).contains(&first_figure("tcp: eager bytes")), "{report}");
    assert!((6002.0..6030.0).contains(&first_figure("tcp: messages sent")), "{report}");
    assert!((0.001..=first_figure("waiting")).contains(&first_figure("in MPI_Recv")), "{report}");
    assert_eq!(first_figure("back-pressure: no credit"), 0.0);
    assert!(first_figure("sends and receives in progress") >= 1.0);
}

#[test]
fn a_trace_has_each_wait_of_each_rank_in_order() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("waits.json");
    let output = job(2, Transport::Mixed).args(["--trace"]).args([&file]).output(wait_then_talk);
    assert_ends(output, 0, &[]);
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for (pid, name) in [(1, "rank 0 on first"), (2, "rank 1 on second")] {
        let own = || events.iter().filter(|event| event["pid"] == pid);
        assert!(own().any(|event| event["args"]["name"] == name));
        let times = own().filter(|event| event["name"] == "MPI_Recv").map(|event| {
            ["ts", "dur"].map(|field| (event[field].as_f64().unwrap() * 1e3).round() as u64)
        });
        let times: Vec<_> = times.collect();
        // Over TCP a message is read only inside a wait, though the barrier's may take the first.
        assert!((2999..=3000).contains(&times.len()), "{}", times.len());
        assert!(times.windows(2).all(|pair| pair[0][0] + pair[0][1] <= pair[1][0]));
    }
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_before_the_job_starts() {
    let mut mpirun = job(1, Transport::SharedMemory).args(["--trace", "/dev/full"]).command("true");
    assert_ends(mpirun.output().ok(), 2, &["cannot write the trace to /dev/full"]).unwrap();
}

#[test]
#[should_panic(expected = "deadlock: every rank is blocked")]
fn idle_threads_do_not_keep_alive_a_job_that_waits_for_a_rank_in_finalize() {
    job(2, Transport::SharedMemory).run_with_threads(|world, _| {
        std::thread::spawn(|| std::thread::sleep(Duration::MAX));
        if world.rank() == 1 { Ok(()) } else { world.barrier() }
    });
}

#[test]
fn sends_that_lack_only_credit_are_lent_more_with_one_warning_unless_strict() {
    let sends_first = |world: &Communicator<'_>| {
        let other = 1 - world.rank();
        (0..4000_u64).try_for_each(|number| world.send(&[number; 64], other, 0))?;
        for number in 0..4000 {
            let mut room = [0_u64; 64];
            world.recv(&mut room[..], other, 0)?;
            assert_eq!(room, [number; 64]);
        }
        Ok(())
    };
    let job = job(2, Transport::Mixed).env("OXMPI_UNEXPECTED_BUDGET", "1M");
    let warning = assert_ends(job.output(sends_first), 0, &["more unreceived messages"]);
    assert!(warning.is_none_or(|warning| warning.lines().count() == 1));
    assert_ends(job.args(["--strict"]).output(sends_first), 1, &["deadlock", "stalled for credit"]);
}
