//! One descriptor that stands for all of a rank's sockets.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use oxmpi_btl::{Fault, Rank};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::connector::CandidateId;
use crate::socket::Socket;

pub use rustix::event::epoll::EventFlags as Interest;

/// The most events that one poll takes.
pub const BATCH: usize = 64;

/// Which socket an event is about.
#[derive(Clone, Copy)]
pub enum Token {
    Listener(usize),
    Candidate(CandidateId),
    Stream(Rank),
}

impl Token {
    fn pack(self) -> EventData {
        EventData::new_u64(match self {
            Self::Listener(index) => (index as u64) << 2,
            Self::Candidate(id) => id << 2 | 1,
            Self::Stream(peer) => u64::from(peer) << 2 | 2,
        })
    }

    pub fn of(event: &Event) -> Self {
        let bits = { event.data }.u64();
        match bits & 3 {
            0 => Self::Listener((bits >> 2) as usize),
            1 => Self::Candidate(bits >> 2),
            _ => Self::Stream((bits >> 2) as Rank),
        }
    }
}

/// A socket, and what the poller watches it for. Empty means that the poller does not hold it.
pub struct Watched {
    pub socket: Socket,
    interest: Interest,
}

impl From<Socket> for Watched {
    fn from(socket: Socket) -> Self {
        Self { socket, interest: Interest::empty() }
    }
}

pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> Result<Self, Fault> {
        epoll::create(CreateFlags::CLOEXEC)
            .map(Self)
            .map_err(|errno| resource_fault("use epoll", errno))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub fn watch(
        &self,
        watched: &mut Watched,
        token: Token,
        interest: Interest,
    ) -> Result<(), Fault> {
        let socket = &watched.socket;
        match std::mem::replace(&mut watched.interest, interest) {
            before if before == interest => Ok(()),
            _ if interest.is_empty() => epoll::delete(&self.0, socket),
            before if before.is_empty() => epoll::add(&self.0, socket, token.pack(), interest),
            _ => epoll::modify(&self.0, socket, token.pack(), interest),
        }
        .map_err(|errno| resource_fault("watch a socket with epoll", errno))
    }

    /// Stops watching a socket. Closing it is not enough, since a forked child may still hold it.
    pub fn release(&self, mut watched: Watched) -> Result<Socket, Fault> {
        self.watch(&mut watched, Token::Listener(0), Interest::empty())?;
        Ok(watched.socket)
    }

    /// The sockets that are ready now.
    pub fn ready<'a>(
        &self,
        space: &'a mut [MaybeUninit<Event>; BATCH],
    ) -> Result<&'a [Event], Fault> {
        match epoll::wait(&self.0, space, Some(&Timespec::default())) {
            Ok((events, _)) => Ok(events),
            Err(Errno::INTR) => Ok(&[]),
            Err(errno) => Err(resource_fault("poll sockets", errno)),
        }
    }
}

/// Doubles this process's limit on descriptors, within the hard limit, and says whether it grew.
pub fn raise_descriptor_limit() -> bool {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else {
        return false;
    };
    let raised = current.saturating_mul(2).min(maximum.unwrap_or(u64::MAX));
    raised > current
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok()
}

/// Says that the system refused a `task`, and names the limit if one was reached.
pub fn resource_fault(task: &str, errno: Errno) -> Fault {
    Fault::new(match errno {
        Errno::MFILE => format!(
            "cannot {task}: out of file descriptors, with a limit of {}. TCP needs one for each \
             peer: raise `ulimit -Hn`, or close files",
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
        ),
        Errno::NFILE => {
            format!("cannot {task}: the host is out of file descriptors: raise fs.file-max")
        }
        Errno::NOSPC => format!("cannot {task}: raise fs.epoll.max_user_watches"),
        _ => format!("cannot {task}: {errno}"),
    })
}
