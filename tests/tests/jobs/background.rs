//! What goes on while a rank stays outside MPI.
//!
//! No test here measures a time. A rank stays away until a file says that its peer has finished, so
//! without background progress the job never ends.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use oxmpi::op::{self, Sum};
use oxmpi::{Communicator, Result};
use oxmpi_tests::{Transport, job, run};

const LONG: usize = 1 << 20;

fn flag(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("TEST_FLAGS").unwrap()).join(name)
}

fn raise(name: &str) {
    fs::write(flag(name), "").unwrap();
}

fn stay_away_until(is_over: impl Fn() -> bool) {
    while !is_over() {
        thread::sleep(Duration::from_millis(1));
    }
}

fn stay_away_until_raised(name: &str) {
    stay_away_until(|| flag(name).exists());
}

fn on_every_transport(ranks: usize, body: impl Fn(&Communicator<'_>) -> Result<()>) {
    for transport in Transport::ALL {
        let flags = tempfile::tempdir().unwrap();
        job(ranks, transport).env("TEST_FLAGS", flags.path()).run(&body);
    }
}

fn pattern(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

#[test]
fn first_sends_arrive_while_their_sender_computes() {
    on_every_transport(2, |world| {
        for len in [1, LONG] {
            let name = len.to_string();
            if world.rank() == 0 {
                let send = world.nonblocking().send(pattern(len), 1, 0)?;
                stay_away_until_raised(&name);
                send.wait()?;
            } else {
                let mut data = vec![0; len];
                world.recv(&mut data, 0, 0)?;
                assert!(data == pattern(len));
                raise(&name);
            }
        }
        Ok(())
    });
}

#[test]
fn synchronous_sends_end_while_their_receiver_computes() {
    on_every_transport(2, |world| {
        for len in [1, LONG] {
            let name = len.to_string();
            if world.rank() == 0 {
                world.ssend(&pattern(len), 1, 0)?;
                raise(&name);
            } else {
                let receive = world.nonblocking().recv(vec![0; len], 0, 0)?;
                stay_away_until_raised(&name);
                assert!(receive.wait()?.0 == pattern(len));
            }
        }
        Ok(())
    });
}

#[test]
fn strided_data_moves_while_either_side_computes() {
    on_every_transport(2, |world| {
        for busy in 0..2 {
            let fill = |(row, _)| if world.rank() == 0 { row } else { 0 };
            let mut grid = ndarray::Array2::from_shape_fn((LONG / 4, 2), fill);
            let (mut column, name) = (grid.column_mut(1), busy.to_string());
            world.scope(|requests| {
                match world.rank() {
                    0 => drop(requests.send(&column, 1, 0)?),
                    _ => drop(requests.recv(&mut column, 0, 0)?),
                }
                if world.rank() == busy {
                    stay_away_until_raised(&name);
                }
                Ok(())
            })?;
            raise(&name);
            assert!(grid.column(1).iter().copied().eq(0..LONG / 4));
        }
        Ok(())
    });
}

#[test]
fn a_rank_with_nothing_posted_accepts_a_connection_and_returns_credit() {
    on_every_transport(2, |world| {
        // More than a sender's credit and a ring, and less than the receiver's pool.
        let (count, data) = (2000, pattern(2000));
        if world.rank() == 0 {
            (0..count).try_for_each(|_| world.send(&data, 1, 0))?;
            raise("sent");
        } else {
            stay_away_until_raised("sent");
            (0..count).try_for_each(|_| world.recv(&mut vec![0_u32; 2000], 0, 0).map(drop))?;
        }
        Ok(())
    });
}

#[test]
fn collectives_end_on_one_rank_while_all_others_compute() {
    on_every_transport(5, |world| {
        let finish = |name: &str| match world.rank() {
            3 => {}
            _ => stay_away_until_raised(name),
        };
        let sums: Vec<_> = pattern(LONG).iter().map(|term| 5 * term).collect();
        let once = world.nonblocking().allreduce(pattern(LONG), vec![0; LONG], Sum)?;
        finish("once");
        assert!(once.wait()?.1 == sums);
        raise("once");

        let mut repeated = world.persistent().barrier()?;
        for name in ["first", "second"] {
            repeated.start()?;
            finish(name);
            repeated.wait()?;
            raise(name);
        }
        Ok(())
    });
}

#[test]
fn a_closure_reduces_only_on_the_thread_that_the_level_allows() {
    run(2, |world| {
        let threads = Arc::new(Mutex::new(Vec::new()));
        let seen = threads.clone();
        let add = op::commutative(move |left: u32, right| {
            seen.lock().unwrap().push(thread::current().id());
            left + right
        });
        for late in 0..2 {
            thread::sleep(Duration::from_millis(if world.rank() == late { 100 } else { 0 }));
            let sum = world.nonblocking().allreduce(vec![1; 8], vec![0; 8], &add)?;
            thread::sleep(Duration::from_millis(200));
            assert_eq!(sum.wait()?.1, [2; 8]);
        }
        let threads = threads.lock().unwrap();
        assert!(!threads.is_empty() && threads.iter().all(|&id| id == thread::current().id()));
        Ok(())
    });
}

/// The status file of each background thread of this process.
fn background_threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    statuses.filter(|status| status.contains("oxmpi-progress")).collect()
}

fn status_field(name: &str) -> String {
    stay_away_until(|| !background_threads().is_empty());
    let status = &background_threads()[0];
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().into()
}

#[test]
fn the_thread_takes_none_of_the_programs_signals() {
    run(1, |_| {
        let blocked = u64::from_str_radix(&status_field("SigBlk:"), 16).unwrap();
        for signal in [libc::SIGINT, libc::SIGALRM, libc::SIGUSR1, libc::SIGCHLD, libc::SIGRTMAX()]
        {
            assert_eq!(blocked >> (signal - 1) & 1, 1, "{signal}");
        }
        Ok(())
    });
}

#[test]
fn the_thread_sleeps_for_good_beside_a_rank_with_nothing_pending() {
    on_every_transport(2, |world| {
        world.allreduce(&pattern(LONG), &mut vec![0; LONG], Sum)?;
        // This spans many of its checks, if it still makes any.
        stay_away_until(|| {
            let before = status_field("voluntary_ctxt_switches:");
            thread::sleep(Duration::from_millis(300));
            status_field("voluntary_ctxt_switches:") == before
        });
        world.barrier()
    });
}

#[test]
fn one_setting_leaves_the_thread_out() {
    job(2, Transport::SharedMemory).env("OXMPI_BACKGROUND_PROGRESS", "off").run(|world| {
        let sum = world.nonblocking().allreduce(vec![1; LONG], vec![0; LONG], Sum)?;
        assert!(sum.wait()?.1 == vec![2; LONG]);
        assert!(background_threads().is_empty());
        Ok(())
    });
}

#[test]
fn a_fork_during_a_transfer_harms_neither_process() {
    on_every_transport(2, |world| {
        let peer = 1 - world.rank();
        let exchange =
            world.nonblocking().sendrecv(pattern(LONG), peer, 0, vec![0; LONG], peer, 0)?;
        for _ in 0..20 {
            let mut status = 1;
            // SAFETY: the child only exits.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(0),
                    child => assert_eq!(libc::waitpid(child, &raw mut status, 0), child),
                }
            }
            assert_eq!(status, 0);
        }
        assert!(exchange.wait()?.1 == pattern(LONG));
        Ok(())
    });
}

#[test]
fn data_stays_whole_when_the_two_threads_change_places_all_the_time() {
    let eager = "background.delay=1us,background.interval=20us,background.pause=0ns";
    for transport in Transport::ALL {
        job(3, transport).env("OXMPI_TUNE", eager).run(|world| {
            let (next, previous) = crate::ring(world);
            for round in 0..300_usize {
                let len = 1 << (round * 7 % 17);
                let calls = world.nonblocking();
                let ring = calls.sendrecv(vec![round; len], next, 0, vec![0; len], previous, 0)?;
                let sum = calls.allreduce(vec![round; len], vec![0; len], Sum)?;
                thread::sleep(Duration::from_micros(((round + world.rank()) % 5 * 60) as u64));
                assert!(
                    ring.wait()?.1 == vec![round; len] && sum.wait()?.1 == vec![3 * round; len]
                );
            }
            Ok(())
        });
    }
}
