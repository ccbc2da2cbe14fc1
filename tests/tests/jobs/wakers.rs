//! Waits that something other than a message ends.

use std::future::poll_fn;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fs, thread};

use oxmpi::Communicator;
use oxmpi::raw::{Comm, Event, Request};
use oxmpi_tests::{Transport, job};
use rustix::event::{EventfdFlags, eventfd};

fn raw<'a>(comm: &'a Communicator<'_>) -> &'a Arc<Comm> {
    // SAFETY: every test calls it on its own thread alone.
    unsafe { comm.as_raw() }
}

/// Runs `then` on another thread, once this one is asleep.
fn once_asleep(then: impl FnOnce() + Send + 'static) {
    let stat = format!("/proc/self/task/{}/stat", rustix::thread::gettid().as_raw_nonzero());
    thread::spawn(move || {
        while !fs::read_to_string(&stat).unwrap().contains(") S ") {
            thread::sleep(Duration::from_millis(1));
        }
        then();
    });
}

/// Pending until another thread has called its waker, which that does once this one is asleep.
fn woken_from_outside() -> impl Future<Output = ()> {
    let (is_done, mut has_started) = (Arc::new(AtomicBool::new(false)), false);
    poll_fn(move |context| {
        if !std::mem::replace(&mut has_started, true) {
            let (is_done, waker) = (is_done.clone(), context.waker().clone());
            once_asleep(move || {
                is_done.store(true, SeqCst);
                waker.wake();
            });
        }
        if is_done.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
    })
}

#[test]
fn another_threads_waker_ends_a_sleep_in_a_blocking_call_or_a_request() {
    job(2, Transport::Tcp).run(|world| {
        let comm = raw(world);
        comm.block_on("a test", woken_from_outside());
        let task = async {
            woken_from_outside().await;
            Ok(())
        };
        // SAFETY: the future is `Send`.
        let request = unsafe { comm.progress().spawn("a test", comm.context(), task) };
        comm.progress().wait(request).into_result().map(drop)
    });
}

/// Stands for a flag that another process sets, and announces only to a sleeper.
struct Flag {
    is_set: AtomicBool,
    is_armed: AtomicBool,
    doorbell: OwnedFd,
}

// SAFETY: it never calls the engine.
unsafe impl Event for Flag {
    fn has_happened(&self) -> bool {
        self.is_set.load(SeqCst)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    fn arm(&self) {
        self.is_armed.store(true, SeqCst);
    }

    fn disarm(&self) {
        self.is_armed.store(false, SeqCst);
    }

    fn describe(&self) -> String {
        "a flag".into()
    }

    fn is_autonomous(&self) -> bool {
        true
    }
}

#[test]
fn a_flag_in_memory_ends_a_sleep() {
    job(1, Transport::SharedMemory).run(|world| {
        let (is_set, is_armed) = Default::default();
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC).unwrap();
        let flag = Arc::new(Flag { is_set, is_armed, doorbell });
        let progress = raw(world).progress();
        let request = progress.event(flag.clone());
        assert!(progress.test(request).is_none());
        once_asleep(move || {
            flag.is_set.store(true, SeqCst);
            if flag.is_armed.load(SeqCst) {
                rustix::io::write(&flag.doorbell, &1_u64.to_ne_bytes()).unwrap();
            }
        });
        progress.wait(request).into_result().map(drop)
    });
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn another_executors_waker_is_called_while_no_thread_is_in_mpi() {
    job(2, Transport::SharedMemory).run(|world| {
        if world.rank() == 1 {
            world.recv_value::<u8>(0, 0)?;
            return world.nonblocking().barrier()?.wait();
        }
        let (comm, (sender, woken)) = (raw(world), mpsc::channel());
        // SAFETY: it has no buffers.
        let request = unsafe { comm.start_collective(oxmpi::raw::coll::Call::Barrier) }?;
        let waker = Waker::from(Arc::new(Signal(sender)));
        let poll = || comm.progress().poll_request(request, &Context::from_waker(&waker));
        assert!(poll().is_pending());
        world.send(&0_u8, 1, 0)?;
        woken.recv().unwrap();
        assert!(poll().is_ready());
        Ok(())
    });
}

#[test]
fn waiting_for_any_looks_at_each_request_a_few_times_however_much_else_arrives() {
    const COUNT: usize = 2000;
    job(2, Transport::SharedMemory).run(|world| {
        if world.rank() == 1 {
            for _ in 0..COUNT {
                world.ssend(&0_u8, 0, 0)?;
            }
            return world.nonblocking().barrier()?.wait();
        }
        let noise: Vec<_> =
            (0..COUNT).map(|_| world.nonblocking().recv(vec![0_u8], 1, 0)).collect();
        let (comm, looks) = (raw(world), AtomicUsize::new(0));
        let progress = comm.progress();
        let mut requests: Vec<Request> = (0..COUNT).map(|_| progress.generalized(())).collect();
        // SAFETY: it has no buffers.
        requests.push(unsafe { comm.start_collective(oxmpi::raw::coll::Call::Barrier) }?);
        let counted =
            requests.iter().copied().enumerate().inspect(|_| _ = looks.fetch_add(1, SeqCst));
        assert_eq!(progress.wait_any("a test", counted), Some(COUNT));
        assert!(looks.into_inner() < 20 * COUNT);

        requests[..COUNT].iter().try_for_each(|&it| progress.complete_generalized(it))?;
        requests.into_iter().try_for_each(|it| progress.free(it))?;
        noise.into_iter().try_for_each(|receive| receive?.wait().map(drop))
    });
}
