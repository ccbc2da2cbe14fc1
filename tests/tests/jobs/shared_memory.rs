//! Sleeping, and doing without what a container may deny.

use std::time::{Duration, Instant};

use oxmpi::{Communicator, Result};
use oxmpi_tests::{Transport, job, stdout_of, syscalls};

/// Runs `test` on a thread of its own, which alone is confined, with the jobs that it starts.
fn confined(test: impl FnOnce() + Send) {
    let name = std::thread::current().name().expect("a test has a name").to_owned();
    std::thread::scope(|threads| {
        let body = || {
            syscalls::confine();
            test();
        };
        std::thread::Builder::new().name(name).spawn_scoped(threads, body).unwrap();
    });
}

/// The bytes that CMA moved in a job that sends messages of every protocol.
fn cma_bytes() -> u64 {
    let job = job(2, Transport::SharedMemory).args(["--stats"]);
    let mut command = job.command(env!("CARGO_BIN_EXE_hazards"));
    let output = command.args(["--shrink", "20", "order"]).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let (_, counts) = errors.split_once("cma_bytes").expect("the statistics have it");
    counts.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn long_messages_arrive_where_cma_is_denied() {
    confined(|| assert_eq!(cma_bytes(), 0));
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    assert!(cma_bytes() > 0 || !matches!(scope.trim(), "" | "0"));
}

#[test]
fn threads_and_floods_work_where_membarrier_is_denied() {
    confined(|| {
        let mut command = job(3, Transport::SharedMemory).command(env!("CARGO_BIN_EXE_hazards"));
        let printed = stdout_of(command.args(["--shrink", "5", "remap", "flood"]));
        assert!(printed.contains("remap ok") && printed.contains("flood ok"), "{printed}");
    });
}

/// Rank 0 sends each message only when it has seen rank 1 asleep, and at each stage of that sleep.
fn wake_a_sleeper(world: &Communicator<'_>) -> Result<()> {
    let mut thread = [std::process::id(), rustix::thread::gettid().as_raw_nonzero().get() as u32];
    world.broadcast(&mut thread, 1)?;
    let stat = format!("/proc/{}/task/{}/stat", thread[0], thread[1]);
    for micros in (0..60).map(|turn| turn * 40) {
        if world.rank() == 0 {
            let start = Instant::now();
            while !std::fs::read_to_string(&stat).unwrap().contains(") S ") {
                assert!(start.elapsed().as_secs() < 60, "rank 1 never sleeps");
                std::thread::sleep(Duration::from_micros(100));
            }
            std::thread::sleep(Duration::from_micros(micros));
            world.ssend(&micros, 1, 0)?;
        } else {
            assert_eq!(world.recv_value::<u64>(0, 0)?.0, micros);
        }
    }
    Ok(())
}

#[test]
fn a_waiting_rank_falls_asleep_and_is_woken() {
    // The deadlock check's questions would wake a rank whose own wake-up was lost.
    job(2, Transport::SharedMemory).args(["--no-deadlock-check"]).run(wake_a_sleeper);
}

/// Enough long messages for trials of both ways, whose rooms are skewed against their data in the page.
fn send_long_messages(world: &Communicator<'_>) -> Result<()> {
    let (peer, longest) = (1 - world.rank(), (8 << 20) + 77);
    let pattern: Vec<u8> = (0..longest + 8192).map(|at| (at % 251) as u8).collect();
    let page = |bytes: &[u8]| bytes.as_ptr().align_offset(4096);
    let [mut data, mut room] = [(); 2].map(|()| vec![0_u8; pattern.len()]);
    for (len, skew) in [(70_001, 0), (70_001, 4), (600_000, 64), (longest, 0), (longest, 31)] {
        for turn in 0..32 {
            let (from, to, sent) = (page(&data), page(&room) + skew, &pattern[turn..][..len]);
            data[from..][..len].copy_from_slice(sent);
            let (data, room) = (&data[from..][..len], &mut room[to..][..=len]);
            room.fill(255);
            if turn >= 16 {
                world.sendrecv(data, peer, 0, room, peer, 0)?;
            } else if world.rank() == 0 {
                world.send(data, peer, 0)?;
                continue;
            } else {
                world.recv(room, peer, 0)?;
            }
            assert!(room[..len] == *sent && room[len] == 255, "{len} bytes, skewed by {skew}");
        }
    }
    Ok(())
}

#[test]
fn long_messages_arrive_whole_whichever_way_is_chosen_and_however_they_are_aligned() {
    job(2, Transport::SharedMemory).run(send_long_messages);
}
