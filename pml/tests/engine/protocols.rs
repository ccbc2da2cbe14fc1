//! Every protocol delivers its message.

use std::collections::BTreeMap;

use oxmpi_btl::sim;
use oxmpi_pml::{Config, Effort, End, Engine, Label, Mode, Sink, Source};

use crate::job::{Job, pattern, tagged};

#[test]
fn a_long_message_fills_its_room_and_no_more_and_reports_both_sizes() {
    for is_posted_first in [false, true] {
        Job::each(|job, to, len| {
            let (mut memory, room) = (vec![255; len], len / 2);
            let early =
                is_posted_first.then(|| job.post(to, 0, tagged(1), &raw mut memory[..room]));
            let send = job.send(0, to, tagged(1), pattern(len), Mode::Standard);
            job.settle();
            let receive =
                early.unwrap_or_else(|| job.post(to, 0, tagged(1), &raw mut memory[..room]));
            let outcome = job.finish(to, receive);
            assert_eq!(
                (outcome.end, outcome.message.len, outcome.room),
                (End::Received, len, room)
            );
            assert_eq!(memory[..room], *pattern(room));
            assert!(memory[room..].iter().all(|&byte| byte == 255));
            assert_eq!(job.end_of_send(0, send), End::Sent);
        });
    }
}

#[test]
fn a_synchronous_send_ends_only_once_it_is_matched() {
    Job::each(|job, to, len| {
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.settle();
        assert_eq!(job.0[0].outcome(send.unwrap()), None);
        job.expect(to, 0, tagged(1), len);
        assert_eq!(job.end_of_send(0, send), End::Sent);
    });
}

#[test]
fn a_receive_of_another_signature_fails_and_leaves_the_message() {
    Job::each(|job, to, len| {
        let signed = |signature| Label { signature, ..tagged(1) };
        let mut room = vec![255; len];
        let early = job.post(to, 0, signed(2), room.as_mut_slice());
        let send = job.send(0, to, signed(1), pattern(len), Mode::Standard);
        let refusal = job.finish(to, early);
        assert_eq!((refusal.end, refusal.message.label), (End::SignatureMismatch, signed(1)));
        let late = job.post(to, 0, signed(2), room.as_mut_slice());
        assert_eq!(job.finish(to, late), refusal);
        assert!(room.iter().all(|&byte| byte == 255));
        job.expect(to, 0, signed(0), len);
        assert_eq!(job.end_of_send(0, send), End::Sent);
    });
}

#[test]
fn a_message_is_in_flight_until_its_receive_has_all_the_data() {
    for seed in 0..20 {
        let mut job = Job::new(2, sim::Config::harsh(seed), Config::default());
        let receive = job.post(1, 0, tagged(1), pattern(70_000));
        job.send(0, 1, tagged(1), pattern(70_000), Mode::Standard);
        while job.0[1].outcome(receive).is_none() {
            let is_queued = job.0[0].snapshot().frames_sent == 0;
            assert_eq!(
                job.0.iter().map(Engine::message_balance).sum::<i64>(),
                i64::from(!is_queued)
            );
            for engine in &mut job.0 {
                engine.progress(Effort::Full).unwrap();
            }
        }
        assert_eq!(job.0.iter().map(Engine::message_balance).sum::<i64>(), 0);
    }
}

#[test]
fn the_simulated_networks_take_messages_every_way() {
    let mut most = BTreeMap::new();
    Job::each(|job, to, len| {
        let mut room = vec![0; len];
        let receive = job.post(to, 0, tagged(1), room.as_mut_slice());
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Standard);
        assert_eq!(
            (job.finish(to, receive).end, job.end_of_send(0, send)),
            (End::Received, End::Sent)
        );
        assert!(room == pattern(len));
        for way in ["puts", "gets", "late_gets", "frames_placed", "frames_buffered"] {
            *most.entry(way).or_default() |= job.count(way) > 0;
        }
    });
    assert!(most.values().all(|&is_taken: &bool| is_taken), "{most:?}");
}

#[test]
fn express_calls_keep_their_place_among_general_ones() {
    let (mut express_sends, mut express_receives) = (0, 0);
    for seed in 0..30 {
        let mut network = sim::Config::harsh(seed);
        (network.in_memory, network.buffered) = (true, 0);
        let mut job =
            Job::new(2, network, Config { budget: 0, pair_minimum: 2048, ..Config::default() });
        for burst in 0..40 {
            let lens = [8, 0, 30, 200, 1].into_iter().cycle().skip(burst).take(1 + burst % 3);
            let mut sends = Vec::new();
            for (tag, len) in (0..).zip(lens.clone()) {
                let data = pattern(len);
                // SAFETY: the data is leaked.
                if unsafe { job.0[0].try_send(1, tagged(tag), Source::bytes(data.as_ptr(), len)) }
                    .unwrap()
                {
                    express_sends += 1;
                } else {
                    sends.push(job.send(0, 1, tagged(tag), data, Mode::Standard));
                }
            }
            for (tag, len) in (0..).zip(lens) {
                let (mut room, any) = ([0; 256], tagged(oxmpi_pml::ANY_TAG));
                // SAFETY: the room outlives the call.
                let express = unsafe {
                    job.0[1].try_receive(0, any, Sink::bytes(room.as_mut_ptr(), 256), true)
                };
                let message = express.unwrap().unwrap_or_else(|| {
                    let receive = job.post(1, 0, any, room.as_mut_slice());
                    job.finish(1, receive).message
                });
                assert_eq!(
                    (message.label.tag, &room[..message.len]),
                    (tag, &*pattern(len)),
                    "seed {seed}"
                );
            }
            sends.into_iter().for_each(|send| assert_eq!(job.end_of_send(0, send), End::Sent));
        }
        express_receives += job.count("frames_consumed");
    }
    assert!(express_sends > 100 && express_receives > 100, "{express_sends}, {express_receives}");
}

#[test]
fn watchers_are_woken_oldest_first_and_by_their_last_token() {
    let mut job = Job::new(2, sim::Config::calm(), Config::default());
    for tag in 0..3 {
        let receive = job.post(1, 0, tagged(tag), pattern(0));
        job.0[1].watch(receive, 99);
        job.0[1].watch(receive, tag as u32);
        job.send(0, 1, tagged(tag), pattern(0), Mode::Standard);
    }
    job.settle();
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| job.0[1].pop_woken())), [0, 1, 2]);
}

#[test]
fn a_sleeper_ignores_fins_only_while_no_send_is_watched() {
    let mut network = sim::Config::calm();
    (network.has_get, network.limits.put_from) = (true, Some(20_000));
    let mut job = Job::new(2, network, Config::default());
    let send = job.send(0, 1, tagged(0), pattern(70_000), Mode::Standard).unwrap();
    job.0[0].sleep_through_ends();
    assert_eq!(job.count("sleeps_through_fins"), 1);
    job.0[0].watch(send, 7);
    job.0[0].sleep_through_ends();
    assert_eq!(job.count("sleeps_through_fins"), 1);
}
