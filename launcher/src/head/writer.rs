//! The thread that writes output, so that a slow reader cannot keep the head from ending a job.
//!
//! Standard output is shared with other programs, so it cannot be made nonblocking.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;

use crate::protocol::Stream;
use crate::sys::poller::Poller;
use crate::sys::{self, signals};

/// How many files are kept open, well inside the usual limit.
const OPEN_FILES: usize = 512;

pub enum Target {
    Own(Stream),
    File(PathBuf),
}

/// Output was lost.
pub struct Failure {
    pub status: u8,
    /// None if the reader went away, which other programs do not remark on either.
    pub message: Option<String>,
}

struct Shared {
    backlog: AtomicUsize,
    failure: OnceLock<Failure>,
    progress: OwnedFd,
}

pub struct Writer {
    queue: mpsc::Sender<(Target, Vec<u8>)>,
    shared: Arc<Shared>,
}

impl Writer {
    pub fn start() -> io::Result<Self> {
        let progress = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let shared = Arc::new(Shared { backlog: 0.into(), failure: OnceLock::new(), progress });
        let (queue, pieces) = mpsc::channel::<(Target, Vec<u8>)>();
        let theirs = Arc::clone(&shared);
        std::thread::Builder::new().spawn(move || {
            let mut files = HashMap::new();
            for (target, bytes) in pieces {
                if let Err(error) = write(&target, &bytes, &mut files) {
                    theirs.failure.get_or_init(|| failure(&target, error));
                }
                theirs.backlog.fetch_sub(bytes.len(), Ordering::Release);
                let _ = rustix::io::write(&theirs.progress, &1u64.to_ne_bytes());
            }
        })?;
        Ok(Self { queue, shared })
    }

    pub fn write(&self, target: Target, bytes: Vec<u8>) {
        self.shared.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        // The thread lives as long as the queue does.
        let _ = self.queue.send((target, bytes));
    }

    /// How many bytes are waiting.
    pub fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Acquire)
    }

    /// The first write that failed.
    pub fn failure(&self) -> Option<&Failure> {
        self.shared.failure.get()
    }

    /// Makes the descriptor wait for the next write.
    pub fn acknowledge(&self) {
        let _ = rustix::io::read(&self.shared.progress, &mut [0; 8]);
    }
}

/// Readable when something has been written.
impl AsFd for Writer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.progress.as_fd()
    }
}

fn write(target: &Target, bytes: &[u8], files: &mut HashMap<PathBuf, File>) -> io::Result<()> {
    match target {
        Target::Own(Stream::Out) => write_shared(rustix::stdio::stdout(), bytes),
        Target::Own(Stream::Err) => write_shared(rustix::stdio::stderr(), bytes),
        Target::File(path) => {
            if files.len() >= OPEN_FILES && !files.contains_key(path) {
                files.clear();
            }
            let file = match files.entry(path.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(File::options().append(true).open(path)?),
            };
            file.write_all(bytes)
        }
    }
}

/// Waits for room, even if another program has made `fd` nonblocking.
fn write_shared(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let mut poller = Poller::new();
                poller.writable(&fd, ());
                poller.wait(None);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn failure(target: &Target, error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::BrokenPipe {
        return Failure { status: signals::status(libc::SIGPIPE), message: None };
    }
    let place = match target {
        Target::Own(Stream::Out) => "standard output".into(),
        Target::Own(Stream::Err) => "standard error".into(),
        Target::File(path) => format!("{path:?}"),
    };
    Failure { status: 1, message: Some(format!("cannot write to {place}: {}", sys::cause(error))) }
}
