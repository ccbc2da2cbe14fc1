//! Forcing algorithms with `OXMPI_TUNE`, and seeing them with `OXMPI_LOG`.

use oxmpi::op::{Sum, ordered};
use oxmpi::{Communicator, Result};
use oxmpi_tests::{Transport, job};

/// What rank 0 logs, without its prefix.
fn choices(
    ranks: usize,
    tune: &str,
    body: impl FnOnce(&Communicator<'_>) -> Result<()>,
) -> Option<Vec<String>> {
    let job =
        job(ranks, Transport::SharedMemory).env("OXMPI_TUNE", tune).env("OXMPI_LOG", "algorithm");
    let output = job.output(body)?;
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let lines = log.lines().filter_map(|line| line.strip_prefix("oxmpi: rank 0: algorithm: "));
    Some(lines.map(Into::into).collect())
}

#[test]
fn forced_algorithms_are_used_and_each_is_logged_once() {
    let forced = [
        ["barrier=tree", "bcast=chain", "allgather=ring", "allreduce=ring", "scan=chain"],
        [
            "barrier=dissemination",
            "bcast=tree",
            "allgather=doubling",
            "allreduce=doubling",
            "scan=doubling",
        ],
    ];
    for forced in forced {
        let tune = forced.map(|choice| format!("coll.{choice}")).join(",");
        let log = choices(4, &tune, |world| {
            let (mut word, mut all) = (world.rank(), [0; 4]);
            world.barrier()?;
            world.broadcast(&mut word, 3)?;
            world.allgather(&world.rank(), &mut all)?;
            assert_eq!((word, all, world.allreduce_value(1, Sum)?), (3, [0, 1, 2, 3], 4));
            world.scan(&1_usize, &mut word, Sum)
        });
        let Some(log) = log else { continue };
        assert_eq!(Vec::from_iter(log.iter().filter_map(|line| line.split(' ').next())), forced);
        assert!(log[1].ends_with(" for 8 bytes on 4 ranks"), "{log:?}");
    }
}

#[test]
fn a_forced_algorithm_that_cannot_work_gives_way() {
    let tune = "coll.allgather=doubling,coll.allreduce=ring";
    let log = choices(3, tune, |world| {
        let mut all = [0; 3];
        world.allgather(&world.rank(), &mut all)?;
        let last = world.allreduce_value(world.rank(), ordered(|_, later: usize| later))?;
        assert_eq!((all, last), ([0, 1, 2], 2));
        Ok(())
    });
    let expected =
        ["allgather", "allreduce"].map(|it| format!("{it}=direct for 8 bytes on 3 ranks"));
    log.inspect(|log| assert_eq!(log, &expected));
}

#[test]
fn a_threshold_moves_the_choice() {
    let log = choices(2, "coll.allreduce_pair_bytes=8", |world| {
        world.allreduce_value(1.0, Sum)?;
        world.allreduce_value([1.0; 2], Sum).map(drop)
    });
    let expected = ["doubling for 8", "rabenseifner for 16"];
    log.inspect(|log| {
        assert_eq!(log, &expected.map(|it| format!("allreduce={it} bytes on 2 ranks")))
    });
}
