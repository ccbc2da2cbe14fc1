//! Copy methods, sleeping, and doing without what a container or a limit may deny.

use std::process::Output;
use std::time::{Duration, Instant};

use oxmpi::{Communicator, Result};
use oxmpi_tests::{Job, Transport, job, stdout_of, syscalls};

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

/// A job of two ranks that logs and counts how its messages move.
fn observed(tuning: &str) -> Job {
    let job = job(2, Transport::SharedMemory).args(["--stats"]);
    job.env("OXMPI_LOG", "protocol").env("OXMPI_TUNE", tuning)
}

/// The methods that a job logged. Its counters must bear them out.
#[track_caller]
fn methods_of(output: &Output) -> Vec<&'static str> {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let is_logged = |method: &str| errors.contains(&format!("move by method {method}\n"));
    for (method, counter) in [("cma", "cma_bytes"), ("uncached", "uncached_frames")] {
        let (_, counts) = errors.split_once(counter).expect("the statistics have it");
        let total: u64 = counts.split_whitespace().next().unwrap().parse().unwrap();
        assert_eq!(total > 0, is_logged(method), "{counter} is {total}");
    }
    ["cma", "pieces", "uncached"].into_iter().filter(|method| is_logged(method)).collect()
}

/// Whether Yama lets one rank reach into another. In CI it must.
fn allows_cma() -> bool {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_allowed = match scope.trim() {
        "" | "0" | "1" => true,
        scope => scope != "3" && rustix::process::geteuid().is_root(),
    };
    if !is_allowed {
        assert!(std::env::var_os("CI").is_none(), "kernel.yama.ptrace_scope denies CMA");
        eprintln!("not run: kernel.yama.ptrace_scope denies CMA");
    }
    is_allowed
}

#[test]
fn long_messages_go_in_pieces_where_cma_is_denied() {
    let methods = || {
        let mut command = observed("shm.method=cma").command(env!("CARGO_BIN_EXE_hazards"));
        methods_of(&command.args(["--shrink", "20", "order"]).output().unwrap())
    };
    confined(|| assert_eq!(methods(), ["pieces"]));
    if allows_cma() {
        assert_eq!(methods(), ["cma"]);
    }
}

#[test]
fn a_segment_that_is_larger_than_the_file_size_limit_is_still_shared() {
    let limited = job(12, Transport::SharedMemory).args(["prlimit", "--fsize=104857600"]);
    limited.run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        let mut room = vec![size; 100_000];
        world.sendrecv(&vec![rank; 100_000], next, 0, &mut room, previous, 0)?;
        assert!(room.iter().all(|&word| word == previous));
        Ok(())
    });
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

/// Enough long messages for trials of every method, whose rooms are skewed against their data in the page.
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
fn long_messages_arrive_whole_by_each_forced_method_however_they_are_aligned() {
    for method in
        ["cma", "pieces", "uncached"].into_iter().filter(|&it| it != "cma" || allows_cma())
    {
        if let Some(output) = observed(&format!("shm.method={method}")).output(send_long_messages) {
            assert_eq!(methods_of(&output), [method]);
        }
    }
}

#[test]
fn long_messages_arrive_whole_while_every_method_is_tried() {
    if allows_cma()
        && let Some(output) = observed("").output(send_long_messages)
    {
        assert_eq!(methods_of(&output), ["cma", "pieces", "uncached"]);
    }
}
