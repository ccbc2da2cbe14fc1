//! One-sided communication through the Rust API, on every path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use oxmpi::op::{NoOp, Replace, Sum};
use oxmpi::{Communicator, Datatype, Element, ErrorKind, Result, Window};
use oxmpi_tests::{Transport, is_full, job, run, run_everywhere};

use crate::diagnosis::assert_ends;
use crate::ring;

/// Runs `body` on a zeroed window of the library's memory, and then on one of the program's.
fn with_each_memory<'u, T: Element + Default>(
    world: &Communicator<'u>,
    len: usize,
    body: impl Fn(&mut Window<'u, T>) -> Result<()>,
) -> Result<()> {
    for mut window in [world.allocate_window(len)?, world.create_window(vec![T::default(); len])?] {
        body(&mut window)?;
        window.free()?;
    }
    Ok(())
}

#[test]
fn puts_and_gets_of_every_length_arrive_in_every_kind_of_epoch() {
    run_everywhere(4, |world| {
        let (right, left) = ring(world);
        let [origins, targets] = [left, right].map(|rank| world.group().include([rank]).unwrap());
        with_each_memory::<u32>(world, 300_001, |window| {
            for (round, len) in
                [0, 1, 7, 1000, 5000, 20_000, 300_000].repeat(4).into_iter().enumerate()
            {
                let of =
                    |rank| Vec::from_iter((0..len).map(|at| (at * 31 + rank + round * 8) as u32));
                let (data, mut back) = (of(world.rank()), vec![0; len]);
                let body = |epoch: &oxmpi::Epoch<'_, '_, u32>| {
                    epoch.scope(|part| part.put(&data, right, 1))?;
                    epoch.read(&mut back, right, 1)
                };
                match round % 4 {
                    0 => window.fence(body),
                    1 => window.exchange(&origins, &targets, body),
                    2 => window.lock(right, body).and_then(|()| world.barrier()),
                    _ => window.lock_all(body).and_then(|()| world.barrier()),
                }?;
                assert!(back == data && window.local()?[1..=len] == of(left), "round {round}");
                world.barrier()?;
            }
            Ok(())
        })
    });
}

#[test]
fn padded_structs_and_strides_on_both_sides_keep_their_neighbours() {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
    #[repr(C)]
    struct Particle {
        kind: u8,
        mass: f64,
    }
    const COUNT: usize = 5000;
    run_everywhere(3, |world| {
        let (right, left) = ring(world);
        let particle = |rank: usize, at: usize| Particle { kind: rank as u8 + 1, mass: at as f64 };
        let data = Vec::from_iter((0..2 * COUNT).map(|at| particle(world.rank(), at)));
        let [seconds, thirds] =
            [2, 3].map(|stride| Datatype::element().vector(COUNT, 1, stride).unwrap());
        let view = seconds.view(&data[..])?;
        with_each_memory(world, 3 * COUNT, |window| {
            window.fence(|epoch| epoch.put(&view, right, (1, &thirds)))?;
            for (at, found) in window.local()?.iter().enumerate() {
                let wanted =
                    if at % 3 == 1 { particle(left, at / 3 * 2) } else { Particle::default() };
                assert_eq!(*found, wanted);
            }
            Ok(())
        })
    });
}

#[test]
fn every_kind_of_accumulate_is_atomic_with_every_other() {
    const ROUNDS: u64 = 200;
    run_everywhere(4, |world| {
        let (ones, evens) = (vec![1_u64; 3000], Datatype::element().vector(3000, 1, 2)?);
        with_each_memory::<u64>(world, 6000, |window| {
            window.lock_all(|epoch| {
                (0..ROUNDS).try_for_each(|_| {
                    epoch.accumulate(&ones, 0, (0, &evens), Sum)?;
                    let mut seen = epoch.fetch_and_op(1, 0, 0, Sum)?;
                    loop {
                        match epoch.compare_and_swap(seen, seen + 1, 0, 0)? {
                            old if old == seen => return Ok(()),
                            old => seen = old,
                        }
                    }
                })
            })?;
            world.barrier()?;
            let mut first = [0; 3];
            window.lock_shared(0, |epoch| epoch.get(&mut first, 0, 0))?;
            assert_eq!(first, [3 * 4 * ROUNDS, 0, 4 * ROUNDS]);
            Ok(())
        })
    });
}

#[test]
fn an_exclusive_lock_keeps_out_other_ranks_and_the_owner() {
    run_everywhere(4, |world| {
        with_each_memory::<u64>(world, 1, |window| {
            for _ in 0..300 {
                if world.rank() == 0 {
                    window.local()?[0] += 1;
                    continue;
                }
                window.lock(0, |epoch| {
                    let mut value = 0_u64;
                    epoch.read(&mut value, 0, 0)?;
                    value += 1;
                    epoch.scope(|part| part.put(&value, 0, 0))
                })?;
            }
            world.barrier()?;
            assert_eq!(window.lock_shared(0, |epoch| epoch.fetch_and_op(0, 0, 0, NoOp))?, 1200);
            Ok(())
        })
    });
}

#[test]
fn an_epoch_ends_while_its_target_makes_no_call() {
    run_everywhere(2, |world| {
        let (folder, _made) = crate::files::folder(world)?;
        let (sign, data) = (folder.join("done"), vec![1; 1 << 18]);
        with_each_memory::<u32>(world, data.len(), |window| {
            if world.rank() == 0 {
                window.lock(1, |epoch| {
                    epoch.scope(|part| part.put(&data, 1, 0))?;
                    epoch.accumulate(&data, 1, 0, Sum)
                })?;
                std::fs::write(&sign, "").unwrap();
            } else {
                while std::fs::remove_file(&sign).is_err() {
                    std::thread::sleep(Duration::from_millis(1));
                }
                assert!(window.local()?.iter().all(|&it| it == 2));
            }
            world.barrier()
        })
    });
}

#[test]
fn an_access_outside_the_window_or_the_epoch_names_the_rank_and_changes_nothing() {
    run_everywhere(3, |world| {
        let (right, left) = ring(world);
        with_each_memory::<u8>(world, 4, |window| {
            for index in [2, 4, usize::MAX] {
                let error =
                    window.lock(right, |epoch| epoch.put(&[1; 3], right, index)).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::OutsideWindow);
                assert!(error.to_string().contains(&format!("rank {right}")), "{error}");
            }
            let error = window.lock(right, |epoch| epoch.put(&[1], left, 0)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Epoch);
            assert!(error.to_string().contains(&format!("rank {left}")), "{error}");
            world.barrier()?;
            assert_eq!(*window.local()?, [0; 4]);
            Ok(())
        })
    });
}

#[test]
fn a_panic_ends_its_epoch_and_releases_the_lock() {
    run_everywhere(2, |world| {
        with_each_memory::<u8>(world, 1, |window| {
            let panics = || {
                window.lock::<()>(0, |epoch| {
                    epoch.accumulate(&[1], 0, 0, Sum)?;
                    std::panic::resume_unwind(Box::new(()))
                })
            };
            assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
            world.barrier()?;
            assert_eq!(window.lock(0, |epoch| epoch.fetch_and_op(2, 0, 0, Replace))?, 2);
            Ok(())
        })
    });
}

#[test]
fn a_dropped_window_serves_until_all_ranks_have_let_go() {
    run_everywhere(2, |world| {
        let window = world.create_window(vec![world.rank() + 7; 100_000])?;
        let kept = (world.rank() == 0).then_some(window);
        drop(world.allocate_window::<u8>(1)?);
        for mut window in kept.into_iter() {
            assert_eq!(window.lock(1, |epoch| epoch.fetch_and_op(0, 1, 99_999, NoOp))?, 8);
        }
        Ok(())
    });
}

#[test]
fn thousands_of_windows_cost_no_descriptors_and_dropped_ones_are_returned() {
    run(3, |world| {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let before = (descriptors(), mappings());
        let windows: Result<Vec<_>> = (0..2000).map(|_| world.allocate_window::<u64>(8)).collect();
        assert!(descriptors() < before.0 + 10 && mappings() > before.1 + 1000);
        drop(windows?);
        while world.allreduce_value(mappings().saturating_sub(before.1 + 100), Sum)? > 0 {
            world.allocate_window::<u8>(0)?.free()?;
        }
        Ok(())
    });
}

#[test]
fn ranks_must_agree_on_the_element() {
    run(2, |world| {
        let error = match world.rank() {
            0 => world.allocate_window::<u32>(1).map(drop),
            _ => world.allocate_window::<f32>(1).map(drop),
        };
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Type);
        Ok(())
    });
}

#[test]
fn a_shared_window_is_one_slice_even_with_empty_parts() {
    run_everywhere(4, |world| {
        let node = world.split_by_node()?;
        let mut array = node.shared_window::<u16>(node.rank() % 2 * 3)?;
        assert!(array.read()?.iter().all(|&it| it == 0));
        array.write()?.fill(node.rank() as u16);
        let wanted = (0..node.size() as u16).flat_map(|rank| vec![rank; usize::from(rank % 2 * 3)]);
        assert_eq!(array.read()?, Vec::from_iter(wanted));
        assert_eq!(array.parts()[..2], [0..0, 0..3]);

        let error = if node.rank() == 0 { array.write().map(drop) } else { array.read().map(drop) };
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Mismatch);
        array.free()
    });
}

#[test]
fn a_deadlock_report_says_who_holds_the_lock() {
    for transport in Transport::ALL {
        let output = job(3, transport).output(|world| {
            let mut window = world.allocate_window::<u8>(1)?;
            window.set_name("the queue");
            match world.rank() {
                1 => window.lock(0, |epoch| {
                    epoch.flush(0)?;
                    world.send(&0_u8, 2, 0)?;
                    world.barrier()
                }),
                2 => world
                    .recv_value::<u8>(1, 0)
                    .and_then(|_| window.lock(0, |it| it.put(&[1], 0, 0))),
                _ => world.barrier(),
            }
        });
        assert_ends(
            output,
            1,
            &["an exclusive lock on its part of the queue held by rank 1, with rank 2 waiting"],
        );
    }
}

#[test]
fn a_deadlock_report_says_whose_fence_or_post_is_missing() {
    for transport in [Transport::SharedMemory, Transport::Tcp] {
        let output = job(2, transport).output(|world| {
            let (mut window, other) =
                (world.allocate_window::<u8>(1)?, world.group().include([0])?);
            match world.rank() {
                0 => window.fence(|_| Ok(())),
                _ => window.exchange(&other, &other, |_| Ok(())),
            }
        });
        let call = if transport == Transport::Tcp { "complete" } else { "post" };
        assert_ends(
            output,
            1,
            &[
                "rank 0 has had no MPI_Win_fence on",
                &format!("rank 1 has had no MPI_Win_{call} on"),
            ],
        );
    }
}

#[test]
fn statistics_count_each_path() {
    let output = job(3, Transport::Mixed).args(["--stats"]).output(|world| {
        with_each_memory::<u8>(world, 8192, |window| {
            window.lock_all(|epoch| {
                (0..3).filter(|_| world.rank() == 0).try_for_each(|to| epoch.put(&[1; 8192], to, 0))
            })
        })
    });
    assert_ends(
        output,
        0,
        &["operations in memory", "operations by CMA", "operations by messages"],
    );
}

#[test]
fn a_put_and_a_get_may_be_huge() {
    let len = if is_full() { (4 << 30) / 8 + 3 } else { 3 << 20 };
    run_everywhere(2, |world| {
        let is_origin = world.rank() == 0;
        let mut window = world.create_window(vec![0_u64; if is_origin { 0 } else { len }])?;
        if is_origin {
            let mut data = Vec::from_iter(0..len as u64);
            window.lock(1, |epoch| epoch.put(&data, 1, 0))?;
            data.fill(0);
            window.lock(1, |epoch| epoch.get(&mut data, 1, 0))?;
            assert!(data.into_iter().eq(0..len as u64));
        }
        window.free()
    });
}
