//! The engine itself, and its lock.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::{Duration, Instant};

use oxmpi_base::Error;
use oxmpi_btl::{Fault, Rank, Transport};
use oxmpi_pml::{Engine, Envelope, Stats};

use crate::background::Background;
use crate::backoff::Backoff;
use crate::blocked::Sleepers;
use crate::host::{HostEngine, forward};
use crate::lock::{Guard, Lock, Policy};
use crate::outside_waker::OutsideWaker;
use crate::request::{Request, Requests, Watcher};
use crate::sleep::Sleep;
use crate::state::{Callers, Poller, State};
use crate::sync::thread_id;
use crate::waker::OwnWaker;

const ANY_THREAD: usize = 0;
const NO_THREAD: usize = usize::MAX;

/// How an engine runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether several threads may call at once.
    pub is_threaded: bool,
    /// Whether the ranks of this node outnumber its CPUs.
    pub is_crowded: bool,
    /// Whether the supervisor [hears](Supervisor::waited) of each wait.
    pub is_timed: bool,
    /// How long waits spin and yield.
    pub tuning: oxmpi_tuning::wait::Wait,
    /// When the background thread, if it is started, takes over.
    pub background: oxmpi_tuning::background::Background,
}

/// What an engine reports to: the layer that knows the launcher, and what contexts stand for.
///
/// It is never called under the lock, except to [`abort`](Self::abort).
pub trait Supervisor: Send + Sync {
    /// Ends the job. It must not call the engine.
    fn abort(&self, status: i32, fault: &Fault) -> !;

    /// Words the error of a [`Transfer`](crate::Transfer) with the signature `ours`, which has met a
    /// message with another.
    fn mismatch(&self, ours: u64, message: &Envelope) -> Error;

    /// See [`Progress::judge_length`].
    fn judge_length(&self, _ours: u64, message: &Envelope, room: usize) -> Result<(), Error> {
        Err(crate::status::wrong_length(message, room))
    }

    /// See [`Progress::tolerate`].
    fn tolerate(&self, kind: &'static str, mistake: &dyn Fn() -> Error) -> Result<(), Error>;

    /// A descriptor that ends a sleep when it is readable.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Runs before each sleep, and says how long that may be, if there is a limit.
    fn before_sleep(&self, progress: &Progress) -> Option<Duration>;

    /// Runs now and then while a program tests in a loop, and so never sleeps.
    fn while_polling(&self, progress: &Progress);

    /// Hears of a wait in `call` that has just ended, and whether it continues this thread's last.
    fn waited(&self, call: &'static str, start: Instant, is_continuation: bool);
}

/// One rank's pml, with its requests and tasks.
///
/// A failure of a transport ends the job from whichever call meets it, so no call returns one.
pub struct Progress {
    state: Lock<State>,
    /// Changes whenever something may have happened that a waiting thread should look at.
    version: AtomicU32,
    pub(crate) options: Options,
    pub(crate) background: Background,
    pub(crate) backoff: Backoff,
    pub(crate) sleep: Sleep,
    pub(crate) sleepers: Sleepers,
    /// What blocking calls poll their futures with.
    pub(crate) waker: OwnWaker,
    pub(crate) idle_polls: AtomicU32,
    spawned_threads: AtomicU32,
    /// [`ANY_THREAD`] until it is [sealed](Self::seal), then the one that may call, then [`NO_THREAD`].
    admitted: AtomicUsize,
    host: Option<HostEngine>,
    pub(crate) supervisor: Arc<dyn Supervisor>,
}

impl Progress {
    /// # Safety
    /// Unless `options.is_threaded`, one thread at a time uses it and its transfers. Its wakers may
    /// be used by any. The supervisor's `abort` does not call it.
    pub unsafe fn new(engine: Engine, options: Options, supervisor: Arc<dyn Supervisor>) -> Self {
        let background = Background::new(options.background, engine.eager_limit());
        let sleep = Sleep::new(options.is_threaded);
        Self {
            state: Lock::new(State {
                engine,
                requests: Requests::default(),
                poller: Poller::Awake,
                left_to_program: Vec::new(),
                callers: Callers::None,
            }),
            background,
            version: AtomicU32::new(0),
            options,
            backoff: Backoff::default(),
            waker: OwnWaker::new(&sleep.wake_queue, None),
            sleep,
            sleepers: Sleepers::default(),
            idle_polls: AtomicU32::new(0),
            spawned_threads: AtomicU32::new(0),
            admitted: AtomicUsize::new(ANY_THREAD),
            host: None,
            supervisor,
        }
    }

    /// Makes it a [guest](crate::host), which needs the feature of that name.
    #[must_use]
    pub fn hosted_by(self, host: HostEngine) -> Self {
        Self { host: Some(host), ..self }
    }

    #[inline(always)]
    pub(crate) fn host(&self) -> Option<&HostEngine> {
        self.host.as_ref().filter(|_| cfg!(feature = "guest"))
    }

    /// Whether it is a [guest](crate::host).
    #[inline(always)]
    pub fn is_guest(&self) -> bool {
        self.host().is_some()
    }

    /// For finalizing while safe code may still hold handles. From now on a call from another thread ends
    /// the job, and after [`close`](Self::close) any call does. Memory may still be allocated and freed.
    pub fn seal(&self) {
        self.admitted.store(thread_id(), Relaxed);
        // SAFETY: guards are never nested.
        unsafe { self.state.revoke_bias() };
        self.wake_executors();
    }

    pub(crate) fn admit_nobody(&self) {
        if self.admitted.load(Relaxed) != ANY_THREAD {
            self.admitted.store(NO_THREAD, Relaxed);
        }
    }

    /// Gives up the waker that is kept for `request`, to be woken or dropped outside the lock.
    pub(crate) fn take_waker(&self, state: &mut State, request: Request) -> Option<OutsideWaker> {
        let wakers = &mut state.requests.wakers;
        let waker = if wakers.is_empty() { None } else { wakers.remove(&request) }?;
        if wakers.is_empty() {
            self.background.end_hand_over();
        }
        Some(waker)
    }

    /// Has other executors poll all that they await.
    pub(crate) fn wake_executors(&self) {
        let mut state = self.lock();
        let wakers = std::mem::take(&mut state.requests.wakers);
        self.background.end_hand_over();
        drop(state);
        wakers.into_values().for_each(OutsideWaker::wake);
    }

    /// Ends the job with `status`, giving `message` as the reason.
    #[cold]
    pub fn abort(&self, status: i32, message: &str) -> ! {
        if let Some(host) = self.host() {
            // SAFETY: it has no preconditions.
            unsafe { host.abort_for_guest(status, Vec::from(message).into()) };
        }
        self.supervisor.abort(status, &Fault::new(message))
    }

    /// Lets pass a mistake that the standard forbids, but that MPICH runs to the right answer. The
    /// first of each `kind` gets a warning. In strict mode each is an error.
    #[cold]
    pub fn tolerate(&self, kind: &'static str, mistake: impl Fn() -> Error) -> Result<(), Error> {
        forward!(self.tolerate_for_guest(kind, mistake()));
        self.supervisor.tolerate(kind, &mistake)
    }

    /// The error of a collective with the signature `ours`, which has met a message with another.
    #[cold]
    pub fn mismatch(&self, ours: u64, message: &Envelope) -> Error {
        forward!(self.mismatch_for_guest(ours, *message));
        self.supervisor.mismatch(ours, message)
    }

    /// Says whether a collective's receive, with the signature `ours`, can go on although its
    /// message is not as long as its `room`.
    #[cold]
    pub fn judge_length(&self, ours: u64, message: &Envelope, room: usize) -> Result<(), Error> {
        forward!(self.judge_length_for_guest(ours, *message, room));
        self.supervisor.judge_length(ours, message, room)
    }

    /// Whether the ranks of this node outnumber its CPUs.
    pub fn is_crowded(&self) -> bool {
        self.options.is_crowded
    }

    /// What the pml and the transports have done.
    pub fn stats(&self) -> Stats {
        self.lock().engine.stats()
    }

    /// The pml's queues.
    pub fn queues(&self) -> oxmpi_pml::Snapshot {
        self.lock().engine.snapshot()
    }

    /// See [`Engine::transport`].
    ///
    /// # Safety
    /// `ask` does not call the engine, and neither sends nor polls.
    pub unsafe fn ask_transport<T: Transport, R>(
        &self,
        ask: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        self.lock().engine.transport().map(ask)
    }

    /// See [`Engine::open_to_other_jobs`].
    pub fn open_to_other_jobs(&self, transport: Box<dyn Transport>) {
        self.lock_and_notify().engine.open_to_other_jobs(transport);
    }

    /// See [`Engine::add_job`].
    pub fn add_job(&self, size: u32) -> Option<Rank> {
        self.lock().engine.add_job(size)
    }

    /// See [`Engine::transport_to`].
    pub fn transport_to(&self, peer: Rank) -> Option<&'static str> {
        forward!(self.transport_to(peer));
        self.lock().engine.transport_to(peer)
    }

    /// Has every blocked call look again, for a change that a task has made outside the engine.
    pub fn notify(&self) {
        forward!(self.notify());
        self.sleep.wake_queue.wake(None);
    }

    /// See [`Engine::message_balance`].
    pub fn message_balance(&self) -> i64 {
        self.lock().engine.message_balance()
    }

    /// See [`Engine::is_withholding_credit`].
    pub fn is_withholding_credit(&self) -> bool {
        self.lock().engine.is_withholding_credit()
    }

    /// See [`Engine::lend_credit`]. If it lends, no waiting thread counts as blocked any more.
    pub fn lend_credit(&self) -> bool {
        let mut state = self.lock_and_notify();
        let has_lent = state.engine.lend_credit();
        if has_lent {
            self.note_change();
        }
        has_lent
    }

    /// Starts a thread for a layer above, which runs until the process ends and never calls the engine.
    /// It takes none of the program's signals, and counts among [`own_threads`](Self::own_threads).
    pub fn spawn_thread(
        &self,
        name: &str,
        body: impl FnOnce() + Send + 'static,
    ) -> std::io::Result<()> {
        oxmpi_btl::spawn_thread(name, body)?;
        self.count_thread();
        Ok(())
    }

    pub(crate) fn count_thread(&self) {
        forward!(self.count_thread());
        self.spawned_threads.fetch_add(1, Relaxed);
    }

    /// The threads that the library has started. None starts anything of its own accord.
    pub fn own_threads(&self) -> usize {
        let background = usize::from(self.background_thread().is_some());
        background
            + self.spawned_threads.load(Relaxed) as usize
            + self.lock().engine.transports().iter().map(|it| it.own_threads()).sum::<usize>()
    }

    /// Tells the transports of memory that stays mapped until it is [disowned](Self::disown).
    ///
    /// # Safety
    /// The same pages stay mapped there until [`disown`](Self::disown).
    pub unsafe fn adopt(&self, start: *mut u8, len: usize) {
        forward!(self.adopt(start, len));
        // SAFETY: the caller's promise.
        unsafe { self.lock_even_if_sealed().engine.adopt_memory(start, len) };
    }

    /// Tells the transports that adopted memory is about to be freed.
    #[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the host does not follow it either")]
    pub fn disown(&self, start: *mut u8) {
        forward!(self.disown(start));
        self.lock_even_if_sealed().engine.disown_memory(start);
    }

    /// The value, unless the pml has failed, which ends the job.
    #[inline(always)]
    pub(crate) fn or_abort<T>(&self, result: Result<T, Fault>) -> T {
        #[cold]
        #[inline(never)]
        fn abort(progress: &Progress, fault: Fault) -> ! {
            progress.supervisor.abort(1, &fault)
        }
        result.unwrap_or_else(|fault| abort(self, fault))
    }

    /// The state, for what neither uses a transport nor could end another thread's wait.
    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, State> {
        // SAFETY: guards are never nested; see `State`.
        unsafe { self.state.lock(self) }
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.state.is_held()
    }

    /// The state, for anything. Threads that are waiting look again afterwards.
    #[inline(always)]
    pub(crate) fn lock_and_notify(&self) -> Guard<'_, State> {
        self.notifying(self.lock())
    }

    fn lock_even_if_sealed(&self) -> Guard<'_, State> {
        // SAFETY: guards are never nested.
        self.notifying(unsafe { self.state.lock(&AnyThread(self)) })
    }

    #[inline(always)]
    fn notifying<'a>(&self, mut state: Guard<'a, State>) -> Guard<'a, State> {
        if state.is_shared() {
            self.note_change();
            if state.poller == Poller::Armed {
                self.sleep.interrupt(&mut state);
            }
        }
        state
    }

    #[inline(always)]
    pub(crate) fn version(&self) -> u32 {
        self.version.load(Relaxed)
    }

    /// Only the lock's holder calls this, so it needs no read-modify-write.
    #[inline(always)]
    pub(crate) fn note_change(&self) {
        self.version.store(self.version().wrapping_add(1), Relaxed);
    }

    /// Whether `waker` is that of the blocking calls, which look again after every change anyway.
    #[inline(always)]
    pub(crate) fn is_blocking(&self, waker: &Waker) -> bool {
        std::ptr::eq(waker, self.waker.get())
    }

    /// Whether this thread may keep the lock, and its core, while it watches for a frame.
    #[inline(always)]
    pub(crate) fn may_linger(&self, state: &Guard<'_, State>) -> bool {
        !state.is_shared() && !self.options.is_crowded && state.requests.events.is_empty()
    }
}

// SAFETY: it asks for the bias only where `AnyThread` does.
unsafe impl Policy<State> for Progress {
    fn follows_owner(&self) -> bool {
        AnyThread(self).follows_owner()
    }

    fn entered(&self, state: &mut State) -> bool {
        assert!(!self.is_guest(), "a guest passes every call to its host");
        let admitted = self.admitted.load(Relaxed);
        if admitted != ANY_THREAD && admitted != thread_id() && !self.background.is_this_thread() {
            self.abort(
                1,
                "MPI was called during or after finalize: let every other call end first",
            );
        }
        AnyThread(self).entered(state)
    }
}

/// The lock's policy, but for the seal.
struct AnyThread<'a>(&'a Progress);

// SAFETY: where the program's threads may call at once, only the first ever takes the bias. The
// background thread never does.
unsafe impl Policy<State> for AnyThread<'_> {
    fn follows_owner(&self) -> bool {
        !self.0.options.is_threaded && !self.0.background.is_this_thread()
    }

    fn entered(&self, state: &mut State) -> bool {
        let Progress { background, sleep, options, admitted, .. } = self.0;
        if background.is_this_thread() {
            return false;
        }
        background.recall();
        if state.poller == Poller::Background {
            sleep.wake_up(state, false);
        }
        for task in state.left_to_program.drain(..) {
            sleep.wake_queue.wake(Some(Watcher::Task(task)));
        }
        let this_one = Callers::Only(thread_id());
        let is_alone = !options.is_threaded || [Callers::None, this_one].contains(&state.callers);
        state.callers = if is_alone { this_one } else { Callers::Several };
        is_alone && admitted.load(Relaxed) == ANY_THREAD
    }
}
