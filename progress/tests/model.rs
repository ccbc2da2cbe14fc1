//! The real lock and notifier, in every order of events that the memory model allows.

#[path = "../src/lock.rs"]
#[expect(dead_code, reason = "a hint has nothing to check")]
mod lock;
#[path = "../src/notifier.rs"]
mod notifier;

/// The crate's `sync` module, made of loom's parts. The pair of fences acts as two full ones.
mod sync {
    pub(super) use self::full_fence as heavy_fence;
    pub(super) use self::full_fence as light_fence;
    pub(super) use loom::cell::{MutPtr as Access, UnsafeCell};
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
    use loom::sync::atomic::{Ordering, fence};

    pub(super) fn prepare_fences() -> bool {
        true
    }

    pub(super) fn full_fence() {
        fence(Ordering::SeqCst);
    }

    pub(super) fn thread_id() -> usize {
        loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
        PLACE.with(|place| std::ptr::from_ref(&**place).addr())
    }

    pub(super) fn relax(_: &mut u32) {
        loom::thread::yield_now();
    }
}

use std::sync::Arc;

use lock::{Lock, Policy};
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use notifier::Notifier;

/// A thread that takes the bias whenever it can, as the program's does, or never.
struct Thread {
    takes_bias: bool,
    follows_owner: bool,
}

const PROGRAM: Thread = Thread { takes_bias: true, follows_owner: true };
const OTHER: Thread = Thread { takes_bias: false, follows_owner: false };

// SAFETY: in each test, the threads that take the bias run one after another.
unsafe impl Policy<u32> for Thread {
    fn follows_owner(&self) -> bool {
        self.follows_owner
    }

    fn entered(&self, count: &mut u32) -> bool {
        *count += 100;
        self.takes_bias
    }
}

/// Says whether the thread came in without the bias.
fn add_one(lock: &Lock<u32>, thread: &Thread) -> bool {
    // SAFETY: the guard is dropped before the lock is taken again.
    let mut guard = unsafe { lock.lock(thread) };
    loom::thread::yield_now();
    *guard += 1;
    guard.is_shared()
}

fn check(preemptions: usize, body: impl Fn(&Arc<Lock<u32>>) -> u32 + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let lock = Arc::new(Lock::new(0));
        assert!(add_one(&lock, &PROGRAM) && !add_one(&lock, &PROGRAM));
        let added = body(&lock);
        // SAFETY: no other guard lives.
        assert_eq!(*unsafe { lock.lock(&PROGRAM) } % 100, 2 + added);
    });
}

fn spawn(lock: &Arc<Lock<u32>>, thread: Thread, times: u32) -> loom::thread::JoinHandle<()> {
    let lock = lock.clone();
    loom::thread::spawn(move || (0..times).for_each(|_| _ = add_one(&lock, &thread)))
}

#[test]
fn the_program_and_the_background_thread_hand_the_lock_back_and_forth() {
    check(3, |lock| {
        let background = spawn(lock, OTHER, 2);
        (0..3).for_each(|_| _ = add_one(lock, &PROGRAM));
        background.join().unwrap();
        add_one(lock, &PROGRAM);
        assert!(!add_one(lock, &PROGRAM), "the program has the bias again");
        7
    });
}

#[test]
fn threads_that_take_turns_pass_the_bias_on_with_no_fence() {
    check(2, |lock| {
        let background = spawn(lock, OTHER, 1);
        spawn(lock, PROGRAM, 2).join().unwrap();
        add_one(lock, &PROGRAM);
        background.join().unwrap();
        4
    });
}

#[test]
fn a_notification_either_stops_a_sleep_or_knows_to_end_it() {
    loom::model(|| {
        let shared = Arc::new((Notifier::default(), AtomicBool::new(false)));
        let waker = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                shared.1.store(true, Relaxed);
                shared.0.notify()
            }
        });
        let (notifier, news) = &*shared;
        let has_seen = notifier.is_notified() && {
            notifier.take();
            assert!(news.load(Relaxed), "a notification carries what was written before it");
            true
        };
        let sleeps = !has_seen && notifier.arm();
        assert_eq!(waker.join().unwrap(), sleeps);
        notifier.disarm();
    });
}
