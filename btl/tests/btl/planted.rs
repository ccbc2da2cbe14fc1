//! The suite fails transports that break the contract.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use oxmpi_btl::conformance::Suite;
use oxmpi_btl::sim::{Config, Endpoint, Network};
use oxmpi_btl::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    DropsAFrame,
    RepeatsAFrame,
    CorruptsAByte,
    CallsBufferedFramesGone,
    KeepsQuietAboutRoom,
    NeverSleeps,
    ClosesEarly,
    LosesAPut,
    LosesAGet,
    GetsTooLittle,
    PeekConsumes,
    ConsumesNothing,
    LendsAnothersCapability,
}

struct Flawed(Endpoint, Flaw);

/// Tampers with frames of 77 bytes, and notes whether anything was delivered.
struct Tamperer<'a>(&'a mut dyn Receiver, Flaw, bool);

impl Receiver for Tamperer<'_> {
    fn frame(&mut self, from: Rank, frame: &[u8]) -> Flow {
        self.2 = true;
        let mut bytes = frame.to_vec();
        match (self.1, bytes.len()) {
            (Flaw::DropsAFrame, 77) => return Flow::Continue,
            (Flaw::RepeatsAFrame, 77) => _ = self.0.frame(from, frame),
            (Flaw::CorruptsAByte, 77) => bytes[76] ^= 1,
            _ => {}
        }
        self.0.frame(from, &bytes)
    }

    fn put_done(&mut self, token: u64) {
        self.2 = true;
        if self.1 != Flaw::LosesAPut {
            self.0.put_done(token);
        }
    }

    fn get_done(&mut self, token: u64) {
        self.2 = true;
        if self.1 != Flaw::LosesAGet {
            self.0.get_done(token);
        }
    }
}

impl Transport for Flawed {
    fn name(&self) -> &'static str {
        "flawed"
    }

    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        self.0.reaches(peer)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.0.reserve(peer, len)
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        let taken = self.0.commit(peer)?;
        Ok(if self.1 == Flaw::CallsBufferedFramesGone { Taken::Gone } else { taken })
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut tamperer = Tamperer(receiver, self.1, false);
        let moved = self.0.poll(&mut tamperer)?;
        Ok(if self.1 == Flaw::KeepsQuietAboutRoom { tamperer.2 } else { moved })
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        self.0.is_flushed(peer)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        if self.1 == Flaw::NeverSleeps { Ok(Armed::Ready) } else { self.0.arm() }
    }

    fn disarm(&mut self) {}

    fn close(&mut self) -> Result<bool, Fault> {
        Ok(self.0.close()? || self.1 == Flaw::ClosesEarly)
    }

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        self.0.in_memory().is_some().then_some(self)
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        if self.1 == Flaw::LendsAnothersCapability { self.0.one_sided() } else { Some(self) }
    }
}

impl InMemory for Flawed {
    fn linger(&mut self) {}

    fn peek(&mut self, peer: Rank, may_linger: bool) -> Option<&[u8]> {
        if self.1 == Flaw::PeekConsumes && self.0.peek(peer, may_linger).is_some() {
            self.0.consume().unwrap();
        }
        self.0.peek(peer, may_linger)
    }

    fn consume(&mut self) -> Result<(), Fault> {
        if self.1 == Flaw::ConsumesNothing { Ok(()) } else { self.0.consume() }
    }
}

// SAFETY: no flaw touches memory that it was not lent, and the suite relies on no more than that.
unsafe impl OneSided for Flawed {
    unsafe fn expose(
        &mut self,
        peer: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { self.0.expose(peer, start, len, access) }
    }

    fn revoke(&mut self, key: RemoteKey) {
        self.0.revoke(key);
    }

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.0.put(peer, put) }
    }

    fn has_get(&self) -> bool {
        true
    }

    unsafe fn get(&mut self, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        let len = get.len - usize::from(self.1 == Flaw::GetsTooLittle);
        // SAFETY: the caller's promise.
        unsafe { self.0.get(peer, Get { len, ..get }) }
    }
}

fn suite(flaw: Flaw, check: &str) -> Suite<'static> {
    let mut config = Config::calm();
    config.in_memory = check.starts_with("peeks");
    config.buffered = if config.in_memory { 0 } else { 100 };
    (config.queue, config.max_delay, config.limits.put_from) = (8, 6, Some(100));
    let make = move |ranks| {
        let network = Network::new(ranks, config);
        (0..ranks).map(|rank| Box::new(Flawed(network.endpoint(rank), flaw)) as _).collect()
    };
    Suite::new(make).light()
}

#[test]
fn each_planted_flaw_fails_the_check_meant_for_it() {
    for (flaw, check) in [
        (Flaw::DropsAFrame, "frames_of_every_size_arrive_whole"),
        (Flaw::RepeatsAFrame, "frames_of_every_size_arrive_whole"),
        (Flaw::CorruptsAByte, "frames_of_every_size_arrive_whole"),
        (Flaw::CallsBufferedFramesGone, "flushed_frames_arrive_without_their_sender"),
        (Flaw::KeepsQuietAboutRoom, "many_senders_keep_their_own_order"),
        (Flaw::NeverSleeps, "a_sleeper_is_woken_for_each_frame"),
        (Flaw::ClosesEarly, "closing_delivers_all_that_was_taken"),
        (Flaw::LosesAPut, "puts_fill_exactly_their_ranges"),
        (Flaw::LosesAGet, "gets_fill_exactly_their_targets"),
        (Flaw::GetsTooLittle, "gets_fill_exactly_their_targets"),
        (Flaw::PeekConsumes, "peeks_and_polls_take_each_frame_once"),
        (Flaw::ConsumesNothing, "peeks_and_polls_take_each_frame_once"),
        (Flaw::LendsAnothersCapability, "limits_are_sound_and_shared"),
    ] {
        assert_eq!(suite(Flaw::None, check).run_check(check), Ok(()));
        let outcome = suite(flaw, check).patience(Duration::from_millis(200)).run_check(check);
        assert!(outcome.is_err(), "{flaw:?} went unnoticed");
    }
}
