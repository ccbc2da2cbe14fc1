//! Counters that the processes of a node share.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::lock;

/// Each counter has a cache line.
const PITCH: usize = 64;
const SLOTS: usize = 1024;

/// Where another process finds a counter: a process id, a descriptor there, the number in that
/// descriptor's name, and a slot. All are 0 for a counter that cannot be shared.
pub(crate) type Address = [u64; 4];

/// This process's table of counters, and the tables of others that it has mapped.
#[derive(Default)]
pub(crate) struct Counters {
    own: OnceLock<Option<Arc<Table>>>,
    /// By the numbers in their names.
    mapped: Mutex<HashMap<u64, Option<Arc<MmapRaw>>>>,
}

pub(crate) struct Table {
    file: File,
    id: u64,
    mapping: MmapRaw,
    free: Mutex<Vec<usize>>,
}

pub(crate) enum Counter {
    Private(AtomicU64),
    Owned(Arc<Table>, usize),
    Mapped(Arc<MmapRaw>, usize),
}

fn name_of(id: u64) -> String {
    format!("oxmpi-file-pointers-{id:x}")
}

impl Table {
    fn new() -> io::Result<Self> {
        let len = (SLOTS * PITCH) as u64;
        // Growing past that limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut id = [0; 8];
        getrandom(&mut id, GetRandomFlags::empty())?;
        let id = u64::from_ne_bytes(id) | 1;
        let memory = memfd_create(name_of(id), MemfdFlags::CLOEXEC)?;
        let file = File::from(rustix::io::fcntl_dupfd_cloexec(memory, 3)?);
        file.set_len(len)?;
        let (mapping, free) = (MmapRaw::map_raw(&file)?, Mutex::new((0..SLOTS).rev().collect()));
        Ok(Self { file, id, mapping, free })
    }
}

impl Counters {
    /// A counter of any value, which other processes can map if there is room in the table.
    pub fn share(&self) -> (Counter, Address) {
        let table = self.own.get_or_init(|| Table::new().ok().map(Arc::new));
        let Some((table, slot)) = table.as_ref().and_then(|it| Some((it, lock(&it.free).pop()?)))
        else {
            return (Counter::Private(AtomicU64::new(0)), Address::default());
        };
        let address =
            [std::process::id().into(), table.file.as_raw_fd() as u64, table.id, slot as u64];
        (Counter::Owned(table.clone(), slot), address)
    }

    /// The counter of another process on this node, if this one may see it.
    pub fn map(&self, [process, descriptor, id, slot]: Address) -> Option<Counter> {
        let map = || {
            let path = format!("/proc/{process}/fd/{descriptor}");
            // In another PID namespace that number is some other process, whose files are left alone.
            let expected = format!("/memfd:{} (deleted)", name_of(id));
            std::fs::read_link(&path).ok().filter(|it| it.as_os_str() == &*expected)?;
            let mapping =
                MmapRaw::map_raw(&File::options().read(true).write(true).open(path).ok()?);
            mapping.ok().filter(|it| it.len() == SLOTS * PITCH).map(Arc::new)
        };
        let mapping = lock(&self.mapped).entry(id).or_insert_with(map).clone()?;
        (slot < SLOTS as u64).then(|| Counter::Mapped(mapping, slot as usize))
    }
}

impl Counter {
    pub fn get(&self) -> &AtomicU64 {
        let (mapping, slot) = match self {
            Self::Private(counter) => return counter,
            Self::Owned(table, slot) => (&table.mapping, slot),
            Self::Mapped(mapping, slot) => (&**mapping, slot),
        };
        // SAFETY: the slot is aligned and within the mapping, and every process uses it atomically.
        unsafe { AtomicU64::from_ptr(mapping.as_mut_ptr().add(slot * PITCH).cast()) }
    }

    /// Lets another file have its slot, once no rank will use it again.
    pub fn retire(&self) {
        if let Self::Owned(table, slot) = self {
            lock(&table.free).push(*slot);
        }
    }
}
