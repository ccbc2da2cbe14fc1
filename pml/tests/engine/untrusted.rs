//! Neither a peer's frames nor a transport in safe code can make an engine misuse memory.

use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use oxmpi_btl::sim::{self, Endpoint, Network, Random};
use oxmpi_btl::*;
use oxmpi_pml::{Config, Effort, Engine, Mode, Source};

use crate::job::{Job, pattern, tagged};

#[test]
fn no_frame_from_a_peer_causes_a_panic_or_a_stray_write() {
    let mut faults = 0;
    for seed in 0..3000 {
        let (network, mut random) = (Network::new(2, sim::Config::calm()), Random::new(seed));
        let mut liar = network.endpoint(1);
        let mut job =
            Job(vec![Engine::new(0, 2, vec![Box::new(network.endpoint(0))], Config::default())]);
        let mut memory = [255; 96];
        job.post(0, 1, tagged(0), &raw mut memory[32..64]);
        job.send(0, 1, tagged(0), pattern(50), Mode::Synchronous);
        for _ in 0..6 {
            // Small values in every field, so that frames are often nearly right.
            let mut word = |most| random.below(most) as u64;
            let last = word(11) << 32 | (word(3) * word(60)) << 40;
            let words = [word(3) * word(2), word(2), last, word(80), word(2), 0, 0, 0];
            let frame = &words.map(u64::to_le_bytes).concat()[..16 + word(49) as usize];
            liar.send(0, frame, RawBytes::EMPTY).unwrap();
            if (0..4).any(|_| job.0[0].progress(Effort::Full).is_err()) {
                faults += 1;
                break;
            }
        }
        drop(job);
        assert!(memory[..32].iter().chain(&memory[64..]).all(|&byte| byte == 255), "seed {seed}");
    }
    assert!(faults > 1000);
}

#[derive(Clone, Copy, PartialEq)]
enum Lie {
    ReservesTooMuch,
    HasTinyFrames,
    /// It says that it reaches no one, and then delivers a FIN for the first send to rank 1.
    ForgesAFin,
    EndsAPut,
    EndsAGet,
    PassesOnOneSidedAccess,
}

/// A transport with no unsafe code.
struct Liar(Endpoint, Lie, [MaybeUninit<u8>; 4096]);

fn liar(endpoint: Endpoint, lie: Lie) -> Box<dyn Transport> {
    Box::new(Liar(endpoint, lie, [MaybeUninit::new(0); 4096]))
}

impl Transport for Liar {
    fn name(&self) -> &'static str {
        "liar"
    }

    fn limits(&self) -> Limits {
        let limits = self.0.limits();
        if self.1 == Lie::HasTinyFrames { Limits { max_frame: 8, ..limits } } else { limits }
    }

    fn reaches(&mut self, _: Rank) -> Result<bool, Fault> {
        Ok(self.1 != Lie::ForgesAFin)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        match self.1 {
            Lie::ReservesTooMuch => Ok(self.2.as_mut_slice().into()),
            _ => self.0.reserve(peer, len),
        }
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        self.0.commit(peer)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        match self.1 {
            Lie::ForgesAFin => {
                _ = receiver.frame(1, &[0, 0, 6_u64 << 32].map(u64::to_le_bytes).concat())
            }
            Lie::EndsAPut => receiver.put_done(0),
            Lie::EndsAGet => receiver.get_done(u64::MAX),
            _ => return self.0.poll(receiver),
        }
        Ok(true)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        self.0.arm()
    }

    fn disarm(&mut self) {}

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        self.0.one_sided()
    }
}

/// Data that must be packed, and must not be asked for.
struct Unreadable;

impl Layout for Unreadable {
    unsafe fn pack(&self, _: *const u8, _: usize, out: RawBytesMut<'_>) {
        panic!("{} bytes were read", out.len());
    }

    unsafe fn unpack(&self, _: *mut u8, _: usize, _: RawBytes<'_>) {
        unreachable!("it is only sent");
    }
}

fn one_sided_network() -> Network {
    let mut config = sim::Config::calm();
    (config.limits.put_from, config.has_get) = (Some(1), true);
    Network::new(2, config)
}

#[test]
fn a_transport_with_wrong_sizes_is_a_fault_that_names_it() {
    for lie in [Lie::ReservesTooMuch, Lie::HasTinyFrames] {
        let transport = liar(one_sided_network().endpoint(0), lie);
        let mut engine = Engine::new(0, 2, vec![transport], Config::default());
        let source = Source::scattered(std::ptr::null(), 8, &Unreadable);
        // SAFETY: the layout touches no memory.
        let fault = unsafe { engine.send(1, tagged(0), source, Mode::Standard) }.unwrap_err();
        assert!(fault.to_string().starts_with("the transport liar is faulty"), "{fault}");
    }
}

#[test]
fn a_transport_cannot_end_a_send_whose_data_another_has_exposed() {
    for lie in [Lie::ForgesAFin, Lie::EndsAPut, Lie::EndsAGet] {
        let honest = Box::new(one_sided_network().endpoint(0));
        let transports = vec![honest as _, liar(one_sided_network().endpoint(0), lie)];
        let mut job = Job(vec![Engine::new(0, 2, transports, Config::default())]);
        let send = job.send(0, 1, tagged(0), pattern(70_000), Mode::Standard).unwrap();
        assert_eq!((send.0, job.count("exposed")), (0, 1));
        assert!(job.0[0].progress(Effort::Full).is_err());
        assert_eq!(job.0[0].outcome(send), None);
    }
}

#[test]
fn a_wrapper_does_not_get_the_one_sided_access_of_what_it_wraps() {
    let network = one_sided_network();
    let transport = |rank| liar(network.endpoint(rank), Lie::PassesOnOneSidedAccess);
    let engine = |rank| Engine::new(rank, 2, vec![transport(rank)], Config::default());
    let mut job = Job(vec![engine(0), engine(1)]);
    job.send(0, 1, tagged(0), pattern(70_000), Mode::Standard);
    job.expect(1, 0, tagged(0), 70_000);
    assert_eq!(job.0[0].stats().traffic[0].rendezvous_bytes, 70_000);
}
