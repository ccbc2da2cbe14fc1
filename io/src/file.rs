//! The calls on an open file.

use std::future::poll_fn;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::task::Poll;

use oxmpi_core::{Comm, Completion, Error, ErrorKind, Info, Request, Result};
use oxmpi_datatype::Datatype;

use crate::error::{refuse, system};
use crate::handle::{Handle, Settings};
use crate::hints::Hints;
use crate::memory::Direction;
use crate::mode::AccessMode;
use crate::operation::{Access, Operation, Position};
use crate::storage::{Kind, Storage};
use crate::team::{self, Agreement, both_ways, is_same};
use crate::view::{MAX_OFFSET, View};
use crate::workspace::Workspace;
use crate::{direct, lock, open};

/// An open file.
///
/// Its `async` methods are MPI's blocking calls: run each with [`block_on`](Self::block_on). Those
/// that are collective first wait for this rank's nonblocking accesses, and fail on all ranks or none.
pub struct File(Arc<Handle>);

/// Where a view starts.
#[derive(Clone, Copy, Debug)]
pub enum Displacement {
    /// At this byte, which must not be negative.
    Bytes(i64),
    /// At the shared file pointer of a sequential file.
    Current,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer that is moved.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// `MPI_File_open`, which is collective over `comm`.
    pub async fn open(
        workspace: &Arc<Workspace>,
        comm: &Comm,
        name: &Path,
        mode: AccessMode,
        info: &Info,
    ) -> Result<Self> {
        Ok(Self(Arc::new(open::open(workspace, comm, name, mode, info).await?)))
    }

    /// Waits for one of its calls, in the MPI function `call`.
    #[inline]
    pub fn block_on<F: Future>(&self, call: &'static str, work: F) -> F::Output {
        self.0.comm.block_on(call, work)
    }

    /// Its private communicator, whose context its completions have.
    pub fn comm(&self) -> &Arc<Comm> {
        &self.0.comm
    }

    /// Its name, without a prefix.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// How it was opened.
    pub fn mode(&self) -> AccessMode {
        self.0.mode
    }

    /// This rank's view.
    pub fn view(&self) -> View {
        self.0.settings().view.clone()
    }

    /// Whether it is in atomic mode.
    pub fn is_atomic(&self) -> bool {
        self.0.settings().is_atomic
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        let (settings, mut info) = (self.0.settings(), Info::new());
        for (key, value) in settings.hints.list(settings.aggregators(self.comm()).len()) {
            info.set(key, &value).expect("a hint is short");
        }
        // A name that is too long for a value is left out.
        let _ = info.set_bytes(b"filename", self.path().as_os_str().as_encoded_bytes());
        info
    }

    /// Says who failed to do what with this file.
    pub fn failure(&self, action: &str, cause: Error) -> Error {
        self.0.failure(action, cause)
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.0.call(|storage| storage.size()).map_err(|cause| self.failure("measure", cause))
    }

    /// `MPI_File_get_type_extent`.
    pub fn type_extent(&self, datatype: &Datatype) -> Result<isize> {
        Ok(self.0.settings().view.representation.layout_of(datatype)?.extent())
    }

    /// Reads or writes.
    ///
    /// # Safety
    /// The data is valid for the direction, and the future is not leaked.
    pub async unsafe fn access(&self, access: Access<'_>) -> Completion {
        // SAFETY: the caller's promise.
        match unsafe { self.prepare(access, false) }.await {
            Ok(operation) => operation.run().await,
            Err(error) => Completion::from_result(self.comm().context(), Err(error)),
        }
    }

    /// As [`access`](Self::access) at an offset, through a view that serves only for this. If that is
    /// an error, this rank takes part with no data, and fails with it.
    ///
    /// # Safety
    /// As for `access`.
    pub async unsafe fn access_in(&self, view: Result<View>, access: Access<'_>) -> Completion {
        let settings =
            view.map(|view| Arc::new(Settings { view, ..Settings::clone(&self.0.settings()) }));
        // SAFETY: the caller's promise.
        unsafe { Operation::new(&self.0, settings, access, false) }.run().await
    }

    /// Starts a read or write as the MPI function `call`. It waits only for a collective access at
    /// the shared pointer, until all ranks have started it.
    ///
    /// # Safety
    /// The data stays valid for the direction until the request ends.
    pub async unsafe fn start(&self, call: &'static str, access: Access<'_>) -> Result<Request> {
        // SAFETY: the caller's promise, and the engine leaks no task.
        let operation = unsafe { self.prepare(access, true) }.await?;
        let (handle, calls_back) = (self.0.clone(), operation.calls_back());
        let is_write = access.direction == Direction::Write;
        handle.pending.fetch_add(1, Relaxed);
        let task = async move {
            let completion = operation.run().await;
            // The request may have been freed, and then nobody would hear of this.
            completion.error.iter().filter(|_| is_write).for_each(|error| handle.note_loss(error));
            handle.pending.fetch_sub(1, Release);
            completion
        };
        let progress = self.comm().progress();
        // SAFETY: but for the program's conversion, the task holds nothing that is tied to a thread.
        Ok(unsafe { progress.start_task(call, Box::pin(task), calls_back) })
    }

    /// # Safety
    /// As for [`Operation::new`].
    async unsafe fn prepare(&self, access: Access<'_>, is_nonblocking: bool) -> Result<Operation> {
        if access.is_collective && access.position == Position::Shared {
            self.settle().await;
        }
        // SAFETY: the caller's promise.
        let mut operation =
            unsafe { Operation::new(&self.0, Ok(self.0.settings()), access, is_nonblocking) };
        operation.refusal().map_or(Ok(()), Err)?;
        operation.take_turn().await?;
        Ok(operation)
    }

    /// This rank's file pointer.
    pub fn position(&self) -> Result<u64> {
        self.0.check_random_access().map_err(|cause| self.failure("tell its place in", cause))?;
        Ok(self.0.offset.load(Relaxed))
    }

    /// Moves this rank's file pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let target = self.target(offset, whence, self.0.offset.load(Relaxed));
        self.0.offset.store(target.map_err(|cause| self.failure("seek in", cause))?, Relaxed);
        Ok(())
    }

    /// The shared file pointer.
    pub async fn shared_position(&self) -> Result<u64> {
        self.0.shared.advance(self.comm(), 0).await
    }

    /// Moves the shared file pointer. Collective.
    pub async fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        const ACTION: &str = "seek in";
        let arguments = oxmpi_base::digest([offset as u64, whence as u64]);
        self.agree_on(ACTION, Ok(()), (arguments, "offset or origin")).await?;
        let mut moved = Ok(());
        if self.comm().rank() == 0 {
            let target = self.target(offset, whence, self.shared_position().await?);
            moved = target.map(|target| self.0.shared.set(target));
        }
        self.agree(ACTION, moved, &mut []).await
    }

    fn target(&self, offset: i64, whence: Whence, current: u64) -> Result<u64> {
        self.0.check_random_access()?;
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.0.settings().view.end_offset(self.0.call(|it| it.size())?),
        };
        match origin.checked_add_signed(offset) {
            Some(target) if target <= MAX_OFFSET as u64 => Ok(target),
            _ => refuse(ErrorKind::Argument, format!("{offset} from {origin} is outside the view")),
        }
    }

    /// `MPI_File_set_view`, which also sets both file pointers to 0. Collective.
    pub async fn set_view(
        &self,
        displacement: Displacement,
        types: (&Datatype, &Datatype),
        representation: &[u8],
        info: &Info,
    ) -> Result<()> {
        const ACTION: &str = "set a view of";
        let old = self.0.settings();
        let is_sequential = self.mode().contains(AccessMode::SEQUENTIAL);
        let mut shared = [0];
        if is_sequential {
            self.agree(ACTION, Ok(()), &mut []).await?;
            if self.comm().rank() == 0 {
                shared = [self.shared_position().await?];
            }
            self.agree(ACTION, Ok(()), &mut shared).await?;
        }
        let displacement = match (displacement, is_sequential) {
            (Displacement::Bytes(bytes @ 0..), false) => Ok(bytes as u64),
            (Displacement::Bytes(bytes), false) => {
                refuse(ErrorKind::Argument, format!("the displacement {bytes} is negative"))
            }
            (Displacement::Current, true) => old.view.byte_offset(shared[0]),
            _ => refuse(
                ErrorKind::Argument,
                "the displacement of a sequential file, and of no other, is MPI_DISPLACEMENT_CURRENT",
            ),
        };
        let view = displacement.and_then(|displacement| {
            let conversion = self.0.workspace.representation(representation)?;
            let view = View::new(displacement, types, (representation, conversion))?;
            view.check_order(!self.mode().contains(AccessMode::READ_ONLY)).map(|()| view)
        });
        let (view, hints) = self.agree_on_hints(ACTION, view, info).await?;
        if self.comm().rank() == 0 {
            self.0.shared.set(0);
        }
        self.0.offset.store(0, Relaxed);
        self.replace(Settings { view, ..old.with_hints(hints) });
        self.agree(ACTION, Ok(()), &mut []).await
    }

    /// Takes rank 0's hints. Collective.
    pub async fn set_info(&self, info: &Info) -> Result<()> {
        let ((), hints) = self.agree_on_hints("give hints to", Ok(()), info).await?;
        self.replace(self.0.settings().with_hints(hints));
        Ok(())
    }

    /// Turns atomic mode on or off. Collective.
    pub async fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.agree_on("set the atomicity of", Ok(()), (is_atomic.into(), "flag")).await?;
        self.replace(Settings { is_atomic, ..Settings::clone(&self.0.settings()) });
        Ok(())
    }

    /// Cuts the file, or extends it with zeros. Collective.
    pub async fn set_size(&self, size: i64) -> Result<()> {
        self.resize("resize", size, |storage, size| storage.set_size(size)).await
    }

    /// Reserves space for the first `size` bytes. Collective.
    pub async fn preallocate(&self, size: i64) -> Result<()> {
        self.resize("preallocate", size, allocate).await
    }

    async fn resize(
        &self,
        action: &str,
        size: i64,
        change: fn(&dyn Storage, u64) -> std::io::Result<()>,
    ) -> Result<()> {
        let checked = match size {
            ..0 => refuse(ErrorKind::Argument, format!("the size {size} is negative")),
            _ => self.0.check_direction(Direction::Write).and(self.0.check_random_access()),
        };
        self.agree_on(action, checked, (size as u64, "size")).await?;
        let mut changed = Ok(());
        if self.comm().rank() == 0 {
            changed = self.0.call(|storage| change(storage, size as u64));
            self.0.note_change();
        }
        self.agree(action, changed, &mut []).await
    }

    /// Waits until all ranks' writes are on the device, and makes them visible here. Collective.
    pub async fn sync(&self) -> Result<()> {
        self.settle().await;
        self.flush();
        self.conclude("sync", self.loss()).await?;
        self.agree("sync", self.0.call(|storage| storage.revalidate()), &mut []).await
    }

    /// Closes it, even if that fails. Collective.
    pub async fn close(&self) -> Result<()> {
        self.settle().await;
        let closed = self.conclude("close", self.release()).await;
        self.0.shared.close(self.comm()).await?;
        let Some(path) = &self.0.temporary else { return closed };
        closed.and(self.conclude("delete", self.delete(path)).await)
    }

    /// Closes it on this rank alone, unless it is closed. It waits for no other rank, so accesses that
    /// have not ended keep it open until they have.
    pub fn abandon(&self) -> Result<()> {
        if self.0.with_storage(|_| Ok(())).is_err() {
            return Ok(());
        }
        let closed = if self.0.pending.load(Acquire) == 0 { self.release() } else { self.loss() };
        closed.and(self.0.temporary.as_ref().map_or(Ok(()), |path| self.delete(path)))
    }

    fn release(&self) -> Result<()> {
        // Other file systems may find out that there is no room only when the data reaches a server.
        if self.0.kind != Kind::Local && self.0.temporary.is_none() {
            self.flush();
        }
        let storage = self.0.storage.write().unwrap_or_else(PoisonError::into_inner).take();
        let closed = storage.map_or(Ok(()), |storage| storage.close().map_err(system));
        self.loss().and(closed.map_err(|cause| self.failure("close", cause)))
    }

    /// A program that has deleted the file itself has what it asked for.
    fn delete(&self, path: &Path) -> Result<()> {
        match (self.comm().rank() == 0).then(|| self.0.workspace.delete(path)) {
            Some(Err(error)) if error.kind() != ErrorKind::NoSuchFile => Err(error),
            _ => Ok(()),
        }
    }

    /// Linux reports a failed write-back once, and then takes the pages for clean.
    fn flush(&self) {
        if self.0.is_dirty.swap(false, Relaxed)
            && let Err(cause) = self.0.call(|storage| storage.flush())
        {
            self.0.note_loss(&self.failure("flush", cause));
        }
    }

    fn loss(&self) -> Result<()> {
        lock(&self.0.loss).clone().map_or(Ok(()), Err)
    }

    fn replace(&self, settings: Settings) {
        *lock(&self.0.settings) = Arc::new(settings);
    }

    /// Waits for this rank's nonblocking accesses. A blocking call looks again whenever a task ends.
    async fn settle(&self) {
        poll_fn(
            |_| if self.0.pending.load(Acquire) == 0 { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
    }

    async fn agree<T>(&self, action: &str, ours: Result<T>, words: &mut [u64]) -> Result<T> {
        self.settle().await;
        let ours = ours.map_err(|cause| self.failure(action, cause));
        team::agree(self.comm(), Agreement::reserve(self.comm()), action, ours, words).await
    }

    /// As [`agree`](Self::agree), for an error that names the file already.
    async fn conclude(&self, action: &str, ours: Result<()>) -> Result<()> {
        team::agree(self.comm(), Agreement::reserve(self.comm()), action, ours, &mut []).await
    }

    /// Also checks that all ranks give the same value, of which `what` is the name.
    async fn agree_on(
        &self,
        action: &str,
        ours: Result<()>,
        (value, what): (u64, &str),
    ) -> Result<()> {
        let mut words = both_ways(value);
        self.agree(action, ours, &mut words).await?;
        if !is_same(words) {
            let cause =
                Error::new(ErrorKind::Mismatch, format!("another rank gives another {what}"));
            return Err(self.failure(action, cause));
        }
        Ok(())
    }

    async fn agree_on_hints<T>(
        &self,
        action: &str,
        ours: Result<T>,
        info: &Info,
    ) -> Result<(T, Hints)> {
        let mut words = [0; Hints::WORDS];
        if self.comm().rank() == 0 {
            let mut hints = self.0.settings().hints;
            hints.update(info);
            words = hints.to_words();
        }
        Ok((self.agree(action, ours, &mut words).await?, Hints::from_words(words)))
    }
}

/// Where the file system cannot reserve space, the part beyond the end is written.
fn allocate(storage: &dyn Storage, size: u64) -> std::io::Result<()> {
    match if size == 0 { Ok(()) } else { storage.allocate(size) } {
        Err(cause) if cause.kind() == std::io::ErrorKind::Unsupported => {}
        result => return result,
    }
    let zeros = vec![0_u8; 1 << 20];
    (storage.size()?..size).step_by(zeros.len()).try_for_each(|offset| {
        let len = zeros.len().min((size - offset) as usize);
        direct::write_block(storage, offset as isize, zeros[..len].into())
    })
}
