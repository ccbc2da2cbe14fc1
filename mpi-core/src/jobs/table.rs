//! The jobs that this process has met.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use oxmpi_base::{Error, ErrorKind, Group, Result};
use oxmpi_btl::{Directory, Fault, Rank};
use oxmpi_btl_tcp::{Members, Tcp};
use oxmpi_progress::Progress;
use oxmpi_tuning::{Log, Settings};

use super::job::{Contact, Job, random};
use crate::launcher::Launcher;

/// The processes that the listener has room for while this one computes, beyond those that it knows.
const CALLERS: u32 = 1024;

pub(crate) struct Jobs {
    pub(crate) own: Job,
    pub(crate) rank: Rank,
    launcher: Option<Arc<Launcher>>,
    /// Set when the transport between jobs is opened.
    contact: OnceLock<Contact>,
    /// Held while the engine is changed. The engine takes `table` under its own lock, so that cannot be.
    growing: Mutex<()>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By the number of their rank 0.
    jobs: BTreeMap<Rank, Known>,
    /// Those numbers, by the jobs' ids.
    starts: BTreeMap<u64, Rank>,
    /// The processes that this one may yet dial.
    contacts: BTreeMap<Rank, Contact>,
    /// The threads that wait for what no rank need bring about, such as a caller at a port.
    awaiting_strangers: usize,
    /// The threads that have introduced processes, and have yet to make the communicator.
    meetings: usize,
}

struct Known {
    job: Job,
    /// The communicators that have any of its processes, and so *connect* this one to it (MPI 4.1, 11.10.4).
    communicators: usize,
    /// Whether one was freed and not disconnected, after which a group or a message may still name them.
    is_kept: bool,
    /// By rank, those of the processes that have been introduced, and have not ended. They outlast the
    /// contacts, since a process may still be dialling for a send that it has cancelled.
    secrets: Vec<Option<[u8; 16]>>,
}

impl Known {
    fn new(job: Job) -> Self {
        Self { job, communicators: 0, is_kept: false, secrets: vec![None; job.size as usize] }
    }
}

impl Table {
    fn find(&self, peer: Rank) -> Option<(&Known, Rank)> {
        self.jobs.range(..=peer).next_back().map(|(start, known)| (known, peer - start))
    }

    fn is_connected(&self, peer: Rank) -> bool {
        self.find(peer).is_some_and(|(known, _)| known.communicators > 0)
    }

    /// The first numbers of the other jobs that have members in these groups.
    fn jobs_of(&self, groups: [&Group; 2]) -> BTreeSet<Rank> {
        let start = |peer| Some(peer - self.find(peer)?.1);
        groups.into_iter().flat_map(Group::iter).filter_map(start).collect()
    }

    /// Adds a process of the job whose first number is `start`.
    fn add(&mut self, start: Rank, contact: Contact) {
        let Contact { job, rank, secret, .. } = contact;
        self.starts.insert(job.id, start);
        self.jobs.entry(start).or_insert_with(|| Known::new(job)).secrets[rank as usize] =
            Some(secret);
        self.contacts.insert(start + rank, contact);
    }
}

fn name(job: &Job, rank: Rank) -> u64 {
    job.id.wrapping_add(rank.into())
}

impl Jobs {
    pub(crate) fn new(own: Job, rank: Rank, launcher: Option<Arc<Launcher>>) -> Self {
        let (contact, growing, table) = Default::default();
        Self { own, rank, launcher, contact, growing, table }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_met_others(&self) -> bool {
        self.contact.get().is_some()
    }

    /// Where its contexts count from, once they must differ from other jobs'.
    #[inline]
    pub(crate) fn context_start(&self) -> Option<u64> {
        self.contact.get().map(|it| oxmpi_base::digest(it.secret.map(u64::from)))
    }

    /// How other jobs reach this process. The first call starts to listen for them.
    pub(crate) fn contact(self: &Arc<Self>, engine: &Progress) -> Result<Contact> {
        let _turn = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(contact) = self.contact.get() {
            return Ok(contact.clone());
        }
        let (settings, secret) = (Settings::from_env(), random()?);
        let open = || {
            let log = Log::from_settings(&settings, self.rank)?;
            Tcp::among(self.clone(), log, &settings, self.clone())
        };
        let tcp = open().map_err(|fault| Error::new(ErrorKind::Other, fault.to_string()))?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let contact = Contact { job: self.own, rank: self.rank, host, secret, card: tcp.card() };
        engine.open_to_other_jobs(Box::new(tcp));
        Ok(self.contact.get_or_init(|| contact).clone())
    }

    /// Numbers these processes, and has `make` make a communicator with them.
    pub(crate) fn meet<T>(
        &self,
        contacts: Vec<Contact>,
        engine: &Progress,
        make: impl FnOnce(Vec<Rank>) -> Result<T>,
    ) -> Result<T> {
        self.table().meetings += 1;
        let introduce = |contact| self.introduce(contact, engine);
        let made = contacts.into_iter().map(introduce).collect::<Result<_>>().and_then(make);
        self.table().meetings -= 1;
        made
    }

    /// The number of a process, whose connection is admitted from now on.
    fn introduce(&self, contact: Contact, engine: &Progress) -> Result<Rank> {
        let Contact { job, rank, .. } = contact;
        let refuse = |text| Error::new(ErrorKind::Other, text);
        let _turn = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        let known = match self.table() {
            _ if job.id == self.own.id => Some((0, self.own)),
            table => table.starts.get(&job.id).map(|start| (*start, table.jobs[start].job)),
        };
        if rank >= job.size || job.size > Self::LARGEST || known.is_some_and(|it| it.1 != job) {
            return Err(refuse("another job has described itself in a way that makes no sense"));
        }
        let start = known.map(|it| it.0).or_else(|| engine.add_job(job.size));
        let start = start.ok_or_else(|| refuse("this process has met its limit of 2^31 others"))?;
        if start > 0 {
            self.table().add(start, contact);
        }
        Ok(start + rank)
    }

    /// The most ranks that `mpirun` starts in one job.
    const LARGEST: u32 = 1 << 22;

    /// Counts a new communicator of these groups.
    pub(crate) fn connect(&self, groups: [&Group; 2]) {
        let mut table = self.table();
        for start in table.jobs_of(groups) {
            table.jobs.entry(start).and_modify(|known| known.communicators += 1);
        }
    }

    /// Counts one that has gone, and forgets how to reach the jobs that this has disconnected.
    pub(crate) fn release(&self, groups: [&Group; 2], is_disconnected: bool) {
        let table = &mut *self.table();
        for start in table.jobs_of(groups) {
            let known = table.jobs.get_mut(&start).expect("it has just been found");
            known.communicators = known.communicators.saturating_sub(1);
            known.is_kept |= !is_disconnected;
            if known.communicators == 0 && !known.is_kept && table.meetings == 0 {
                (start..start + known.job.size).for_each(|peer| _ = table.contacts.remove(&peer));
            }
        }
    }

    /// The number by which this process's `mpirun` knows `peer`, unless another launcher started that.
    pub(crate) fn number(&self, peer: Rank) -> Option<u32> {
        let table = self.table();
        let (job, rank) = table.find(peer).map_or((self.own, peer), |(it, rank)| (it.job, rank));
        (job.ancestor == self.own.ancestor).then(|| job.first.saturating_add(rank))
    }

    /// Runs `wait`, which anything outside this `mpirun`'s jobs may end.
    pub(crate) async fn awaiting_strangers<F: Future>(&self, wait: F) -> F::Output {
        self.table().awaiting_strangers += 1;
        let output = wait.await;
        self.table().awaiting_strangers -= 1;
        output
    }

    /// Why this process might go on although all that its `mpirun` has started are blocked.
    pub(crate) fn doubt(&self) -> Option<&'static str> {
        let table = self.table();
        let mut outside =
            table.contacts.iter().filter(|(_, it)| it.job.ancestor != self.own.ancestor);
        if table.awaiting_strangers > 0 {
            Some("a job that another launcher started may yet call")
        } else if outside.any(|(&peer, _)| table.is_connected(peer)) {
            Some("it is connected to a job that another launcher started")
        } else {
            None
        }
    }
}

impl Members for Jobs {
    fn own_name(&self) -> u64 {
        name(&self.own, self.rank)
    }

    fn callers(&self) -> u32 {
        CALLERS + self.table().contacts.len() as u32
    }

    fn find(&self, name: u64) -> Option<Rank> {
        let table = self.table();
        let (id, start) = table.starts.range(..=name).next_back()?;
        let rank = usize::try_from(name - id).ok()?;
        table.jobs[start].secrets.get(rank)?.map(|_| start + rank as Rank)
    }

    fn credentials(&self, peer: Rank) -> Option<(u64, [u8; 16])> {
        let (table, ours) = (self.table(), self.contact.get()?.secret);
        let (known, rank) = table.find(peer)?;
        let theirs = (*known.secrets.get(rank as usize)?)?;
        Some((name(&known.job, rank), std::array::from_fn(|at| ours[at] ^ theirs[at])))
    }

    fn describe(&self, member: Option<Rank>) -> String {
        let member = member.unwrap_or(self.rank);
        match self.number(member) {
            Some(number) => format!("rank {number}"),
            None => {
                format!("rank {} of another job", self.table().find(member).map_or(0, |it| it.1))
            }
        }
    }

    fn end_apart(&self) -> bool {
        true
    }

    fn needs(&self, peer: Rank) -> bool {
        self.table().is_connected(peer)
    }

    fn departed(&self, peer: Rank) {
        let mut table = self.table();
        table.contacts.remove(&peer);
        if let Some((start, known)) = table.jobs.range_mut(..=peer).next_back() {
            known.secrets[(peer - start) as usize] = None;
        }
    }
}

impl Directory for Jobs {
    fn card(&self, _: &str, peer: Rank) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.table().contacts.get(&peer).map(|it| it.card.clone()))
    }

    fn host(&self, peer: Rank) -> String {
        let table = self.table();
        table.contacts.get(&peer).map_or_else(|| "its host".into(), |it| it.host.clone())
    }

    fn warn(&self, message: &str) {
        self.launcher.iter().for_each(|launcher| launcher.warn(message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of another job's three processes can be dialled, and how many are admitted, once these
    /// communicators with it have been disconnected or only freed.
    fn reach_after(endings: &[bool]) -> (usize, usize) {
        let job = |id, size| Job { id, size, ancestor: 0, first: 0, settings: 0 };
        let jobs = Jobs::new(job(1, 1), 0, None);
        for rank in 0..3 {
            let (host, secret, card) = Default::default();
            jobs.table().add(1, Contact { job: job(100, 3), rank, host, secret, card });
        }
        let groups = [&Group::consecutive(0, 1), &Group::consecutive(1, 3)];
        endings.iter().for_each(|_| jobs.connect(groups));
        endings.iter().for_each(|&is_disconnected| jobs.release(groups, is_disconnected));
        jobs.departed(2);
        let cards = (0..5).filter_map(|peer| jobs.card("tcp", peer).unwrap());
        (cards.count(), (90..110).filter_map(|name| jobs.find(name)).count())
    }

    #[test]
    fn addresses_are_forgotten_once_every_communicator_is_disconnected_but_late_callers_are_admitted()
     {
        let endings = [&[true][..], &[true, true], &[false, true]];
        assert_eq!(endings.map(reach_after), [(0, 2), (0, 2), (2, 2)]);
    }
}
