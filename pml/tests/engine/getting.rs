//! A simulated transport whose ranks can read each other's memory, and sometimes fail to.

use std::os::fd::BorrowedFd;

use oxmpi_btl::sim::{Config, Network, Random};
use oxmpi_btl::{
    Armed, Fault, Fetch, Limits, Rank, RawBytes, RawBytesMut, Receiver, Refusal, Taken, Transport,
};

struct Getting {
    frames: Box<dyn Transport>,
    random: Random,
    fetching: usize,
}

impl Drop for Getting {
    fn drop(&mut self) {
        assert!(self.fetching == 0 || std::thread::panicking(), "a fetch was never reported");
    }
}

pub fn pair(seed: u64) -> Vec<Box<dyn Transport>> {
    let mut config = Config::harsh(seed);
    (config.buffered, config.limits.put_from) = (0, Some(1));
    let wrap = |frames| Box::new(Getting { frames, random: Random::new(seed), fetching: 0 }) as _;
    Network::new(2, config).transports().into_iter().map(wrap).collect()
}

impl Transport for Getting {
    fn name(&self) -> &'static str {
        "getting"
    }

    fn limits(&self) -> Limits {
        self.frames.limits()
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        self.frames.reaches(peer)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.frames.reserve(peer, len)
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        self.frames.commit(peer)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        self.frames.poll(receiver)
    }

    fn has_get(&self) -> bool {
        true
    }

    fn share_to_get(&mut self, _: Rank, Fetch { len, .. }: Fetch) -> Option<usize> {
        self.fetching += 1;
        self.random.pick(&[None, Some(len), Some(len / 2)])
    }

    fn fetched(&mut self, _: Rank) {
        self.fetching = self.fetching.checked_sub(1).expect("only what was asked about is fetched");
    }

    fn get(&mut self, _: Rank, source: u64, mut room: RawBytesMut<'_>) -> bool {
        let is_got = self.random.chance(70);
        if is_got {
            // SAFETY: both ranks are in this process, and the engine keeps an offer's data readable.
            room.put(unsafe {
                RawBytes::new(std::ptr::with_exposed_provenance(source as usize), room.len())
            });
        }
        is_got
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        self.frames.arm()
    }

    fn disarm(&mut self) {
        self.frames.disarm();
    }
}
