//! The sleep protocol: how a rank says that it wants waking, and how others find out.
//!
//! A sleeper sets its flag, fences, and checks its queues again. A waker changes a queue, fences,
//! and checks the flag. So one of the two sees the other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU32, waker_fence};

const AWAKE: u32 = 0;
const WANTS_FRAMES: u32 = 1;
const WANTS_ROOM_TOO: u32 = 2;
const WANTS_ALL_BUT_FINS: u32 = 3;

/// Every sender reads this for every frame, and it is written only around a sleep.
#[repr(C, align(128))]
pub(crate) struct SleepFlag {
    pub(crate) state: AtomicU32,
    /// Whether some sender may be asleep for want of room in this rank's queues.
    pub(crate) is_room_wanted: AtomicU32,
}

impl SleepFlag {
    /// Asks to be woken for a frame, or for room in the queues of the owners of `stalled_on`. The
    /// caller then fences, and checks that neither is there already.
    pub(crate) fn arm<'a>(&self, stalled_on: impl ExactSizeIterator<Item = &'a Self>) {
        self.state
            .store(if stalled_on.len() == 0 { WANTS_FRAMES } else { WANTS_ROOM_TOO }, Relaxed);
        for receiver in stalled_on {
            // Releases the state, to `take_room_requests`. A swap, so that the releases of other
            // senders that did this before are passed on too.
            receiver.is_room_wanted.swap(1, Release);
        }
    }

    /// As [`arm`](Self::arm), for a sleeper that wants neither room nor FINs.
    pub(crate) fn arm_but_for_fins(&self) {
        self.state.store(WANTS_ALL_BUT_FINS, Relaxed);
    }

    pub(crate) fn disarm(&self) {
        self.state.store(AWAKE, Relaxed);
    }

    /// Whether its owner was asleep a moment ago.
    pub(crate) fn is_armed(&self) -> bool {
        self.state.load(Relaxed) != AWAKE
    }

    /// Having committed a frame for this flag's owner: whether the caller must wake it.
    #[inline(always)]
    pub(crate) fn take_frame_request(&self, is_registered: bool) -> bool {
        waker_fence(is_registered);
        self.state.load(Relaxed) != AWAKE && self.state.swap(AWAKE, Relaxed) != AWAKE
    }

    /// The same for a FIN. It must be in a queue with no other producer, whose frames it could hide.
    pub(crate) fn take_fin_request(&self, is_registered: bool) -> bool {
        waker_fence(is_registered);
        !matches!(self.state.load(Relaxed), AWAKE | WANTS_ALL_BUT_FINS)
            && self.state.swap(AWAKE, Relaxed) != AWAKE
    }

    /// Having made room in its own queues: whether the owner must ask every other flag for
    /// [`take_room_request`](Self::take_room_request).
    #[inline]
    pub(crate) fn take_room_requests(&self, is_registered: bool) -> bool {
        waker_fence(is_registered);
        self.is_room_wanted.load(Relaxed) != 0 && self.is_room_wanted.swap(0, Acquire) != 0
    }

    /// Whether the caller must wake this flag's owner, which wants room somewhere.
    pub(crate) fn take_room_request(&self) -> bool {
        self.state.load(Relaxed) == WANTS_ROOM_TOO
            && self.state.compare_exchange(WANTS_ROOM_TOO, AWAKE, Relaxed, Relaxed).is_ok()
    }
}
