//! The kernel's userfaultfd, used only for its events: no page is ever protected.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};

use crate::cache::Span;

const USER_MODE_ONLY: libc::c_int = 1;
const API: u64 = 0xaa;
const FEATURE_EVENT_REMAP: u64 = 1 << 2;
const FEATURE_EVENT_REMOVE: u64 = 1 << 3;
const FEATURE_EVENT_UNMAP: u64 = 1 << 6;
/// In the other mode, a system call that touched a missing page would fail.
const MODE_WRITE_PROTECT: u64 = 1 << 1;
const EVENT_REMAP: u8 = 0x14;

const REQUEST_REGISTER: u32 = 0x00;
const REQUEST_WRITE_PROTECT: u32 = 0x06;
const REQUEST_CONTINUE: u32 = 0x07;
const REQUEST_API: u32 = 0x3f;

pub struct Userfault(OwnedFd);

impl Userfault {
    pub fn open() -> io::Result<Self> {
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
        // SAFETY: the call takes no pointer.
        let descriptor = unsafe { libc::syscall(libc::SYS_userfaultfd, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and no one else has it.
        let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor as libc::c_int) };
        // The program may have closed a standard stream, and may put a file there later.
        let this = Self(rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?);
        let features = FEATURE_EVENT_REMAP | FEATURE_EVENT_REMOVE | FEATURE_EVENT_UNMAP;
        this.request(REQUEST_API, [API, features, 0])?;
        Ok(this)
    }

    /// From now on, a thread that changes these pages waits until its event has been read.
    pub fn watch(&self, pages: &Span) -> io::Result<()> {
        let (start, len) = (pages.start as u64, pages.len() as u64);
        self.request(REQUEST_REGISTER, [start, len, MODE_WRITE_PROTECT, 0])
    }

    /// Whether every change that has begun has had its event read.
    ///
    /// The kernel counts a change before it takes effect, and until its event is read. While the
    /// count is not zero it answers this request with `EAGAIN`, before it objects to the empty range.
    pub fn is_settled(&self) -> bool {
        let answer = self.request(REQUEST_WRITE_PROTECT, [0; 3]);
        answer.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    }

    /// Whether all of `span` is still in watched mappings. One that has replaced them is not.
    ///
    /// `UFFDIO_CONTINUE` does nothing to anonymous memory, and takes the same time for any length. It
    /// fails with `ENOENT` unless one watched mapping holds the range, and otherwise with `EINVAL`.
    /// `UFFDIO_WRITEPROTECT` would tell too, but it rewrites every page table entry.
    pub fn is_watched(&self, span: &Span) -> bool {
        let page = rustix::param::page_size();
        let (first, pages) = (span.start / page, span.end.div_ceil(page) - span.start / page);
        let [start, middle, end] = [0, pages / 2, pages].map(|offset| (first + offset) * page);
        let answer = self.request(REQUEST_CONTINUE, [start as u64, (end - start) as u64, 0, 0]);
        match answer.err().and_then(|error| error.raw_os_error()) {
            Some(libc::EINVAL) => true,
            // The range may lie in several mappings.
            Some(libc::ENOENT) if pages > 1 => {
                self.is_watched(&(start..middle)) && self.is_watched(&(middle..end))
            }
            _ => false,
        }
    }

    /// Sleeps until there may be an event.
    pub fn wait(&self) {
        // An interrupted wait is an early return, which callers allow for.
        let _ = rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None);
    }

    /// Reads one event, which lets its thread go on, and returns the addresses whose pages changed.
    pub fn read(&self) -> rustix::io::Result<impl Iterator<Item = Span>> {
        let mut message = [0_u8; 32];
        rustix::io::read(&self.0, &mut message)?;
        let word = |index: usize| u64::from_ne_bytes(message.as_chunks().0[index]) as usize;
        let spans = match message[0] {
            EVENT_REMAP => [word(1), word(2)].map(|start| Some(start..start + word(3))),
            _ => [Some(word(1)..word(2)), None],
        };
        Ok(spans.into_iter().flatten())
    }

    fn request<const WORDS: usize>(&self, number: u32, mut words: [u64; WORDS]) -> io::Result<()> {
        let request = libc::_IOWR::<[u64; WORDS]>(API as u32, number);
        // SAFETY: the request's code holds the argument's size, which is all that the kernel touches.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, words.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
