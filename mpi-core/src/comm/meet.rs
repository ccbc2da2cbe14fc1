//! Intercommunicators between groups that may be of different jobs (MPI 4.1, 11.8 and 11.9).
//!
//! Each leader gathers how its members are reached, swaps that with the other, and tells them. No one
//! leaves before all of both groups know all, so no connection ever comes from an unknown process.

use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use oxmpi_base::{Error, ErrorKind, Group, Result, context};
use oxmpi_btl::Rank;
use oxmpi_pmi::control::{Program, Request, Spawn};
use oxmpi_pmi::env;
use oxmpi_pml::Label;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agree::bytes;
use super::{Comm, Definition};
use crate::coll::{self, Call, Root};
use crate::host::Question;
use crate::jobs::{self, Connection, Contact};
use crate::{Meeting, Runtime};

/// One group, as its leader presents it.
#[derive(Serialize, Deserialize)]
struct Offer {
    origin: String,
    context: u64,
    leader: usize,
    members: Vec<Contact>,
}

/// What joins the two leaders.
enum Link {
    Socket(Connection),
    Bridge(Rank, Label),
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("postcard encodes every derived type")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes::<Result<T>>(bytes).unwrap_or_else(|_| Err(another_version()))
}

fn another_version() -> Error {
    let text = "the two jobs have different versions of oxmpi, or differ in OXMPI_STRICT, \
                OXMPI_UNEXPECTED_BUDGET or their tuning: make them the same";
    Error::new(ErrorKind::Mismatch, text)
}

impl Comm {
    /// Joins this group to another, in the MPI function `call`. Only `root` runs `plan`, and all hear if it
    /// fails.
    pub fn meet(
        &self,
        call: &'static str,
        root: usize,
        plan: impl FnOnce() -> Result<Meeting>,
    ) -> Result<Arc<Self>> {
        self.require_intra("meeting another group")?;
        if root >= self.size() {
            let text = format!("the root {root} is not in a communicator of {}", self.size());
            return Err(Error::new(ErrorKind::Root, text));
        }
        let meeting = (self.rank() == root).then(plan);
        self.block_on(call, self.meet_async(root, meeting))
    }

    /// `MPI_Comm_join`.
    pub fn join_socket(runtime: &Arc<Runtime>, descriptor: i32) -> Result<Arc<Self>> {
        // `MPI_COMM_SELF` may be in use on another thread.
        let alone = Definition::intra("join", Group::consecutive(runtime.rank(), 1), 0);
        let alone = Self::new(runtime, runtime.issue_context(), alone);
        alone.meet("MPI_Comm_join", 0, || Ok(Meeting::Join(descriptor)))
    }

    /// `MPI_COMM_PARENT`, if the job was spawned. All its ranks call this, once, as they start.
    pub fn parent(runtime: &Arc<Runtime>) -> Result<Option<Arc<Self>>> {
        let launcher = runtime.launcher().filter(|it| !it.has_left());
        let Some(parent) = launcher.and_then(|it| it.parent()) else { return Ok(None) };
        let everyone = Group::consecutive(0, runtime.size());
        let world = Self::create_from_group(runtime, &everyone, "oxmpi://PARENT")?;
        let call = || Ok(Meeting::Connect(parent.port, Some(std::time::Duration::ZERO)));
        let parent = world.expect("it is a member").meet("MPI_Init", 0, call)?;
        parent.set_name("MPI_COMM_PARENT");
        Ok(Some(parent))
    }

    /// Only the root has a `meeting`.
    pub(crate) async fn meet_async(
        &self,
        root: usize,
        meeting: Option<Result<Meeting>>,
    ) -> Result<Arc<Self>> {
        if let Some((host, twin)) = self.twin() {
            let (blueprint, twin) =
                host.ask::<Result<_>>(Question::Meet(twin.comm, root, meeting))?;
            return Ok(Self::build(&self.runtime, blueprint, Some(twin)));
        }
        let contacts = self.gather_contacts(root).await?;
        let (link, offer) = match meeting {
            Some(meeting) => match async { self.negotiate(meeting?, contacts).await }.await {
                Ok((link, offer)) => (Some(link), Some(Ok(offer))),
                Err(error) => (None, Some(Err(error))),
            },
            None => (None, None),
        };
        let offer = self.announce(root, offer).await?;
        let (remote_leader, made) = (offer.leader, self.admit(offer));

        // SAFETY: it has no buffers.
        unsafe { coll::run(self, self.next_sequence(), Call::Barrier) }.await?;
        let outcome = match link {
            Some(link) => Some(self.confirm(&link, &made, remote_leader).await),
            None => None,
        };
        self.announce(root, outcome).await.and(made)
    }

    /// Gives the root each member's encoded result, and the others nothing.
    async fn gather_contacts(&self, root: usize) -> Result<Vec<u8>> {
        let contact = self.runtime.jobs().contact(&self.runtime);
        let cut = |it: Error| Error::new(it.kind(), format!("{:.120}", it.to_string()));
        let mut own = encode(&contact.map_err(cut));
        own.resize(Contact::LONGEST, 0);
        let mut all = vec![0; if self.rank() == root { self.size() * own.len() } else { 0 }];
        let send = Some(bytes(own.as_mut_ptr(), own.len()));
        let recv = (self.rank() == root).then(|| bytes(all.as_mut_ptr(), own.len()));
        // SAFETY: the root has room for every member's bytes, and both vectors outlive the call.
        unsafe {
            coll::run(
                self,
                self.next_sequence(),
                Call::Gather { send, recv, root: Root::Rank(root) },
            )
        }
        .await?;
        Ok(all)
    }

    /// The root's part: finds the other leader, and gives its offer, with the context that both choose.
    async fn negotiate(&self, meeting: Meeting, contacts: Vec<u8>) -> Result<(Link, Offer)> {
        let (runtime, socket) = (&*self.runtime, Link::Socket);
        let (origin, link) = match meeting {
            Meeting::Spawn(programs) => ("spawn", socket(spawn(runtime, programs).await?)),
            Meeting::Accept(port) => {
                let accepted = runtime.ports.accept(&port, runtime);
                ("accept", socket(runtime.jobs().awaiting_strangers(accepted).await?))
            }
            Meeting::Connect(port, timeout) => {
                let called = jobs::call(&port, timeout, runtime);
                ("connect", socket(runtime.jobs().awaiting_strangers(called).await?))
            }
            Meeting::Join(descriptor) => ("join", socket(duplicate(descriptor)?)),
            Meeting::Bridge { peer, context, tag } => {
                ("create_inter", Link::Bridge(peer, Label { context, tag, signature: 0 }))
            }
        };
        let members = contacts.chunks(Contact::LONGEST).map(decode).collect::<Result<_>>();
        let (context, leader) = (runtime.issue_context(), self.rank());
        let ours = members.map(|members| Offer { origin: origin.into(), context, leader, members });
        let theirs = self.swap(&link, &encode(&ours)).await?;
        let (ours, theirs) = (ours?, decode::<Offer>(&theirs)?);
        let settings = runtime.jobs().own.settings;
        if theirs.members.iter().any(|it| it.job.settings != settings)
            || theirs.leader >= theirs.members.len()
            || !context::is_among_jobs(theirs.context)
            || context::owner(theirs.context) != Some(theirs.context)
        {
            return Err(another_version());
        }
        Ok((link, Offer { origin: ours.origin, context: context.min(theirs.context), ..theirs }))
    }

    fn admit(&self, Offer { origin, context, members, .. }: Offer) -> Result<Arc<Self>> {
        self.runtime.jobs().meet(members, &self.runtime, |remote| {
            remote.iter().try_for_each(|&member| self.require_outside(member))?;
            let definition = Definition {
                origin: origin.into(),
                remote: Some(remote.into_iter().collect()),
                ..Definition::intra("", self.group().clone(), self.rank())
            };
            Ok(Self::new(&self.runtime, context, definition))
        })
    }

    /// The root's last part. It connects the leaders, so that each job learns of the other's death.
    async fn confirm(
        &self,
        link: &Link,
        made: &Result<Arc<Self>>,
        remote_leader: usize,
    ) -> Result<()> {
        decode::<()>(&self.swap(link, &encode(&made.as_ref().map(drop))).await?)?;
        let made = made.as_ref().map_err(Clone::clone)?;
        let label = Label { context: context::bridge(made.context()), tag: 0, signature: 0 };
        self.exchange((made.peers().world_rank(remote_leader), label), &[0_u8], &mut [0]).await
    }

    async fn swap(&self, link: &Link, ours: &[u8]) -> Result<Vec<u8>> {
        match *link {
            Link::Socket(ref connection) => {
                let exchange = connection.exchange(ours, &self.runtime);
                self.runtime.jobs().awaiting_strangers(exchange).await.map_err(|cause| {
                    Error::new(ErrorKind::Other, format!("cannot talk to the other group: {cause}"))
                })
            }
            Link::Bridge(peer, label) => {
                let mut len = [0];
                self.exchange((peer, label), &[ours.len() as u32], &mut len).await?;
                let mut theirs = vec![0; len[0] as usize];
                self.exchange((peer, label), ours, &mut theirs).await.map(|()| theirs)
            }
        }
    }

    /// Gives every member the `outcome` that only the root has.
    async fn announce<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        outcome: Option<Result<T>>,
    ) -> Result<T> {
        let mut encoded = outcome.as_ref().map(encode).unwrap_or_default();
        let mut len = [encoded.len() as u64];
        self.broadcast(&mut len, root).await?;
        encoded.resize(len[0] as usize, 0);
        self.broadcast(&mut encoded, root).await?;
        decode(&encoded)
    }
}

/// Has `mpirun` start a job, whose rank 0 then calls a port that is opened for it.
async fn spawn(runtime: &Runtime, programs: Vec<Program>) -> Result<Connection> {
    let refuse = |text: String| Error::new(ErrorKind::Spawn, text);
    let launcher =
        runtime.launcher().ok_or_else(|| refuse("a simulated rank cannot spawn".into()))?;
    let directory = std::env::current_dir()
        .map_err(|cause| refuse(format!("cannot find the working directory: {cause}")))?;
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_setting =
        |name: &str| name.starts_with("OXMPI_") && !env::LAUNCHER_NAMES.contains(&name);
    let port = runtime.ports.open()?;
    let request = Request::Spawn(Spawn {
        programs,
        directory: directory.into_os_string().into_vec(),
        settings: variables.filter(|(name, _)| is_setting(name)).collect(),
        parent: format!("{} {port}", runtime.jobs().own.ancestor),
    });
    let accepted = match launcher.request(request).flatten() {
        Ok(_) => runtime.ports.accept(&port, runtime).await,
        Err(cause) => Err(refuse(cause)),
    };
    runtime.ports.close(&port).and(accepted)
}

fn duplicate(descriptor: i32) -> Result<Connection> {
    let refuse = || {
        Error::new(
            ErrorKind::Argument,
            format!("descriptor {descriptor} is not a connected socket"),
        )
    };
    // SAFETY: it is not -1, and duplicating it fails harmlessly if it is not open.
    let borrowed = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) });
    let socket = borrowed.and_then(|it| it.try_clone_to_owned().ok());
    socket.filter(|it| rustix::net::getpeername(it).is_ok()).map(Connection).ok_or_else(refuse)
}
