//! Real files, through the Rust API.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use ndarray::{Array2, s};
use oxmpi::{AccessMode, Communicator, Datatype, ErrorKind, Position, Representation, Result};
use oxmpi_tests::{Transport, job, run, run_everywhere, stdout_of};

const NEW: AccessMode = AccessMode::CREATE.union(AccessMode::READ_WRITE);

/// A folder of rank 0's, which goes when that rank drops it.
pub fn folder(world: &Communicator<'_>) -> Result<(PathBuf, Option<tempfile::TempDir>)> {
    let made = (world.rank() == 0).then(|| tempfile::tempdir().unwrap());
    let mut name = made.as_ref().map_or(Vec::new(), |it| it.path().as_os_str().as_bytes().into());
    world.broadcast_vec(&mut name, 0)?;
    Ok((OsStr::from_bytes(&name).into(), made))
}

#[test]
fn blocks_of_an_array_are_written_from_views_and_read_in_another_shape() {
    run_everywhere(4, |world| {
        let (folder, _made) = folder(world)?;
        let path = folder.join(OsStr::from_bytes(b"not \xff UTF-8: a name"));
        let whole = Array2::from_shape_fn((300, 400), |(row, column)| (row * 400 + column) as u32);
        let (columns, rows) = (
            100 * world.rank()..100 * world.rank() + 100,
            75 * world.rank()..75 * world.rank() + 75,
        );
        let mut file = world.open::<u32>(&path, NEW)?;
        file.write_block(
            16,
            &[300, 400],
            &[0..300, columns.clone()],
            &whole.slice(s![.., columns]),
        )?;
        file.sync()?;
        let mut slab = vec![0; 75 * 400];
        file.read_block(16, &[300, 400], &[rows.clone(), 0..400], &mut slab)?;
        assert!(slab.iter().eq(whole.slice(s![rows, ..])));
        file.close()?;
        let expected = [0; 4].iter().chain(&whole).flat_map(|word| word.to_ne_bytes());
        assert!(expected.eq(std::fs::read(&path).unwrap()));
        world.barrier()
    });
}

#[test]
fn ranks_that_write_fine_pieces_alone_never_undo_each_other() {
    run(3, |world| {
        let (folder, _made) = folder(world)?;
        let every_fourth = Datatype::<u8>::element().resized(4)?;
        let file = world.open::<u8>(folder.join("data"), NEW)?;
        let file = file.view(world.rank() as u64, &every_fourth, Representation::Native)?;
        for start in (0..200_000).step_by(5000) {
            file.write(start, &[world.rank() as u8 + 1; 5000])?;
        }
        file.close()?;
        let bytes = std::fs::read(folder.join("data")).unwrap();
        assert!(bytes == [1, 2, 3, 0].repeat(200_000)[..799_999]);
        world.barrier()
    });
}

#[test]
fn a_view_of_a_billion_blocks_reaches_far_past_4_gib_in_little_memory() {
    job(2, Transport::SharedMemory).args(["prlimit", "--data=268435456"]).run(|world| {
        let (folder, _made) = folder(world)?;
        let alternate = Datatype::<u64>::element().vector(1_000_000_000, 1, 2)?;
        let file = world.open::<u64>(folder.join("sparse"), NEW)?;
        let mut file = file.view(8 * world.rank() as u64, &alternate, Representation::Native)?;
        let (last, mut read) = (999_999_997, [0; 3]);
        file.write_all(last, &[world.rank() as u64 + 7; 3])?;
        file.sync()?;
        assert_eq!((file.size()?, file.read_all(last, &mut read)?), (16_000_000_000, 3));
        assert_eq!(read, [world.rank() as u64 + 7; 3]);
        file.close()
    });
}

#[test]
fn a_nonblocking_collective_write_ends_while_all_ranks_compute() {
    run_everywhere(2, |world| {
        const EACH: usize = 1 << 19;
        let (folder, _made) = folder(world)?;
        let alternate = Datatype::<u64>::element().resized(2)?;
        let file = world.open::<u64>(folder.join("data"), NEW)?;
        let mut file = file.view(8 * world.rank() as u64, &alternate, Representation::Native)?;
        let (request, start) = (file.start_write_all(0, vec![u64::MAX; EACH])?, Instant::now());
        while std::fs::read(folder.join("data")).unwrap() != vec![0xff; 16 * EACH] {
            assert!(start.elapsed().as_secs() < 60, "it waits for an MPI call");
            std::thread::sleep(Duration::from_millis(10));
        }
        request.wait()?;
        file.close()
    });
}

#[test]
fn in_atomic_mode_a_read_never_sees_half_a_write() {
    run(2, |world| {
        let (folder, _made) = folder(world)?;
        let pieces = Datatype::<u8>::element().vector(50, 3, 9000)?;
        let file = world.open::<u8>(folder.join("data"), NEW)?;
        let mut file = file.view(0, &pieces, Representation::Native)?;
        file.set_atomic(true)?;
        for turn in 0..250 {
            let mut read = [0; 150];
            file.write(0, &[turn / 2 * 2 + world.rank() as u8; 150])?;
            file.read(0, &mut read)?;
            assert_eq!(read, [read[0]; 150]);
        }
        file.close()
    });
}

#[test]
fn external32_is_big_endian_and_ordered_writes_follow_the_ranks() {
    run_everywhere(3, |world| {
        let (folder, _made) = folder(world)?;
        let file = world.open::<u16>(folder.join("data"), NEW)?;
        let mut file = file.view(0, &Datatype::<u16>::element(), Representation::External32)?;
        file.write_all(Position::Shared, &vec![0x100 + world.rank() as u16; world.rank()])?;
        file.close()?;
        assert_eq!(std::fs::read(folder.join("data")).unwrap(), [1, 1, 1, 2, 1, 2]);
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "there is a side file");
        world.barrier()
    });
}

#[test]
fn opening_fails_on_all_ranks_if_they_disagree_or_one_cannot() {
    run(2, |world| {
        let (folder, _made) = folder(world)?;
        let (path, own) = (folder.join("data"), folder.join(world.rank().to_string()));
        let open = |path, mode| world.open::<u8>(path, mode).unwrap_err();
        let missing = open(&path, AccessMode::READ_ONLY);
        assert_eq!(missing.kind(), ErrorKind::NoSuchFile);
        assert!(missing.to_string().starts_with(&format!("rank 0 cannot open {path:?}: No such")));
        assert_eq!(
            open(&path, [NEW, AccessMode::READ_ONLY][world.rank()]).kind(),
            ErrorKind::Mismatch
        );
        std::fs::write(&own, "").unwrap();
        assert_eq!(open(&own, NEW).kind(), ErrorKind::Mismatch);
        world.barrier()
    });
}

#[test]
fn a_full_file_system_fails_the_write_on_every_rank() {
    let Some(folder) = std::env::var_os("SMALL_FOLDER") else {
        // The test starts again, where it can mount a file system of its own.
        let (small, mut confined) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
        let mount = r#"mount -t tmpfs -o size=256k none "$SMALL_FOLDER" && exec "$@""#;
        confined.args(["--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]);
        confined.arg(std::env::current_exe().unwrap()).arg("a_full_file_system_fails");
        return assert!(stdout_of(confined.env("SMALL_FOLDER", small.path())).contains("1 passed"));
    };
    run(3, |world| {
        let every_fourth = Datatype::<u64>::element().resized(4)?;
        let file = world.open::<u64>(PathBuf::from(folder).join("data"), NEW)?;
        let mut file = file.view(8 * world.rank() as u64, &every_fourth, Representation::Native)?;
        let data = vec![1; 100_000];
        for written in [file.write_all(0, &data), file.write(0, &data)] {
            assert_eq!(written.unwrap_err().kind(), ErrorKind::NoSpace);
        }
        file.close()
    });
}

#[test]
fn a_deadlock_report_names_the_file_call_and_the_file() {
    let output = job(2, Transport::SharedMemory).output(|world| {
        let (folder, made) = folder(world)?;
        let mut file = world.open::<u8>(folder.join("data"), NEW)?;
        // The job is killed, so nothing else would remove it.
        drop(made);
        if world.rank() == 0 { file.write_all(0, &[1]) } else { world.barrier() }
    });
    let Some(output) = output else { return };
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(
        ["deadlock", "MPI_File_write_all", "/data"].iter().all(|it| report.contains(it)),
        "{report}"
    );
}

#[test]
fn rows_with_long_gaps_are_read_whole_and_stop_at_the_end_of_the_file() {
    const ROW: usize = 512;
    const LEN: usize = 1500 * 2 * ROW + 100;
    job(2, Transport::SharedMemory).run(|world| {
        let (folder, _kept) = folder(world)?;
        let bytes = Vec::from_iter((0..LEN).map(|at| (at % 251) as u8));
        let mut file = world.open::<u8>(folder.join("rows"), NEW)?;
        file.write_all(0, &bytes[..LEN * world.rank()])?;
        file.sync()?;
        let row = Datatype::element().contiguous(ROW)?.resized(2 * ROW)?;
        let mut file = file.view((world.rank() * ROW) as u64, &row, Representation::Native)?;
        let mut room = vec![0_u8; LEN];
        let count = file.read_all(0, &mut room)?;
        let ours = bytes.chunks(ROW).skip(world.rank()).step_by(2);
        assert!(room[..count].iter().eq(ours.flatten()));
        file.close()
    });
}
