//! A window's task. It runs the batches that come to this rank, each origin's in order, and sends
//! those of its own that no flush has.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll};

use oxmpi_core::{Result, Sink, Source};
use oxmpi_datatype::{Run, RunLayout};
use oxmpi_pml::Id;

use crate::channel::{Channel, Tag};
use crate::control::{Claim, LockType};
use crate::link::malformed;
use crate::lock;
use crate::state::State;
use crate::update::{Data, compare_and_swap};
use crate::wire::{self, Action, BATCH_HEADER, Command, Flags};

/// The most batches in one turn, so that a flood starves nothing else.
const TURN: usize = 32;
/// No origin sends a longer batch, or asks for a longer result.
const LONGEST_BATCH: usize = 4 << 20;

/// How far an origin's oldest batch has come.
#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    New,
    AwaitingLock,
    Admitted,
    /// Its commands have been run or started.
    Running,
    /// It waits until so many fences have come from all ranks.
    Fenced(u64),
}

/// What is kept while a send or receive of the server's is under way.
#[expect(dead_code, reason = "the pml reads them")]
enum Kept {
    Layout(Option<Box<RunLayout>>),
    Reply(Vec<u8>),
}

/// An origin whose work has not all ended.
#[derive(Default)]
struct Client {
    batches: VecDeque<Vec<u8>>,
    stage: Stage,
    transfers: VecDeque<(Id, Kept)>,
    /// Whether a command has been refused since the last reply, and then the results so far.
    reply: Vec<u8>,
}

struct Server<'a> {
    state: &'a State,
    clients: BTreeMap<usize, Client>,
    /// These keep their allocations between batches.
    spare_client: Client,
    spare_batch: Vec<u8>,
    runs: Vec<Run>,
}

pub(crate) async fn serve(state: Arc<State>) -> Result<()> {
    let (comm, progress) = (&state.comm, state.comm.progress());
    let (clients, spare_client, spare_batch, runs) = Default::default();
    let mut server = Server { state: &state, clients, spare_client, spare_batch, runs };
    // The engine fills it through this pointer, so no reference is held meanwhile.
    let inbox = Box::into_raw(Box::<Vec<u8>>::default());
    // SAFETY: the inbox lives, and is left alone, until each receive has ended or been abandoned.
    let listen = || unsafe {
        Channel(comm, Tag::Batch).receive(None, Sink::deferred(inbox.cast(), make_room))
    };
    let mut receive = listen();
    poll_fn(|context| {
        for turn in 1..=TURN {
            let Poll::Ready(outcome) = progress.poll_finish(receive, context) else { break };
            let origin = comm.group().rank_of(outcome.message.peer).expect("it has the context");
            if outcome.message.len > 0 {
                if outcome.message.len > outcome.room || outcome.message.len < BATCH_HEADER {
                    server.reject(origin);
                }
                // SAFETY: the receive has ended, and has filled that much.
                let batch = unsafe {
                    (*inbox).set_len(outcome.message.len);
                    inbox.replace(std::mem::take(&mut server.spare_batch))
                };
                server.accept(origin, batch, context);
            }
            receive = listen();
            if turn == TURN {
                context.waker().wake_by_ref();
            }
        }
        server.advance_all(context);
        lock(&state.origin).attend(comm, context);
        let is_done = state.is_stopping.load(Acquire) && server.clients.is_empty();
        if is_done { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    progress.abandon(receive);
    // SAFETY: it came from a box, and the engine has let go of it.
    drop(unsafe { Box::from_raw(inbox) });
    state.has_stopped.store(true, Release);
    Ok(())
}

/// # Safety
/// `inbox` is a `Vec<u8>` that nothing else is using.
unsafe extern "C" fn make_room(inbox: *mut u8, len: usize) -> Sink {
    // SAFETY: the caller's promise.
    let inbox = unsafe { &mut *inbox.cast::<Vec<u8>>() };
    let room = len.min(LONGEST_BATCH);
    inbox.clear();
    inbox.reserve(room);
    Sink::bytes(inbox.as_mut_ptr(), room)
}

impl Server<'_> {
    fn accept(&mut self, origin: usize, batch: Vec<u8>, context: &Context<'_>) {
        let known = self.clients.remove(&origin);
        let mut client = known.unwrap_or_else(|| std::mem::take(&mut self.spare_client));
        client.batches.push_back(batch);
        self.advance(origin, &mut client, context);
        if client.is_idle() {
            self.spare_client = client;
        } else {
            self.clients.insert(origin, client);
        }
    }

    fn advance_all(&mut self, context: &Context<'_>) {
        while !self.clients.is_empty() {
            let fences = lock(&self.state.exposure).fences;
            let mut clients = std::mem::take(&mut self.clients);
            clients.retain(|&origin, client| {
                self.advance(origin, client, context);
                !client.is_idle()
            });
            self.clients = clients;
            // The last origin's fence lets the earlier ones go on.
            if lock(&self.state.exposure).fences == fences {
                break;
            }
        }
    }

    fn advance(&mut self, origin: usize, client: &mut Client, context: &Context<'_>) {
        let state = self.state;
        loop {
            let has_ended =
                |(id, _): &mut _| state.comm.progress().poll_finish(*id, context).is_ready();
            while client.transfers.pop_front_if(has_ended).is_some() {}
            let flags = client.batches.front().map(|batch| Flags::from_bits_retain(batch[0]));
            client.stage = match (client.stage, flags) {
                (Stage::Fenced(count), _) if lock(&state.exposure).fences >= count => Stage::New,
                (Stage::New, Some(flags)) if self.request_lock(origin, flags) => Stage::Admitted,
                (Stage::New, Some(_)) => Stage::AwaitingLock,
                (Stage::AwaitingLock, _) if state.own_control().is_held_by(origin) => {
                    Stage::Admitted
                }
                (Stage::Admitted, Some(flags))
                    if !flags.contains(Flags::START)
                        || lock(&state.exposure).unstarted.remove(&origin) =>
                {
                    self.run(origin, client).unwrap_or_else(|| self.reject(origin));
                    Stage::Running
                }
                (Stage::Running, Some(flags))
                    if client.transfers.is_empty() || flags.bits() < Flags::UNLOCK.bits() =>
                {
                    self.conclude(origin, client, flags)
                }
                _ => return,
            };
        }
    }

    /// Says whether the batch may go on.
    fn request_lock(&self, origin: usize, flags: Flags) -> bool {
        let lock_type = match flags {
            _ if flags.contains(Flags::LOCK_EXCLUSIVE) => LockType::Exclusive,
            _ if flags.contains(Flags::LOCK_SHARED) => LockType::Shared,
            _ => return true,
        };
        self.state.own_control().request(Claim { origin, lock_type, is_remote: true })
    }

    /// `None` if the batch is malformed.
    fn run(&mut self, origin: usize, client: &mut Client) -> Option<()> {
        let Client { batches, transfers, reply, .. } = client;
        let (state, mut rest) = (self.state, &batches.front()?[BATCH_HEADER..]);
        reply.resize(reply.len().max(1), 0);
        while !rest.is_empty() {
            let (command, data) = wire::decode(&mut rest, &mut self.runs)?;
            let is_exposed = state.exposes(command.extent.clone())
                && command.runs.iter().all(|run| exposes_run(state, run));
            reply[0] |= u8::from(!is_exposed);
            let mut result = None;
            if command.has_result() {
                (reply.len() + command.len <= LONGEST_BATCH).then_some(())?;
                reply.push((!is_exposed).into());
                let start = reply.len();
                reply.resize(start + command.len, 0);
                result = Some(&mut reply[start..]);
            }
            // SAFETY: if it is exposed, the command lies within this rank's window.
            transfers
                .extend(unsafe { execute(state, origin, (&command, is_exposed), data, result) });
        }
        Some(())
    }

    fn conclude(&mut self, origin: usize, client: &mut Client, flags: Flags) -> Stage {
        let (state, comm, mut next) = (self.state, &self.state.comm, Stage::New);
        self.spare_batch = client.batches.pop_front().unwrap_or_default();
        if flags.contains(Flags::UNLOCK) {
            state.release((comm.rank(), state.own_control()), origin);
        }
        if flags.contains(Flags::REPLY) {
            let source = Source::bytes(client.reply.as_ptr(), client.reply.len());
            // SAFETY: the reply is kept, in place, until the send has ended.
            match unsafe { Channel(comm, Tag::Reply).send(origin, source) } {
                Some(id) => {
                    client.transfers.push_back((id, Kept::Reply(std::mem::take(&mut client.reply))))
                }
                None => client.reply.clear(),
            }
        }
        if flags.intersects(Flags::COMPLETE | Flags::FENCE) {
            let mut exposure = lock(&state.exposure);
            if flags.contains(Flags::COMPLETE) {
                exposure.incomplete.remove(&origin);
            } else {
                next = Stage::Fenced(exposure.fences + 1);
                exposure.fenced.insert(origin);
                if exposure.fenced.len() == comm.size() - 1 {
                    exposure.fenced.clear();
                    exposure.fences += 1;
                    state.own_control().publish_fences(exposure.fences);
                }
            }
            drop(exposure);
            comm.progress().notify();
        }
        next
    }

    fn reject(&self, origin: usize) -> ! {
        self.state.comm.progress().abort(1, &malformed(&self.state.comm, origin))
    }
}

impl Client {
    fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::New)
            && self.batches.is_empty()
            && self.transfers.is_empty()
            && self.reply.iter().all(|&is_refused| is_refused == 0)
    }
}

/// A dynamic window need not have the gaps between a run's blocks.
fn exposes_run(state: &State, run: &Run) -> bool {
    wire::hull(run).is_some_and(|hull| state.exposes(hull))
        || run.offsets().all(|start| state.exposes(start..start + run.len as isize))
}

/// Runs a command, or starts its transfer. One that is not exposed only has its message.
///
/// # Safety
/// If `is_exposed`, it lies within this rank's window. `data` and `result` are as long as it says.
unsafe fn execute(
    state: &State,
    origin: usize,
    (command, is_exposed): (&Command<'_>, bool),
    data: &[u8],
    result: Option<&mut [u8]>,
) -> Option<(Id, Kept)> {
    let (base, len) = (state.own_base(), if is_exposed { command.len } else { 0 });
    let (start, layout) = match *command.runs {
        [] => (command.extent.start, None),
        [Run { offset, count: 1, .. }] => (offset, None),
        _ => (0, Some(Box::new(RunLayout::new(command.runs)))),
    };
    // A dynamic window's offsets are addresses.
    let base =
        std::ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(start));
    let target = Data { base, layout: layout.as_deref().map(RunLayout::get) };
    let result = result.map(|room| Data::bytes(room.as_mut_ptr()));
    // SAFETY: the caller's promise. A transfer's layout is kept until it has ended.
    unsafe {
        match command.action {
            Action::SeparatePut => {
                let id = Channel(&state.comm, Tag::Put).receive(Some(origin), target.sink(len));
                return Some((id, Kept::Layout(layout)));
            }
            Action::SeparateGet => {
                let id = Channel(&state.comm, Tag::Get).send(origin, target.source(len))?;
                return Some((id, Kept::Layout(layout)));
            }
            _ if !is_exposed => {}
            Action::Put => target.write(0, data.as_ptr(), len),
            Action::Get => target.read(0, result?.base, len),
            Action::Accumulate(update) | Action::GetAccumulate(update) => {
                let data = update.has_data().then(|| Data::bytes(data.as_ptr()));
                update.apply((state.own_control(), target), data, result, len);
            }
            Action::CompareAndSwap => {
                let (expected, new) = data.split_at(len);
                let old = compare_and_swap((state.own_control(), base), expected, new);
                result?.write(0, old.as_ptr(), len);
            }
        }
    }
    None
}
