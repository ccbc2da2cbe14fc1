//! Cancelling and abandoning.

use oxmpi_btl::sim::{self, Random};
use oxmpi_pml::{Config, End, Mode, Sink};

use crate::job::{Job, pattern, tagged};

#[test]
fn cancelled_operations_match_nothing() {
    Job::each(|job, to, len| {
        let receive = job.post(to, 0, tagged(1), pattern(0));
        job.0[to as usize].cancel(receive).unwrap();
        assert_eq!(job.finish(to, receive).end, End::Cancelled);
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.0[0].cancel(send.unwrap()).unwrap();
        assert_eq!(job.end_of_send(0, send), End::Cancelled);
    });
}

#[test]
fn a_claimed_message_is_hidden_from_receives_and_cannot_be_cancelled() {
    Job::each(|job, to, len| {
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.settle();
        let claim = job.0[to as usize].claim(0, tagged(1)).unwrap();
        assert_eq!(job.0[to as usize].probe(0, tagged(1)), None);
        job.0[0].cancel(send.unwrap()).unwrap();
        job.settle();
        let mut room = vec![0; len];
        // SAFETY: the room outlives the receive.
        let id = unsafe {
            job.0[to as usize].receive_claimed(claim, Sink::bytes(room.as_mut_ptr(), len))
        };
        assert_eq!(job.finish(to, id.unwrap()).end, End::Received);
        assert_eq!((room.as_slice(), job.end_of_send(0, send)), (&*pattern(len), End::Sent));
    });
}

#[test]
fn an_abandoned_send_still_delivers_what_it_was_given() {
    Job::each(|job, to, len| {
        let data = pattern(len);
        if let Some(send) = job.send(0, to, tagged(1), data, Mode::Standard) {
            while !job.0[0].abandon(send) {
                job.settle();
            }
        }
        data.fill(0);
        job.expect(to, 0, tagged(1), len);
    });
}

/// With a search for each, this would take billions of steps.
#[test]
fn any_of_very_many_sends_can_be_cancelled_and_the_rest_keep_their_order() {
    for (to, has_left) in [(1, false), (1, true), (0, true)] {
        let mut network = sim::Config::calm();
        network.queue = 64;
        let (mut job, data) = (Job::new(2, network, Config::default()), pattern(1));
        let sends = Vec::from_iter(
            (0..50_000).map(|tag| job.send(0, to, tagged(tag), data, Mode::Synchronous).unwrap()),
        );
        if has_left {
            job.settle();
        }
        let is_kept = |tag: &usize| tag.is_multiple_of(5000);
        for tag in (0..sends.len()).rev().filter(|tag| !is_kept(tag)) {
            job.0[0].cancel(sends[tag]).unwrap();
        }
        job.settle();
        for (tag, &send) in sends.iter().enumerate() {
            if is_kept(&tag) {
                let receive = job.post(to, 0, tagged(oxmpi_pml::ANY_TAG), pattern(1));
                assert_eq!(job.finish(to, receive).message.label.tag, tag as i32);
            }
            let expected = if is_kept(&tag) { End::Sent } else { End::Cancelled };
            assert_eq!(job.0[0].finish(send).unwrap().end, expected);
        }
    }
}

#[test]
fn a_cancel_that_races_with_the_match_either_cancels_or_delivers_and_spares_the_next_send() {
    let (mut random, mut ends) = (Random::new(1), Vec::new());
    Job::each(|job, to, len| {
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous).unwrap();
        let mut room = vec![0; len];
        (0..random.below(30)).for_each(|_| job.step());
        job.0[0].cancel(send).unwrap();
        (0..random.below(10)).for_each(|_| job.step());
        let receive = job.post(to, 0, tagged(1), room.as_mut_slice());
        let end = loop {
            job.0[0].cancel(send).unwrap();
            match job.0[0].finish(send) {
                Some(outcome) => break outcome.end,
                None => job.step(),
            }
        };
        // This takes the same id, while the recall may still be on its way.
        let next = job.send(0, to, tagged(2), pattern(len), Mode::Synchronous);
        job.settle();
        job.0[to as usize].cancel(receive).unwrap();
        match (end, job.finish(to, receive).end) {
            (End::Sent, End::Received) => assert_eq!(room, pattern(len)),
            ends => assert_eq!(ends, (End::Cancelled, End::Cancelled)),
        }
        job.expect(to, 0, tagged(2), len);
        assert_eq!(job.end_of_send(0, next), End::Sent);
        ends.push(end);
    });
    assert!(ends.contains(&End::Sent) && ends.contains(&End::Cancelled));
}

#[test]
fn memory_is_untouched_once_its_operation_is_abandoned_in_any_state() {
    let mut random = Random::new(2);
    for is_receive in [false, true] {
        Job::each(|job, to, len| {
            let (data, room) = (pattern(len), vec![0; len].leak());
            let receive = job.post(to, 0, tagged(1), room);
            let send = job.send(0, to, tagged(1), data, Mode::Standard);
            (0..random.below(40)).for_each(|_| job.step());
            let (rank, id) = if is_receive { (to, Some(receive)) } else { (0, send) };
            while id.is_some_and(|id| !job.0[rank as usize].abandon(id)) {
                job.step();
            }
            if is_receive {
                room.fill(255);
                job.settle();
                if job.0[to as usize].probe(0, tagged(1)).is_some() {
                    job.expect(to, 0, tagged(1), len);
                }
                assert_eq!(job.end_of_send(0, send), End::Sent);
                assert!(room.iter().all(|&byte| byte == 255));
            } else {
                data.fill(255);
                assert_eq!(job.finish(to, receive).end, End::Received);
                assert!(room == pattern(len));
            }
        });
    }
}
