//! First-in, first-out lists of small ids, with removal from anywhere in constant time.

const NONE: u32 = u32::MAX;

/// The ends of a list. The rest of it is in a table of [`Links`].
#[derive(Clone, Copy)]
pub(crate) struct List {
    oldest: u32,
    newest: u32,
}

impl Default for List {
    #[inline]
    fn default() -> Self {
        Self { oldest: NONE, newest: NONE }
    }
}

impl List {
    #[inline]
    pub(crate) fn oldest(&self) -> Option<u32> {
        (self.oldest != NONE).then_some(self.oldest)
    }
}

#[derive(Clone, Copy, Default)]
struct Neighbours {
    older: u32,
    newer: u32,
}

/// Each id's neighbours, for any number of lists. An id is in at most one of them.
#[derive(Default)]
pub(crate) struct Links(Vec<Neighbours>);

impl Links {
    #[inline(always)]
    pub(crate) fn push(&mut self, list: &mut List, id: u32) {
        if self.0.len() <= id as usize {
            self.0.resize(id as usize + 1, Neighbours::default());
        }
        let older = std::mem::replace(&mut list.newest, id);
        match older {
            NONE => list.oldest = id,
            _ => self.0[older as usize].newer = id,
        }
        self.0[id as usize] = Neighbours { older, newer: NONE };
    }

    /// Removes `id`, which is in `list`.
    #[inline(always)]
    pub(crate) fn remove(&mut self, list: &mut List, id: u32) {
        let Neighbours { older, newer } = self.0[id as usize];
        match older {
            NONE => list.oldest = newer,
            _ => self.0[older as usize].newer = newer,
        }
        match newer {
            NONE => list.newest = older,
            _ => self.0[newer as usize].older = older,
        }
    }

    /// The ids of `list`, oldest first.
    pub(crate) fn iter(&self, list: &List) -> impl Iterator<Item = u32> {
        let newer = |&id: &u32| Some(self.0[id as usize].newer).filter(|&id| id != NONE);
        std::iter::successors(list.oldest(), newer)
    }
}
