//! Creating communicators.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use oxmpi_btl::sim::Random;
use oxmpi_core::coll::{self, Call};
use oxmpi_core::simulation::{Simulation, completion, pause};
use oxmpi_core::{
    AttributeCallbacks, AttributeKey, AttributeValue, Buffer, Comm, Comparison, Group, SplitType,
};
use oxmpi_core::{Error, ErrorKind, Result};
use oxmpi_datatype::Datatype;

/// Jobs of several sizes on troubled networks, with three ranks to a node.
pub fn jobs() -> impl Iterator<Item = Simulation> {
    let sizes = [2, 3, 4, 5, 8, 9, 13].into_iter().cycle();
    (0..28).zip(sizes).map(|(seed, size)| Simulation::harsh(size, seed).on_nodes(|rank| rank / 3))
}

/// Checks that the peers of `comm` are these world ranks, by its group and by asking them.
pub async fn assert_peers(comm: &Comm, expected: impl IntoIterator<Item = usize>) {
    let expected: Vec<_> = expected.into_iter().map(|rank| rank as u32).collect();
    assert_eq!(comm.peers().iter().collect::<Vec<_>>(), expected);
    let (mut own, mut heard) = (comm.runtime().rank(), vec![u32::MAX; expected.len()]);
    assert_eq!(comm.group().get(comm.rank()), Some(own));
    let datatype = &Datatype::BYTE;
    let block = |base: *mut u32| Buffer { base: base.cast(), count: 4, datatype };
    let call = Call::Allgather { send: Some(block(&raw mut own)), recv: block(heard.as_mut_ptr()) };
    // SAFETY: there is room for each peer's rank.
    unsafe { coll::run(comm, comm.next_sequence(), call) }.await.unwrap();
    assert_eq!(heard, expected);
}

fn group(ranks: impl IntoIterator<Item = usize>) -> Group {
    ranks.into_iter().map(|rank| rank as u32).collect()
}

/// Odd and even ranks, joined through their last ranks. Also gives this side and the other.
async fn halves(world: &Comm) -> (Arc<Comm>, [Vec<usize>; 2]) {
    let parity = world.rank() % 2;
    let sides = [parity, 1 - parity].map(|first| Vec::from_iter((first..world.size()).step_by(2)));
    let half = world.split_async(Some(parity as u32), 0).await.unwrap().unwrap();
    let bridge = (half.rank() + 1 == half.size()).then(|| (world, *sides[1].last().unwrap()));
    (half.create_inter_async(half.size() - 1, bridge, 7).await.unwrap(), sides)
}

#[test]
fn split_orders_each_colour_by_key_and_then_by_rank() {
    for (seed, job) in (0..).zip(jobs()) {
        let mut random = Random::new(seed);
        let votes: Vec<_> = (0..job.nodes.len())
            .map(|_| random.pick(&[None, Some(0), Some(0), Some(u32::MAX)]))
            .collect();
        let keys: Vec<_> =
            votes.iter().map(|_| random.pick(&[i32::MIN, -1, 0, i32::MAX])).collect();
        let contexts = job.run(async |world| {
            let (color, key) = (votes[world.rank()], keys[world.rank()]);
            let part = world.split_async(color, key).await.unwrap();
            assert_eq!(part.is_some(), color.is_some());
            let mut members = Vec::from_iter((0..world.size()).filter(|&r| votes[r] == color));
            members.sort_by_key(|&rank| keys[rank]);
            assert_peers(part.as_ref()?, members).await;
            Some(part?.context())
        });
        assert_eq!(BTreeSet::from_iter(&contexts).len(), BTreeSet::from_iter(&votes).len());
    }
}

#[test]
fn split_by_type_follows_the_nodes() {
    for job in jobs() {
        job.run(async |world| {
            let node = (0..world.size()).filter(|rank| rank / 3 == world.rank() / 3);
            let shared = world.split_type_async(Some(SplitType::Shared), -(world.rank() as i32));
            let shared = shared.await.unwrap().unwrap();
            assert_peers(&shared, node.rev()).await;
            for (parent, divides) in [(&world, world.size() > 3), (&shared, false)] {
                let smaller = parent.split_type_async(Some(SplitType::Unguided), 0).await.unwrap();
                assert_eq!(smaller.is_some(), divides);
            }
            assert!(world.split_type_async(None, 0).await.unwrap().is_none());
        });
    }
}

#[test]
fn create_takes_disjoint_groups_and_leaves_out_other_ranks() {
    for job in jobs() {
        job.run(async |world| {
            let class = world.rank() % 3;
            let members = || (0..world.size()).rev().filter(move |rank| rank % 3 == class % 2);
            match world.create_async(&group(members())).await.unwrap() {
                Some(part) => assert_peers(&part, members()).await,
                None => assert_eq!(class, 2),
            }
            assert_peers(&world, 0..world.size()).await;
        });
    }
}

#[test]
fn overlapping_groups_are_created_by_their_members_alone() {
    for job in jobs() {
        job.run(async |world| {
            for first in 0..world.size() - 1 {
                let members = (first..world.size().min(first + 4)).rev();
                if members.clone().any(|rank| rank == world.rank()) {
                    let group = group(members.clone());
                    let tagged = world.create_group_async(&group, 3).await.unwrap().unwrap();
                    let named = Comm::create_from_group_async(world.runtime(), &group, "window");
                    assert_peers(&named.await.unwrap().unwrap(), members.clone()).await;
                    assert_peers(&tagged, members).await;
                }
            }
        });
    }
}

#[test]
fn members_that_give_different_groups_are_told() {
    let outcomes = Simulation::calm(3).run(async |world| {
        let members = if world.rank() == 0 { [0, 1, 2] } else { [0, 2, 1] };
        world.create_async(&group(members)).await.err().map(|error| error.kind())
    });
    assert_eq!(outcomes, [None, Some(ErrorKind::Mismatch), Some(ErrorKind::Mismatch)]);
}

#[test]
fn a_split_does_not_take_the_data_of_an_allgather_of_its_size() {
    let failure = Simulation::calm(2).try_run(async |world| {
        let mut data = [0u8; 32];
        let recv = Buffer { base: data.as_mut_ptr(), count: 16, datatype: &Datatype::BYTE };
        let error = match world.rank() {
            0 => world.split_async(Some(0), 0).await.unwrap_err(),
            // SAFETY: there is a block for each rank.
            _ => unsafe { coll::run(&world, 0, Call::Allgather { send: None, recv }) }
                .await
                .unwrap_err(),
        };
        let text = error.to_string();
        assert!(text.contains("split") && text.contains("allgather of 16 bytes"), "{text}");
    });
    assert_eq!(failure.err().map(|it| it.cause), Some(oxmpi_core::simulation::Cause::LeftOver));
}

#[test]
fn intercommunicators_are_duplicated_split_narrowed_and_merged() {
    for job in jobs() {
        job.run(async |world| {
            let (inter, [ours, theirs]) = halves(&world).await;
            assert_peers(&inter, theirs.clone()).await;

            let duplicate = inter.dup_async(0).await.unwrap();
            assert_eq!(duplicate.compare(&inter), Comparison::Congruent);
            assert_peers(&duplicate, theirs.clone()).await;

            let color = |rank: usize| rank as u32 / 4;
            let part = inter.split_async(Some(color(world.rank())), -(world.rank() as i32));
            let alike = theirs.iter().rev().copied().filter(|&r| color(r) == color(world.rank()));
            match part.await.unwrap() {
                Some(part) => assert_peers(&part, alike).await,
                None => assert_eq!(alike.count(), 0),
            }

            let last_two = |side: &[usize]| Vec::from_iter(side.iter().rev().take(2).copied());
            match inter.create_async(&group(last_two(&ours))).await.unwrap() {
                Some(narrow) => assert_peers(&narrow, last_two(&theirs)).await,
                None => assert!(!last_two(&ours).contains(&world.rank())),
            }

            let is_even = world.rank().is_multiple_of(2);
            let [evens, odds] = if is_even { [ours, theirs] } else { [theirs, ours] };
            assert_peers(&inter.merge_async(is_even).await.unwrap(), [&odds[..], &evens].concat())
                .await;
            assert_peers(&inter.merge_async(true).await.unwrap(), [evens, odds].concat()).await;
        });
    }
}

#[test]
fn two_groups_are_joined_with_no_parent() {
    for job in jobs() {
        job.run(async |world| {
            let (low, high) = (0..world.size() / 2, world.size() / 2..world.size());
            let [ours, theirs] =
                if low.contains(&world.rank()) { [low, high] } else { [high, low] };
            let groups = [&ours, &theirs].map(|side| group(side.clone()));
            let sides = groups.each_ref().map(|group| (group, group.size() - 1));
            let inter = Comm::create_inter_from_groups_async(world.runtime(), sides, "halves");
            assert_peers(&inter.await.unwrap().unwrap(), theirs).await;
        });
    }
}

#[test]
fn a_leaders_mistake_fails_its_whole_group() {
    let kinds = Simulation::calm(3).run(async |world| {
        let overlapping = world.create_inter_async(1, Some((&world, 2)), 0).await;
        let misplaced = world.create_inter_async(3, None, 0).await;
        let merged = world.merge_async(false).await;
        [overlapping, misplaced, merged].map(|outcome| outcome.unwrap_err().kind())
    });
    assert_eq!(kinds[1], [ErrorKind::Rank, ErrorKind::Rank, ErrorKind::Communicator]);
    assert_eq!([kinds[0][0], kinds[2][0]], [ErrorKind::Other; 2]);
}

#[test]
fn nonblocking_duplicates_overlap_and_end_in_any_order() {
    for job in jobs() {
        job.run(async |world| {
            let (inter, _) = halves(&world).await;
            let parents = [&world, &inter, &world, &inter];
            let mut started = Vec::from_iter(parents.map(|parent| parent.idup(0).unwrap()));
            pause(world.rank()).await;
            started.push(world.idup(0).unwrap());
            inter.dup_async(0).await.unwrap();
            for at in (0..5).map(|at| (at + world.rank()) % 5) {
                assert_eq!(completion(&world, started[at].1).await.error, None);
            }
            assert_eq!(BTreeSet::from_iter(started.iter().map(|it| it.0.context())).len(), 5);
            for ((duplicate, _), parent) in started.iter().zip(parents) {
                let found = world.runtime().describe_context(duplicate.collective_context());
                assert_eq!(found, Some(duplicate.describe()));
                assert_peers(duplicate, parent.peers().iter().map(|rank| rank as usize)).await;
            }
        });
    }
}

/// Copies a number plus one, but fails on 13, and logs what is deleted with its owner.
struct Counting(Arc<Mutex<Vec<(usize, u32)>>>);

impl AttributeCallbacks for Counting {
    fn copy(&self, _: usize, value: &AttributeValue) -> Result<Option<AttributeValue>> {
        match value.downcast_ref::<u32>().unwrap() {
            13 => Err(Error::new(ErrorKind::Callback(13), "unlucky")),
            number => Ok(Some(Arc::new(number + 1))),
        }
    }

    fn delete(&self, owner: usize, value: &AttributeValue) -> Result<()> {
        self.0.lock().unwrap().push((owner, *value.downcast_ref().unwrap()));
        Ok(())
    }
}

#[test]
fn attributes_are_copied_by_dup_and_deleted_by_free_or_by_a_failed_dup() {
    Simulation::harsh(3, 1).run(async |world| {
        let log = Arc::default();
        for number in [1u32, 12] {
            let key = AttributeKey::new(Counting(Arc::clone(&log)));
            world.attributes().set(0, &key, Arc::new(number)).unwrap();
        }
        let duplicate = world.dup_async(0).await.unwrap();
        // Only one rank's callback fails, and the others must not be left waiting for it.
        if world.rank() == 0 {
            assert_eq!(duplicate.idup(5).err().unwrap().kind(), ErrorKind::Callback(13));
            assert_eq!(std::mem::take(&mut *log.lock().unwrap()), [(5, 3)]);
        }
        duplicate.free(6).unwrap();
        assert_eq!(*log.lock().unwrap(), [(6, 13), (6, 2)]);
        if world.rank() != 0 {
            assert_eq!(completion(&world, duplicate.idup(0).unwrap().1).await.error, None);
        }
    });
}

#[test]
fn a_hundred_thousand_communicators_live_at_once() {
    Simulation::calm(2).run(async |world| {
        let mut live = Vec::new();
        for _ in 0..100_000 {
            live.push(world.dup_async(0).await.unwrap());
        }
        assert_eq!(BTreeSet::from_iter(live.iter().map(|comm| comm.context())).len(), live.len());
        for comm in live.iter().step_by(997) {
            assert_peers(comm, 0..2).await;
        }
        let context = live[0].context();
        drop(live);
        assert!(world.runtime().describe_context(context).is_none());
    });
}
