//! A full or failing disk loses nothing in silence, and leaves no rank waiting.

use oxmpi_core::simulation::Simulation;
use oxmpi_core::{ErrorKind, Info, Result};
use oxmpi_datatype::Datatype;
use oxmpi_io::{Direction, Displacement, File};

use crate::disk::{Disk, access};

const RANKS: usize = 4;
const EACH: usize = 120;

/// Writes every fourth byte.
async fn write_column(file: &File, rank: usize, is_collective: bool) -> Result<()> {
    let column = Datatype::BYTE.resized(0, RANKS as isize).unwrap();
    let start = Displacement::Bytes(rank as i64);
    file.set_view(start, (&Datatype::BYTE, &column), b"native", &Info::new()).await.unwrap();
    let mut memory = [rank as u8 + 1; EACH];
    let data = (&mut memory[..], EACH, &Datatype::BYTE);
    // SAFETY: the memory outlives the access.
    let written = unsafe { file.access(access(Direction::Write, (0.into(), is_collective), data)) };
    written.await.into_result().map(drop)
}

#[test]
fn every_rank_whose_data_did_not_fit_is_told() {
    for seed in 0..200 {
        let disk = Disk::new(Vec::new(), seed);
        disk.state().space = seed as usize * 7 % (RANKS * EACH);
        let hints = [("cb_nodes", (1 + seed % 4).to_string()), ("cb_buffer_size", "64".into())];
        let results = Simulation::harsh(RANKS, seed).run(async |world| {
            let file = disk.open_on(&world, &hints).await;
            let written = write_column(&file, world.rank(), seed % 3 > 0).await;
            file.close().await.unwrap();
            written
        });
        assert!(results.iter().any(Result::is_err));
        for (rank, result) in results.into_iter().enumerate() {
            let on_disk = disk.state().bytes.iter().filter(|&&it| it == rank as u8 + 1).count();
            match result {
                Ok(()) => assert_eq!(on_disk, EACH, "seed {seed}"),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::NoSpace);
                    assert!(error.to_string().contains(r#"cannot write "data""#), "{error}");
                }
            }
        }
    }
}

#[test]
fn a_failed_flush_is_reported_to_all_ranks_by_every_later_sync_and_by_close() {
    let disk = Disk::new(Vec::new(), 1);
    disk.state().fails_flush = true;
    Simulation::harsh(RANKS, 1).run(async |world| {
        let file = disk.open_on(&world, &[]).await;
        write_column(&file, world.rank(), true).await.unwrap();
        for result in [file.sync().await, file.sync().await, file.close().await] {
            assert!(result.unwrap_err().to_string().contains("the device has failed"));
        }
    });
}
