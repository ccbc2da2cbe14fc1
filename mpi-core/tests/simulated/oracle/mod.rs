//! Runs any collective on any communicator, and compares what it does with a serial computation.
//!
//! The tests of whole jobs use it too.

mod memory;
mod serial;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

pub use memory::{Arithmetic, Style};
use memory::{BLANK, Memory};
use oxmpi_btl::sim::Random;
use oxmpi_core::coll::{self, Blocks, Call, Datatypes, Numbers, Reduction};
use oxmpi_core::{Comm, Request};
use oxmpi_datatype::Datatype;
use serial::{Expectation, Placed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
    Reduce,
    Allreduce,
    ReduceScatterBlock,
    ReduceScatter,
    Scan,
    Exscan,
}

impl Kind {
    pub const ALL: [Self; 17] = {
        use Kind::*;
        [
            Barrier,
            Bcast,
            Gather,
            Gatherv,
            Scatter,
            Scatterv,
            Allgather,
            Allgatherv,
            Alltoall,
            Alltoallv,
            Alltoallw,
            Reduce,
            Allreduce,
            ReduceScatterBlock,
            ReduceScatter,
            Scan,
            Exscan,
        ]
    };

    pub fn reduces(self) -> bool {
        self as usize >= Self::Reduce as usize
    }
}

/// How a call is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Simulated ranks share a thread, so only a real job or a lone rank can use this.
    Blocking,
    /// The blocking form's future, awaited.
    Awaited,
    Nonblocking,
    /// Started twice, with different data.
    Persistent,
}

/// One call, as all ranks agree on it.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub form: Form,
    /// The words in a block, or in the longest.
    pub words: usize,
    /// Taken modulo the number of ranks.
    pub root: usize,
    pub in_place: bool,
    pub arithmetic: Arithmetic,
    /// Decides the data, unequal counts, and each rank's datatypes.
    pub seed: u64,
}

impl Case {
    pub fn random(kind: Kind, forms: &[Form], sizes: &[usize], random: &mut Random) -> Self {
        Self {
            kind,
            form: random.pick(forms),
            words: random.pick(sizes),
            root: random.below(1 << 20),
            in_place: random.chance(40),
            arithmetic: random.pick(&Arithmetic::ALL),
            seed: random.bits(),
        }
    }

    /// The layouts of a rank's send and receive buffers. Only a reduction needs them all the same.
    fn styles(&self, world_rank: u32) -> [Style; 2] {
        if self.kind.reduces() {
            return [Random::new(self.seed).pick(&[
                Style::Plain,
                Style::Plain,
                Style::Strided,
                Style::Backwards,
            ]); 2];
        }
        let mut random = Random::new(self.seed ^ u64::from(world_rank));
        [random.pick(&Style::ALL), random.pick(&Style::ALL)]
    }
}

async fn error_of(comm: &Comm, request: Request) -> Option<oxmpi_core::Error> {
    poll_fn(|_| comm.runtime().take(request).map_or(Poll::Pending, Poll::Ready)).await.error
}

/// Makes the call that `case` describes, and panics unless the buffers end as they should.
pub async fn check(comm: &Arc<Comm>, mut case: Case) {
    if comm.is_inter() {
        if matches!(case.kind, Kind::Scan | Kind::Exscan) {
            return;
        }
        case.in_place = false;
    }
    let first = Expectation::new(comm, &case, 0);
    let [send, recv] = case.styles(comm.runtime().rank());
    let send = Side::new(send, first.send.len(), &first.send_blocks, case.kind);
    let recv = Side::new(recv, first.before.len(), &first.recv_blocks, case.kind);
    let op = case.arithmetic.op();
    let call = describe(&case, &first, &send, &recv, &op);

    let persistent = (case.form == Form::Persistent).then(|| {
        // SAFETY: here and below, the buffers are as long as the call says, and outlive it.
        unsafe { comm.persistent_collective(call) }.unwrap()
    });
    let second = persistent.map(|_| Expectation::new(comm, &case, 1));
    for expectation in [&first].into_iter().chain(&second) {
        send.memory.fill(&expectation.send);
        recv.memory.fill(&expectation.before);
        let error = match (case.form, persistent) {
            (_, Some(request)) => {
                comm.runtime().start_request(request).unwrap();
                error_of(comm, request).await
            }
            // SAFETY: as above.
            (Form::Blocking, _) => unsafe { comm.collective(call) }.err(),
            (Form::Awaited, _) => {
                // SAFETY: as above.
                unsafe { coll::run(comm, comm.next_sequence(), call) }.await.err()
            }
            _ => {
                // SAFETY: as above.
                let request = unsafe { comm.start_collective(call) }.unwrap();
                error_of(comm, request).await
            }
        };
        let context = || format!("rank {} of {}: {case:?}", comm.rank(), comm.size());
        assert_eq!(error, None, "{}", context());
        let after = recv.memory.values();
        let wrong =
            expectation.after.iter().zip(&after).position(|(expected, found)| expected != found);
        assert_eq!(wrong, None, "a word is wrong on {}", context());
        assert!(send.memory.values() == expectation.send, "the sent data changed on {}", context());
    }
    if let Some(request) = persistent {
        comm.runtime().free(request).unwrap();
    }
}

/// A buffer, and the arrays that describe its blocks.
struct Side {
    memory: Memory,
    counts: Vec<usize>,
    displacements: Vec<isize>,
    datatypes: Option<Vec<Datatype>>,
}

impl Side {
    fn new(style: Style, words: usize, blocks: &[Placed], kind: Kind) -> Self {
        let memory = Memory::new(style, words);
        let each = kind == Kind::Alltoallw;
        let style_of = |peer: usize| {
            if each && style == Style::Plain && peer % 2 == 1 { Style::Bytes } else { style }
        };
        let unit = if each { memory.datatype.extent() } else { 1 };
        Self {
            counts: blocks
                .iter()
                .enumerate()
                .map(|(peer, block)| style_of(peer).count(block.len()))
                .collect(),
            displacements: blocks
                .iter()
                .map(|block| style.count(block.start) as isize * unit)
                .collect(),
            datatypes: each
                .then(|| (0..blocks.len()).map(|peer| style_of(peer).datatype()).collect()),
            memory,
        }
    }

    fn blocks(&self) -> Blocks<'_> {
        Blocks {
            base: self.memory.base(),
            counts: Numbers::Usize(&self.counts),
            displacements: Numbers::Isize(&self.displacements),
            datatypes: self
                .datatypes
                .as_deref()
                .map_or(Datatypes::Same(&self.memory.datatype), Datatypes::Each),
        }
    }
}

fn describe<'a>(
    case: &Case,
    plan: &Expectation,
    send: &'a Side,
    recv: &'a Side,
    op: &'a oxmpi_datatype::Op,
) -> Call<'a> {
    let (root, count) = (plan.root, plan.count);
    let first = |blocks: &[Placed]| blocks.first().map(Placed::len);
    let sent = first(&plan.send_blocks).map(|words| send.memory.buffer(words));
    let received = first(&plan.recv_blocks).map(|words| recv.memory.buffer(words));
    let (all_sent, all_received) = (sent.map(|_| send.blocks()), received.map(|_| recv.blocks()));
    let data = Reduction {
        send: sent.map(|sent| sent.base.cast_const()),
        recv: if plan.before.is_empty() { std::ptr::null_mut() } else { recv.memory.base() },
        datatype: &recv.memory.datatype,
        op,
    };
    match case.kind {
        Kind::Barrier => Call::Barrier,
        Kind::Bcast => Call::Bcast { data: sent.or(received), root },
        Kind::Gather => Call::Gather { send: sent, recv: received, root },
        Kind::Gatherv => Call::Gatherv { send: sent, recv: all_received, root },
        Kind::Scatter => Call::Scatter { send: sent, recv: received, root },
        Kind::Scatterv => Call::Scatterv { send: all_sent, recv: received, root },
        Kind::Allgather => Call::Allgather { send: sent, recv: received.unwrap() },
        Kind::Allgatherv => Call::Allgatherv { send: sent, recv: recv.blocks() },
        Kind::Alltoall => Call::Alltoall { send: sent, recv: received.unwrap() },
        Kind::Alltoallv | Kind::Alltoallw => {
            Call::Alltoallv { send: all_sent, recv: recv.blocks() }
        }
        Kind::Reduce => Call::Reduce { data, count, root },
        Kind::Allreduce => Call::Allreduce { data, count },
        Kind::ReduceScatterBlock => Call::ReduceScatterBlock { data, count },
        Kind::ReduceScatter => Call::ReduceScatter { data, counts: Numbers::Usize(&recv.counts) },
        Kind::Scan => Call::Scan { data, count },
        Kind::Exscan => Call::Exscan { data, count },
    }
}
