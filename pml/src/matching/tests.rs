//! Both queues against the standard's own words: the oldest entry that matches, by linear search.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::key::{Key, SHAPES};
use super::posted::Posted;
use super::unexpected::Unexpected;

#[derive(Clone, Debug)]
enum Step {
    Push(Key),
    Take(Key),
    Remove(usize),
}

fn message() -> impl Strategy<Value = Key> {
    (0..2_u64, 0..3_u32, 0..5).prop_map(|(context, source, tag)| Key { context, source, tag })
}

fn pattern() -> impl Strategy<Value = Key> {
    (message(), 0..2 * SHAPES).prop_map(|(key, shape)| key.widened(shape.saturating_sub(SHAPES)))
}

/// Runs of pushes and of takes, so that queues grow deep and also run empty.
fn steps(
    pushed: impl Strategy<Value = Key>,
    taken: impl Strategy<Value = Key>,
) -> impl Strategy<Value = Vec<Step>> {
    let removal =
        prop_oneof![4 => taken.prop_map(Step::Take), 1 => (0..99_usize).prop_map(Step::Remove)];
    let runs = (
        prop::collection::vec(pushed.prop_map(Step::Push), 0..25),
        prop::collection::vec(removal, 0..50),
    );
    prop::collection::vec(runs, 1..6)
        .prop_map(|runs| runs.into_iter().flat_map(|(a, b)| a.into_iter().chain(b)).collect())
}

fn naive_match(pattern: Key, message: Key) -> bool {
    (0..SHAPES).any(|shape| message.widened(shape) == pattern)
}

/// The lowest id not in use, so that ids are reused as the engine's are.
fn unused_id(model: &[(Key, u32)]) -> u32 {
    (0..).find(|id| model.iter().all(|(_, used)| used != id)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_message_takes_the_oldest_receive_that_matches(steps in steps(pattern(), message())) {
        let (mut queue, mut model) = (Posted::default(), Vec::new());
        for step in steps {
            match step {
                Step::Push(pattern) => {
                    let id = unused_id(&model);
                    queue.push(pattern, id);
                    model.push((pattern, id));
                }
                Step::Take(message) => {
                    let place = model.iter().position(|&(pattern, _)| naive_match(pattern, message));
                    prop_assert_eq!(queue.take(message), place.map(|place| model.remove(place).1));
                }
                Step::Remove(place) if !model.is_empty() => {
                    let (pattern, id) = model.remove(place % model.len());
                    queue.remove(pattern, id);
                }
                Step::Remove(_) => {}
            }
            prop_assert_eq!(queue.is_empty(), model.is_empty());
        }
    }

    #[test]
    fn a_receive_takes_the_oldest_message_that_matches(steps in steps(message(), pattern())) {
        let (mut queue, mut model) = (Unexpected::default(), Vec::new());
        for step in steps {
            match step {
                Step::Push(message) => {
                    let id = unused_id(&model);
                    queue.push(message, id);
                    model.push((message, id));
                }
                Step::Take(pattern) => {
                    let place = model.iter().position(|&(message, _)| naive_match(pattern, message));
                    let found = queue.find(pattern);
                    prop_assert_eq!(found.map(|found| found.id), place.map(|place| model.remove(place).1));
                    found.into_iter().for_each(|found| queue.remove(found));
                }
                Step::Remove(place) if !model.is_empty() => {
                    queue.remove_id(model.remove(place % model.len()).1);
                }
                Step::Remove(_) => {}
            }
            prop_assert_eq!(queue.len(), model.len());
        }
    }
}
