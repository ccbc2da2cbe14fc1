//! Counters that the processes of a node share.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use oxmpi_core::{NodeMemory, Share};

use crate::lock;

/// Each counter has a cache line.
const PITCH: usize = 64;
const SLOTS: usize = 1024;

/// Where another process finds a counter: its table, and a slot. All words are 0 for a counter that
/// cannot be shared.
pub(crate) type Address = [u64; 4];

/// This process's table of counters, and the tables of others that it has mapped.
#[derive(Default)]
pub(crate) struct Counters {
    own: OnceLock<Option<Arc<Table>>>,
    mapped: Mutex<HashMap<[u64; 3], Option<Arc<NodeMemory>>>>,
}

pub(crate) struct Table {
    memory: NodeMemory,
    share: Share,
    free: Mutex<Vec<usize>>,
}

pub(crate) enum Counter {
    Private(AtomicU64),
    Owned(Arc<Table>, usize),
    Mapped(Arc<NodeMemory>, usize),
}

impl Counters {
    /// A counter of any value, which other processes can map if there is room in the table.
    pub fn share(&self) -> (Counter, Address) {
        let table = self.own.get_or_init(|| {
            let (memory, share) = NodeMemory::create(SLOTS * PITCH).ok()?;
            Some(Arc::new(Table { memory, share, free: Mutex::new((0..SLOTS).rev().collect()) }))
        });
        let Some((table, slot)) = table.as_ref().and_then(|it| Some((it, lock(&it.free).pop()?)))
        else {
            return (Counter::Private(AtomicU64::new(0)), Address::default());
        };
        let [process, id, cookie] = table.share.address;
        (Counter::Owned(table.clone(), slot), [process, id, cookie, slot as u64])
    }

    /// The counter of another process on this node, if this one may see it.
    pub fn map(&self, [table @ .., slot]: Address) -> Option<Counter> {
        if table == [0; 3] || slot >= SLOTS as u64 {
            return None;
        }
        let open = || NodeMemory::open(table, SLOTS * PITCH).ok().map(Arc::new);
        let memory = lock(&self.mapped).entry(table).or_insert_with(open).clone()?;
        Some(Counter::Mapped(memory, slot as usize))
    }
}

impl Counter {
    pub fn get(&self) -> &AtomicU64 {
        let (memory, slot) = match self {
            Self::Private(counter) => return counter,
            Self::Owned(table, slot) => (&table.memory, slot),
            Self::Mapped(memory, slot) => (&**memory, slot),
        };
        // SAFETY: the slot is aligned and within the memory, and every process uses it atomically.
        unsafe { AtomicU64::from_ptr(memory.start().add(slot * PITCH).cast()) }
    }

    /// Lets another file have its slot, once no rank will use it again.
    pub fn retire(&self) {
        if let Self::Owned(table, slot) = self {
            lock(&table.free).push(*slot);
        }
    }
}
