//! The real queues and sleep flag, in every order of events that the memory model allows.

#[path = "../../src/queue.rs"]
#[expect(dead_code, reason = "prefetching, spinning and the limits on senders are the transport's")]
mod queue;
#[path = "../../src/sleep_flag.rs"]
#[expect(dead_code, reason = "whether a rank is asleep is only a hint for the transport")]
mod sleep_flag;
mod sync;

use std::mem::MaybeUninit;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{Ordering, fence};
use loom::thread;

use queue::{Consumer, Cursor, Cursors, Full, LINE, Producer, Queue, Reservation, Slot};
use sleep_flag::SleepFlag;
use sync::{Area, AtomicU32, AtomicU64, Shared};

const DATA: usize = 512;
const SHORT: usize = 8;
const LONG: usize = Queue::longest_frame(DATA);

fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// A queue that has carried nearly 2^32 frames and bytes, so that its positions wrap.
fn queue(slots: u32) -> Queue<'static> {
    let (slot, byte) = (u32::MAX, u32::MAX - 255);
    let cursor = || Cursor(AtomicU64::new(u64::from(slot) | u64::from(byte) << 32));
    let old_slot = |index| Slot {
        mark: AtomicU32::new(slot - slots + 1 + (index + 1) % slots),
        sender_and_len: Shared(UnsafeCell::new(0)),
        bytes: Shared(UnsafeCell::new([MaybeUninit::new(0); _])),
    };
    let lines = Vec::from_iter((0..DATA / LINE).map(|_| UnsafeCell::new(()))).leak();
    Queue {
        cursors: Box::leak(Box::new(Cursors { head: cursor(), tail: cursor() })),
        slots: Vec::from_iter((0..slots).map(old_slot)).leak(),
        data: Area { start: vec![0; DATA].leak().as_mut_ptr(), lines },
        data_len: DATA as u32,
        front_len: DATA as u32,
    }
}

fn sleep_flag() -> &'static SleepFlag {
    Box::leak(Box::new(SleepFlag { state: AtomicU32::new(0), is_room_wanted: AtomicU32::new(0) }))
}

fn send(mut reserve: impl FnMut() -> Result<Reservation<'static>, Full>, len: usize, value: u8) {
    let room = loop {
        match reserve() {
            Ok(room) => break room,
            Err(_) => thread::yield_now(),
        }
    };
    // SAFETY: the reservation has `len` bytes.
    unsafe { room.start.write_bytes(value, len) };
    room.commit();
}

/// The sender, length and value of the next frame.
fn receive(consumer: &mut Consumer<'_>) -> (usize, usize, u8) {
    loop {
        if let Some(frame) = consumer.peek() {
            // SAFETY: the frame is in the queue until it is released.
            let bytes = unsafe { std::slice::from_raw_parts(frame.start, frame.len) };
            assert!(bytes.iter().all(|&byte| byte == bytes[0]));
            let found = (frame.sender, frame.len, bytes[0]);
            consumer.release(frame);
            return found;
        }
        thread::yield_now();
    }
}

#[test]
fn a_ring_keeps_order_and_reuses_only_what_was_consumed() {
    check(3, || {
        const LENS: [usize; 5] = [LONG, SHORT, LONG, LONG, SHORT];
        let ring = queue(4);
        let (mut producer, mut consumer) = (Producer::new(ring), Consumer::new(ring));
        let sender = thread::spawn(move || {
            (1..).zip(LENS).for_each(|(value, len)| send(|| producer.reserve(0, len), len, value));
        });
        for (value, len) in (1..).zip(LENS) {
            assert_eq!(receive(&mut consumer), (0, len, value));
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_shared_queue_gives_each_senders_frames_once_and_in_order() {
    check(2, || {
        let shared = queue(2);
        let mut consumer = Consumer::new(shared);
        // Frames that find no room are given up, since loom cannot explore two threads that spin.
        let eager = thread::spawn(move || {
            shared.reserve(1, LONG).map(|room| send_once(room, LONG, 9)).is_ok()
        });
        let steady = thread::spawn(move || {
            send(|| shared.reserve(2, SHORT), SHORT, 1);
            shared.reserve(2, LONG).map(|room| send_once(room, LONG, 2)).is_ok()
        });
        let mut frames = vec![receive(&mut consumer)];
        let (sent_one, sent_second) = (eager.join().unwrap(), steady.join().unwrap());
        while consumer.is_ready() {
            frames.push(receive(&mut consumer));
        }
        let from = |sender| {
            Vec::from_iter(frames.iter().filter(|it| it.0 == sender).map(|it| (it.1, it.2)))
        };
        assert_eq!(from(1), [(LONG, 9)][..usize::from(sent_one)]);
        assert_eq!(from(2), [(SHORT, 1), (LONG, 2)][..1 + usize::from(sent_second)]);
    });
}

fn send_once(room: Reservation<'static>, len: usize, value: u8) {
    let mut room = Some(room);
    send(|| Ok(room.take().unwrap()), len, value);
}

#[test]
fn a_receiver_that_sleeps_through_a_frame_is_woken() {
    check(4, || {
        let (ring, sleep_flag) = (queue(2), sleep_flag());
        let (mut producer, consumer) = (Producer::new(ring), Consumer::new(ring));
        let sender = thread::spawn(move || {
            send(|| producer.reserve(0, SHORT), SHORT, 1);
            sleep_flag.take_frame_request(true)
        });
        sleep_flag.arm([].into_iter());
        fence(Ordering::SeqCst);
        let is_asleep = !consumer.is_ready();
        let is_woken = sender.join().unwrap();
        assert!(is_woken || !is_asleep);
        sleep_flag.disarm();
        assert!(!sleep_flag.take_frame_request(true));
    });
}

#[test]
fn a_receiver_that_stops_ignoring_fins_sees_one_or_is_woken() {
    check(4, || {
        let (ring, sleep_flag) = (queue(2), sleep_flag());
        let (mut producer, consumer) = (Producer::new(ring), Consumer::new(ring));
        sleep_flag.arm_but_for_fins();
        let sender = thread::spawn(move || {
            send(|| producer.reserve(0, SHORT), SHORT, 1);
            sleep_flag.take_fin_request(true)
        });
        sleep_flag.disarm();
        sleep_flag.arm([].into_iter());
        fence(Ordering::SeqCst);
        let is_asleep = !consumer.is_ready();
        assert!(sender.join().unwrap() || !is_asleep);
    });
}

#[test]
fn every_sender_that_sleeps_on_a_full_queue_is_woken_when_there_is_room() {
    check(3, || {
        let (shared, receiver, senders) = (queue(1), sleep_flag(), [sleep_flag(), sleep_flag()]);
        let mut consumer = Consumer::new(shared);
        send(|| shared.reserve(0, SHORT), SHORT, 1);
        let Err(Full(head)) = shared.reserve(0, SHORT) else { panic!("one slot took two frames") };
        let sleepers = senders.map(|sleep_flag| {
            thread::spawn(move || {
                sleep_flag.arm([receiver].into_iter());
                fence(Ordering::SeqCst);
                shared.head() == head
            })
        });
        receive(&mut consumer);
        let is_asked = receiver.take_room_requests(true);
        let woken = senders.map(|sleep_flag| is_asked && sleep_flag.take_room_request());
        for (sleeper, is_woken) in sleepers.into_iter().zip(woken) {
            assert!(!sleeper.join().unwrap() || is_woken);
        }
    });
}
