//! The benchmarks of rank 0's accesses to a window on rank 1.

use std::ops::DerefMut;

use oxmpi::op::Sum;
use oxmpi::{Communicator, Epoch, Group, Result, Window};

use crate::benchmark::Benchmark::{self, *};
use crate::benchmark::Family;
use crate::case::Case;
use crate::options::{Memory, Options, Synchronization};
use crate::payload::{Payload, count_wrong, count_wrong_blocks, fill, pattern};

/// What the origin does between two synchronisations.
struct Operations {
    kind: Benchmark,
    target: usize,
    /// None on a rank that is only a target.
    count: usize,
    data: Payload<u8>,
    results: Payload<u8>,
}

impl Operations {
    #[inline]
    fn issue<'b>(&'b mut self, epoch: &Epoch<'_, 'b, u8>) -> Result<()> {
        let (data, target, mut rooms) = (&*self.data, self.target, self.results.deref_mut());
        (0..self.count).try_for_each(|slot| {
            let (at, room) =
                (slot * data.len(), rooms.split_off_mut(..data.len()).unwrap_or_default());
            match self.kind {
                GetLatency | GetBw => epoch.get(room, target, at),
                AccLatency => epoch.accumulate(data, target, at, Sum),
                GetAccLatency => epoch.get_accumulate(data, room, target, at, Sum),
                FopLatency => epoch.fetch_and_op(data[0], target, at, Sum).map(|old| room[0] = old),
                CasLatency => {
                    epoch.compare_and_swap(data[0], 0, target, at).map(|old| room[0] = old)
                }
                _ => epoch.put(data, target, at),
            }
        })
    }
}

pub struct OneSided<'w, 'u> {
    world: &'w Communicator<'u>,
    window: Window<'u, u8>,
    synchronization: Synchronization,
    /// The ranks that access this one, and those that it accesses.
    groups: [Group; 2],
    operations: Operations,
}

impl<'w, 'u> OneSided<'w, 'u> {
    pub fn new(options: &Options, world: &'w Communicator<'u>, size: usize) -> Result<Self> {
        let (kind, target) = (options.benchmark, 1 - world.rank());
        let size = if kind.has_sizes() { size } else { 1 };
        let slots = if kind.family() == Family::Stream { options.window.into() } else { 1 };
        let window = match options.memory {
            Memory::Allocate => world.allocate_window(slots * size)?,
            Memory::Create => world.create_window(vec![1; slots * size])?,
        };
        let [is_target, is_origin] = [0, 1].map(|rank| target == rank || kind == PutBibw);
        let peer_if = |is_peer: bool| world.group().include(is_peer.then_some(target));
        let count = if is_origin { slots } else { 0 };
        let has_results = !matches!(kind, PutLatency | PutBw | PutBibw | AccLatency);
        let (data, results) =
            (Payload::new(size), Payload::new(usize::from(has_results) * count * size));
        Ok(Self {
            world,
            window,
            synchronization: options.sync,
            groups: [peer_if(is_target)?, peer_if(is_origin)?],
            operations: Operations { kind, target, count, data, results },
        })
    }
}

impl Case for OneSided<'_, '_> {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        self.repeat(world, 1)
    }

    fn repeat(&mut self, _: &Communicator<'_>, times: u32) -> Result<()> {
        let Self { window, operations: it, groups: [origins, targets], .. } = self;
        let mut each = 0..times;
        match self.synchronization {
            Synchronization::Fence => each.try_for_each(|_| window.fence(|epoch| it.issue(epoch))),
            Synchronization::Pscw => {
                each.try_for_each(|_| window.exchange(origins, targets, |epoch| it.issue(epoch)))
            }
            _ if it.count == 0 => Ok(()),
            Synchronization::Lock => {
                each.try_for_each(|_| window.lock(it.target, |epoch| it.issue(epoch)))
            }
            Synchronization::LockAll => {
                each.try_for_each(|_| window.lock_all(|epoch| it.issue(epoch)))
            }
            Synchronization::Flush => window.lock_shared(it.target, |epoch| {
                each.try_for_each(|_| epoch.scope(|part| it.issue(part)))
            }),
        }
    }

    /// The origin's data and the target's slots get the same pattern, unless a put is to bring it.
    fn prepare(&mut self, round: usize) -> Result<()> {
        // A passive target does not know that the timed operations have ended.
        self.world.barrier()?;
        let Operations { kind, data, .. } = &mut self.operations;
        fill(data, pattern(0, round));
        let first = matches!(kind, PutLatency | PutBw | PutBibw).into();
        for slot in self.window.local()?.chunks_mut(data.len().max(1)) {
            fill(slot, pattern(first, round));
        }
        self.world.barrier()
    }

    fn count_wrong(&mut self, round: usize) -> Result<usize> {
        self.world.barrier()?;
        let Operations { kind, data, results, .. } = &self.operations;
        let factor = match kind {
            AccLatency | GetAccLatency | FopLatency => 2,
            CasLatency => 0,
            _ => 1,
        };
        let wrong = |slot| count_wrong(slot, pattern(0, round).map(|it| it.wrapping_mul(factor)));
        let (is_target, own) = (self.groups[0].size() > 0, self.window.local()?);
        let at_target: usize = own.chunks(data.len().max(1)).filter(|_| is_target).map(wrong).sum();
        Ok(at_target + count_wrong_blocks(results, data.len(), round, |_| 0))
    }
}
