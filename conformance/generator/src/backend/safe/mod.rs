//! A program's calls, through oxmpi's safe API.

#![forbid(unsafe_code)]

mod buffers;
mod collectives;
mod forms;
mod messages;

use oxmpi::{Communicator, Request, RequestSet};

use self::forms::{Start, done, in_form, nothing, outcome, pending, run_once};
use crate::call::{Call, Completion, Creation, Form, Observed, Outcome};

pub fn with_world(body: impl FnOnce(&str, &Communicator<'_>)) {
    let universe = oxmpi::init().unwrap();
    body("oxmpi, through its Rust API", universe.world());
    universe.finalize().unwrap();
}

impl<'u> super::Communicator for Communicator<'u> {
    type Request = Request<'u, Observed>;

    fn rank(&self) -> usize {
        self.rank()
    }

    fn size(&self) -> usize {
        self.size()
    }

    fn create(&self, creation: &Creation) -> Option<Self> {
        let group = |ranks: &[usize]| self.group().include(ranks.iter().copied()).unwrap();
        let created = match *creation {
            Creation::Dup => self.dup().map(Some),
            Creation::NonblockingDup => self.nonblocking().dup().and_then(Request::wait).map(Some),
            Creation::Split { color, key } => self.split_some(color, key),
            Creation::Create(ref ranks) => self.create(&group(ranks)),
            Creation::CreateGroup(ref ranks) => self.create_group(&group(ranks), 0),
            Creation::Merge { high } => self.merge(high).map(Some),
        };
        created.unwrap()
    }

    fn create_inter(&self, bridge: &Self, remote_leader: usize) -> Self {
        self.create_inter(0, bridge, remote_leader, 0).unwrap()
    }

    fn start(&self, call: &Call, form: Form) -> Start<'u> {
        use buffers::with_buffer;
        use messages::*;
        match *call {
            Call::Send { ref data, to, tag, mode } => {
                with_buffer!(data => send(self, form, data, to, tag, mode))
            }
            Call::Recv(ref data, pattern) => with_buffer!(data => recv(self, form, data, pattern)),
            Call::MatchedRecv(ref data, pattern) => {
                done(with_buffer!(data => matched_recv(self, data, pattern)))
            }
            Call::Probe(pattern) => done(probe(self, pattern)),
            Call::Cancel(ref data, pattern) => pending(cancel(self, data.memory(), pattern)),
            Call::Sendrecv { ref send, to, ref recv, from } => {
                done(with_buffer!(send => sendrecv(self, send, to, recv.as_ref(), from)))
            }
            Call::Barrier => in_form!(self, form, barrier(), nothing),
            Call::Broadcast(ref data, root) => {
                with_buffer!(data => in_form!(self, form, broadcast(data; root), buffers::contents))
            }
            Call::Movement(ref movement) => collectives::movement(self, form, movement),
            Call::Reduction(ref reduction) => collectives::reduction(self, form, reduction),
        }
    }

    fn complete(requests: Vec<Self::Request>, how: Completion) -> Vec<Outcome> {
        let mut set: RequestSet<_> = requests.into_iter().collect();
        let mut ended = Vec::new();
        while let Some(last) = set.len().checked_sub(1) {
            match how {
                Completion::LastFirst => ended.push((last, set.remove(last).unwrap().wait())),
                Completion::WaitAny => ended.extend(set.wait_any()),
                Completion::WaitSome => ended.extend(set.wait_some()),
                Completion::TestAny => {
                    ended.extend(set.test_any());
                    std::thread::yield_now();
                }
            }
        }
        ended.sort_by_key(|&(index, _)| index);
        ended.into_iter().map(|(_, result)| outcome(result)).collect()
    }
}
