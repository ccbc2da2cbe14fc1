//! Random one-sided programs over the simulated network, against a serial model.
//!
//! In each epoch every cell has one use: one origin's puts, anyone's gets, one origin's ordered updates, or
//! anyone's sums. So each result is known, whatever the schedule.

use fastrand::Rng;
use oxmpi_core::simulation::{Simulation, pause};
use oxmpi_core::{Buffer, Comm, Info};
use oxmpi_datatype::{Datatype, Op, Primitive};
use oxmpi_osc::{Completion, LockType, Memory, Operation, Remote, Window, Workspace};
use oxmpi_tuning::osc::OneSided;

const CELLS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Put,
    Get,
    Add,
    FetchAndAdd,
    Swap,
    CompareAndSwap { expected: u64 },
}

#[derive(Debug)]
struct Step {
    kind: Kind,
    origin: usize,
    target: usize,
    first: usize,
    stride: usize,
    data: Vec<u64>,
    /// What the model's cells held before it.
    old: Vec<u64>,
    flushes: bool,
}

#[derive(Clone, Copy, Debug)]
enum Synchronization {
    Fence,
    PostAndStart,
    Lock(LockType),
    LockAll,
}

struct Epoch {
    synchronization: Synchronization,
    steps: Vec<Step>,
    after: Vec<[u64; CELLS]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Written,
    Read,
    Summed,
    UpdatedBy(usize),
}

fn epoch(random: &mut Rng, model: &mut [[u64; CELLS]]) -> Epoch {
    let (ranks, mut steps) = (model.len(), Vec::new());
    let mut uses = vec![[None; CELLS]; ranks];
    for _ in 0..random.usize(..40) {
        let (origin, target, first) =
            (random.usize(..ranks), random.usize(..ranks), random.usize(..CELLS));
        let expected = model[target][first] + random.u64(..2);
        let (kind, usage) = match random.usize(..7) {
            0 => (Kind::Put, Use::Written),
            1 => (Kind::Get, Use::Read),
            2 => (Kind::Add, Use::Summed),
            3 => (Kind::Add, Use::UpdatedBy(origin)),
            4 => (Kind::FetchAndAdd, Use::UpdatedBy(origin)),
            5 => (Kind::Swap, Use::UpdatedBy(origin)),
            _ => (Kind::CompareAndSwap { expected }, Use::UpdatedBy(origin)),
        };
        let most =
            if matches!(kind, Kind::CompareAndSwap { .. }) { 1 } else { 1 << random.u32(..6) };
        let stride = random.usize(1..4);
        let is_free =
            |&at: &usize| uses[target][at].is_none_or(|it| it == usage && it != Use::Written);
        let cells = Vec::from_iter((first..CELLS).step_by(stride).take(most).take_while(is_free));
        let data = Vec::from_iter(cells.iter().map(|_| random.u64(..1 << 32)));
        let old = cells.iter().map(|&at| model[target][at]).collect();
        for (&at, &value) in cells.iter().zip(&data) {
            let cell = &mut model[target][at];
            uses[target][at] = Some(usage);
            *cell = match kind {
                Kind::Put | Kind::Swap => value,
                Kind::Add | Kind::FetchAndAdd => *cell + value,
                Kind::CompareAndSwap { expected } if expected == *cell => value,
                Kind::Get | Kind::CompareAndSwap { .. } => *cell,
            };
        }
        if !cells.is_empty() {
            steps.push(Step {
                kind,
                origin,
                target,
                first,
                stride,
                data,
                old,
                flushes: random.u8(..5) == 0,
            });
        }
    }
    let synchronization = random.choice([
        Synchronization::Fence,
        Synchronization::PostAndStart,
        Synchronization::Lock(LockType::Shared),
        Synchronization::Lock(LockType::Exclusive),
        Synchronization::LockAll,
    ]);
    Epoch { synchronization: synchronization.unwrap(), steps, after: model.to_vec() }
}

fn words(values: *const [u64]) -> Buffer<'static> {
    Buffer {
        base: values.cast_mut().cast(),
        count: values.len(),
        datatype: Primitive::Uint64.datatype(),
    }
}

/// # Safety
/// `result` has room for the step's cells until the epoch ends.
async unsafe fn issue(window: &Window, step: &Step, result: *mut [u64]) {
    let (data, result) = (words(&step.data[..]), words(result));
    let vector: Datatype = data.datatype.vector(step.data.len(), 1, step.stride as isize).unwrap();
    let (sum, replace) = (Op::SUM, Op::REPLACE);
    let accumulate = |result, op| Operation::Accumulate { data: Some(data), result, op };
    let operation = match &step.kind {
        Kind::Put => Operation::Put(data),
        Kind::Get => Operation::Get(result),
        Kind::Add => accumulate(None, &sum),
        Kind::FetchAndAdd => accumulate(Some(result), &sum),
        Kind::Swap => accumulate(Some(result), &replace),
        Kind::CompareAndSwap { expected } => Operation::CompareAndSwap {
            new: data,
            expected: words(std::slice::from_ref(expected)),
            result,
        },
    };
    let datatype = if step.data.len() == 1 { data.datatype } else { &vector };
    let remote =
        Remote { rank: step.target, displacement: step.first as isize, count: 1, datatype };
    // SAFETY: the caller's promise, and the step outlives the job.
    unsafe { window.issue(operation, remote, false) }.await.unwrap();
    if step.flushes {
        window.await_operations(Some(step.target), Completion::Remote).await.unwrap();
    }
}

/// One rank's part. It ends once all ranks' operations on this one have.
async fn perform(world: &Comm, window: &Window, epoch: &Epoch, random: &mut Rng) {
    let ours = epoch.steps.iter().filter(|step| step.origin == world.rank());
    let mut ours = Vec::from_iter(ours.map(|step| (step, vec![0; step.data.len()])));
    let peers = |is_peer: &dyn Fn(&Step, usize) -> bool| {
        let ranks =
            (0..world.size()).filter(|&rank| epoch.steps.iter().any(|step| is_peer(step, rank)));
        world.group().include(&Vec::from_iter(ranks)).unwrap()
    };
    match epoch.synchronization {
        Synchronization::Fence => window.fence(true).await.unwrap(),
        Synchronization::PostAndStart => {
            window
                .post(&peers(&|step, rank| (step.origin, step.target) == (rank, world.rank())))
                .unwrap();
            let targets = peers(&|step, rank| (step.origin, step.target) == (world.rank(), rank));
            window.start(&targets).await.unwrap();
        }
        Synchronization::LockAll => window.lock_all(true).await.unwrap(),
        Synchronization::Lock(_) => ours.sort_by_key(|(step, _)| step.target),
    }
    for batch in ours.chunk_by_mut(|one, other| one.0.target == other.0.target) {
        let target = batch[0].0.target;
        if let Synchronization::Lock(lock_type) = epoch.synchronization {
            window.lock(target, Some(lock_type)).await.unwrap();
        }
        for (step, result) in batch {
            pause(random.usize(..3)).await;
            // SAFETY: the result outlives the epoch.
            unsafe { issue(window, step, &mut result[..]) }.await;
        }
        if let Synchronization::Lock(_) = epoch.synchronization {
            window.unlock(target).await.unwrap();
        }
    }
    match epoch.synchronization {
        Synchronization::Fence => window.fence(false).await.unwrap(),
        Synchronization::PostAndStart => window.complete().await.and(window.wait().await).unwrap(),
        Synchronization::LockAll => window.unlock_all().await.unwrap(),
        Synchronization::Lock(_) => {}
    }
    for (step, result) in
        ours.iter().filter(|(step, _)| ![Kind::Put, Kind::Add].contains(&step.kind))
    {
        assert_eq!(*result, step.old, "{step:?} under {:?}", epoch.synchronization);
    }
    if let Synchronization::LockAll | Synchronization::Lock(_) = epoch.synchronization {
        barrier(world).await;
    }
}

async fn barrier(world: &Comm) {
    let call = oxmpi_core::coll::Call::Barrier;
    // SAFETY: it has no buffers.
    unsafe { oxmpi_core::coll::run(world, world.next_sequence(), call) }.await.unwrap();
}

#[test]
fn random_programs_give_the_results_of_a_serial_model() {
    let schedules = std::env::var("TEST_SCHEDULES").map_or(1500, |text| text.parse().unwrap());
    for seed in 0..schedules {
        let mut random = Rng::with_seed(seed);
        let (ranks, per_node, is_allocated) =
            (random.usize(1..=5), random.u32(1..=3), random.bool());
        let tuning = OneSided {
            batch: 64 << random.u32(..6),
            separate_from: 8 << random.u32(..8),
            unacknowledged: 1 << random.u32(..12),
            fence_exchange_ranks: random.u32(..2) * 8,
            spins: random.u32(..2),
            ..OneSided::default()
        };
        let mut model = vec![[0; CELLS]; ranks];
        let epochs = Vec::from_iter((0..4).map(|_| epoch(&mut random, &mut model)));
        let simulation = Simulation::harsh(ranks, seed).on_nodes(|rank| rank / per_node);
        simulation.run(async |world| {
            let workspace = Workspace::with(world.runtime(), true, tuning);
            let (mut own, bytes) = ([0_u64; CELLS], 8 * CELLS);
            let memory = if is_allocated {
                Memory::Allocate(bytes)
            } else {
                Memory::Own(own.as_mut_ptr().cast(), bytes)
            };
            // SAFETY: the memory outlives the window.
            let window =
                unsafe { Window::create(&workspace, &world, (memory, 8), &Info::new()).await }
                    .unwrap();
            let cells = window.segment(world.rank()).unwrap().start.unwrap().cast::<[u64; CELLS]>();
            // SAFETY: no epoch is open.
            unsafe { cells.write([0; CELLS]) };
            let mut random = Rng::with_seed(seed * 8 + world.rank() as u64);
            for epoch in &epochs {
                // Active epochs must keep a fast origin out by themselves.
                if let Synchronization::LockAll | Synchronization::Lock(_) = epoch.synchronization {
                    barrier(&world).await;
                }
                perform(&world, &window, epoch, &mut random).await;
                pause(random.usize(..30)).await;
                // SAFETY: no epoch is open on this rank.
                assert_eq!(unsafe { cells.read() }, epoch.after[world.rank()], "seed {seed}");
            }
            // SAFETY: it is not used again.
            unsafe { window.free() }.await.unwrap();
        });
    }
}
