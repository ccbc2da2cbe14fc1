//! Calls from several threads at once.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::{
    Communicator, Completer, File, Grid, Halo, Message, PartitionedRecv, PartitionedSend,
    Persistent, PersistentHalo, Request, RequestSet, SharedWindow, Window,
};

/// Proof, from [`init_with_threads`](crate::init_with_threads), that any thread may call MPI.
///
/// ```
/// let (universe, threads) = oxmpi::init_with_threads()?;
/// let world = universe.world();
/// std::thread::scope(|scope| {
///     for _ in 0..2 {
///         let own = threads.share(world.dup()?);
///         scope.spawn(move || own.barrier().unwrap());
///     }
///     oxmpi::Result::<()>::Ok(())
/// })?;
/// universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Threads(pub(crate) ());

impl Threads {
    /// Lets a communicator or a file, a reference to one, a request or a matched message go to other threads.
    ///
    /// Threads may send and receive on one communicator at once. A collective that starts while
    /// another thread is in one on the same communicator is an error.
    pub fn share<T: Shareable>(self, handle: T) -> Shared<T> {
        Shared(handle)
    }
}

/// A handle that any thread may use, from [`Threads::share`].
#[derive(Clone, Copy, Debug)]
pub struct Shared<T>(T);

impl<T> Shared<T> {
    /// The handle, for this thread alone.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<F: Future + Unpin> Future for Shared<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

// SAFETY: a process has one runtime, and `Threads` shows that it takes calls from any thread. The
// handles add only atomic or locked state to it, and hold only what is `Send`. A scope's requests
// are the exception, and they are not shareable.
unsafe impl<T: Shareable> Send for Shared<T> {}
// SAFETY: as for `Send`, and no handle reaches what it holds through a shared reference.
unsafe impl<T: Shareable> Sync for Shared<T> {}

/// The handles that [`Threads::share`] takes.
pub trait Shareable: private::Sealed {}

mod private {
    pub trait Sealed {}
}

macro_rules! shareable {
    ($([$($parameters:tt)*] $handle:ty,)*) => {$(
        impl<$($parameters)*> private::Sealed for $handle {}
        impl<$($parameters)*> Shareable for $handle {}
    )*};
}

shareable! {
    [] Communicator<'_>,
    [] &Communicator<'_>,
    [] Grid<'_>,
    [] &Grid<'_>,
    [T] File<'_, T>,
    [T] &File<'_, T>,
    [T] Window<'_, T>,
    [T] SharedWindow<'_, T>,
    [T, const N: usize] Halo<'_, T, N>,
    [B: crate::Stable, const N: usize] PersistentHalo<'_, B, N>,
    [] Message<'_>,
    [T: Send + Sync] PartitionedSend<'_, T>,
    [T: Send + Sync] PartitionedRecv<'_, T>,
    [T: Send] Request<'_, T>,
    [T: Send] RequestSet<'_, T>,
    [T: Send] Persistent<'_, T>,
    [T: Send] Completer<'_, T>,
}
