//! Random views and accesses of several ranks at once, against a serial model.

use fastrand::Rng;
use oxmpi_core::simulation::{Simulation, completion};
use oxmpi_core::{Comm, Info};
use oxmpi_datatype::Datatype;
use oxmpi_io::{Direction, Displacement, File, Position};

use crate::disk::{Disk, access};

/// The pieces that one rank has of a tile, each with a length and an offset.
type Pieces = Vec<(usize, isize)>;

/// One rank's view, and its access.
struct Part {
    filetype: Datatype,
    /// Where in the file each byte of the access lies.
    places: Vec<usize>,
    offset: u64,
    /// The distance between its bytes in memory.
    pitch: usize,
}

/// Deals a tile out among the ranks, and leaves holes.
fn deal(random: &mut Rng, ranks: usize) -> (Vec<Pieces>, usize) {
    let (mut pieces, mut end) = (vec![Pieces::new(); ranks], 0);
    let (is_regular, len) = (random.bool(), 1 << random.u32(..6));
    for index in 0..random.usize(1..60) {
        let (owner, len) = match is_regular {
            true => (index % (ranks + len % 3), len),
            false => (random.usize(..=ranks), random.usize(1..=len)),
        };
        pieces.get_mut(owner).into_iter().for_each(|own| own.push((len, end as isize)));
        end += len;
    }
    (pieces, end)
}

fn parts(random: &mut Rng, ranks: usize, displacement: usize) -> Vec<Part> {
    let (pieces, extent) = deal(random, ranks);
    let part = |pieces: Pieces| {
        let bytes = pieces.iter().flat_map(|&(len, at)| at as usize..at as usize + len);
        let tile = Vec::from_iter(bytes);
        let (offset, len) = (random.usize(..=2 * tile.len()), random.usize(..=4 * tile.len()));
        let place = |index| displacement + index / tile.len() * extent + tile[index % tile.len()];
        let filetype = Datatype::BYTE.hindexed(&pieces).unwrap();
        Part {
            filetype: filetype.resized(0, extent as isize).unwrap(),
            places: (offset..offset + len).map(place).collect(),
            offset: offset as u64,
            pitch: random.usize(1..=3),
        }
    };
    pieces.into_iter().map(part).collect()
}

fn hints(random: &mut Rng, ranks: usize) -> Vec<(&'static str, String)> {
    let mut switch = || random.choice(["automatic", "enable", "disable"]).unwrap().to_owned();
    let switches = ["romio_cb_read", "romio_cb_write", "romio_ds_read"].map(|key| (key, switch()));
    let sizes = [
        ("cb_nodes", random.usize(1..=ranks)),
        ("cb_buffer_size", random.usize(1..200)),
        ("ind_rd_buffer_size", random.usize(1..200)),
        ("striping_unit", random.usize(1..100)),
    ];
    sizes.into_iter().map(|(key, size)| (key, size.to_string())).chain(switches).collect()
}

/// Makes the access in one of its four forms, and says how many bytes it moved.
async fn make(
    (file, comm): (&File, &Comm),
    (direction, form): (Direction, u8),
    part: &Part,
    memory: &mut [u8],
) -> usize {
    let spaced = Datatype::BYTE.resized(0, part.pitch as isize).unwrap();
    let how = (Position::At(part.offset), form % 2 == 0);
    let access = access(direction, how, (memory, part.places.len(), &spaced));
    // SAFETY: the memory has room for every byte, and outlives the access.
    let ended = unsafe {
        match form / 2 {
            0 => file.access(access).await,
            _ => completion(comm, file.start("a test", access).await.unwrap()).await,
        }
    };
    ended.into_result().unwrap().bytes
}

fn value(rank: usize, place: usize) -> u8 {
    (place * 7 + rank * 31 + 1) as u8
}

fn check(seed: u64, direction: Direction) {
    let mut random = Rng::with_seed(seed);
    let (ranks, displacement, form) = (random.usize(1..=6), random.usize(..50), random.u8(..4));
    let (parts, hints) = (parts(&mut random, ranks, displacement), hints(&mut random, ranks));
    let before = Vec::from_iter((0..random.usize(..3000)).map(|_| random.u8(..)));
    let (disk, per_node) = (Disk::new(before.clone(), seed), random.u32(1..4));
    Simulation::harsh(ranks, seed).on_nodes(|rank| rank / per_node).run(async |world| {
        let (file, part) = (disk.open_on(&world, &hints).await, &parts[world.rank()]);
        let (start, types) =
            (Displacement::Bytes(displacement as i64), (&Datatype::BYTE, &part.filetype));
        file.set_view(start, types, b"native", &Info::new()).await.unwrap();
        let spaced = |bytes: &mut dyn Iterator<Item = u8>| {
            Vec::from_iter(bytes.flat_map(|byte| [byte, 0xee, 0xee].into_iter().take(part.pitch)))
        };
        let mut memory = spaced(&mut part.places.iter().map(|&place| value(world.rank(), place)));
        let moved = make((&file, &world), (direction, form), part, &mut memory).await;
        if direction == Direction::Write {
            assert_eq!(moved, part.places.len());
        } else {
            assert_eq!(moved, part.places.partition_point(|&place| place < before.len()));
            let read = |&at: &usize| before.get(at).copied().unwrap_or(value(world.rank(), at));
            assert!(memory == spaced(&mut part.places.iter().map(read)));
        }
        file.close().await.unwrap();
    });

    let (mut bytes, mut is_written) = (before.clone(), vec![false; before.len()]);
    for (rank, part) in parts.iter().enumerate().filter(|_| direction == Direction::Write) {
        for &place in &part.places {
            bytes.resize(bytes.len().max(place + 1), 0);
            is_written.resize(bytes.len(), false);
            (bytes[place], is_written[place]) = (value(rank, place), true);
        }
    }
    let state = disk.state();
    assert!(state.bytes == bytes && state.is_written == is_written, "seed {seed}");
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TEST_SCHEDULES").map_or(400, |count| count.parse::<u64>().unwrap() / 10)
}

#[test]
fn writes_change_exactly_the_bytes_that_were_given() {
    seeds().for_each(|seed| check(seed, Direction::Write));
}

#[test]
fn reads_give_the_bytes_of_the_view_and_the_true_count_at_the_end() {
    seeds().for_each(|seed| check(seed, Direction::Read));
}

#[test]
fn interleaved_pieces_reach_the_disk_in_one_write_for_each_aggregator() {
    let disk = Disk::new(Vec::new(), 0);
    disk.state().random = None;
    Simulation::calm(6).on_nodes(|rank| rank / 3).run(async |world| {
        let file = disk.open_on(&world, &[("cb_config_list", "*:1".into())]).await;
        let column = Datatype::BYTE.resized(0, 6).unwrap();
        let start = Displacement::Bytes(world.rank() as i64);
        file.set_view(start, (&Datatype::BYTE, &column), b"native", &Info::new()).await.unwrap();
        let mut memory = [world.rank() as u8; 1000];
        let data = (&mut memory[..], 1000, &Datatype::BYTE);
        // SAFETY: the memory outlives the access.
        let written = unsafe { file.access(access(Direction::Write, (0.into(), true), data)) };
        written.await.into_result().unwrap();
        file.close().await.unwrap();
    });
    let state = disk.state();
    assert_eq!((state.writes, &state.bytes), (2, &[0, 1, 2, 3, 4, 5].repeat(1000)));
}

#[test]
fn the_shared_pointer_gives_each_write_a_place_of_its_own_on_any_node() {
    for seed in 0..50 {
        let disk = Disk::new(Vec::new(), seed);
        Simulation::harsh(4, seed).on_nodes(|rank| rank / 2).run(async |world| {
            let file = disk.open_on(&world, &[]).await;
            for is_ordered in [false, false, false, true] {
                let mut memory = [world.rank() as u8; 5];
                let data = (&mut memory[..], 5, &Datatype::BYTE);
                let access = access(Direction::Write, (Position::Shared, is_ordered), data);
                // SAFETY: the memory outlives the access.
                unsafe { file.access(access) }.await.into_result().unwrap();
            }
            assert_eq!(file.shared_position().await, Ok(80));
            file.close().await.unwrap();
        });
        let bytes = disk.state().bytes.clone();
        assert!(bytes.chunks(5).all(|record| record == [record[0]; 5]));
        let mut writers = Vec::from_iter(bytes.into_iter().step_by(5));
        writers[..12].sort_unstable();
        assert_eq!(writers, [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 0, 1, 2, 3]);
    }
}
