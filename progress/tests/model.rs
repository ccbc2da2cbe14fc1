//! The real lock and notifier, in every order of events that the memory model allows.

#[path = "../src/lock.rs"]
#[expect(dead_code, reason = "a lock that is not needed has nothing to check")]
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

use lock::Lock;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use notifier::Notifier;

fn add_one(lock: &Lock<u32>) -> bool {
    // SAFETY: the guard is dropped before the lock is taken again.
    let mut guard = unsafe { lock.lock() };
    loom::thread::yield_now();
    *guard += 1;
    guard.is_shared()
}

#[test]
fn the_owner_and_a_thread_that_revokes_its_ownership_exclude_each_other() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(4);
    builder.check(|| {
        let lock = Arc::new(Lock::new(0));
        assert!(!add_one(&lock));
        let other = loom::thread::spawn({
            let lock = lock.clone();
            move || add_one(&lock)
        });
        add_one(&lock);
        add_one(&lock);
        assert!(other.join().unwrap());
        assert!(add_one(&lock));
        // SAFETY: no other guard lives.
        assert_eq!(*unsafe { lock.lock() }, 5);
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
