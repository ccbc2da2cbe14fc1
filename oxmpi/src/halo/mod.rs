//! Exchanging the ghost cells of an array that is divided over a grid.

mod geometry;
mod interior;
mod plan;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use interior::Interior;

use self::geometry::{Direction, Geometry};
use self::interior::Placed;
use self::plan::Plan;
use crate::request::{ActiveRequest, ScopeTable};
use crate::{BufferMut, Communicator, Element, Grid, Persistent, Result, Stable};

/// An exchange of ghost cells between neighbours in a [`Grid`], set up once for any arrays of one shape.
///
/// An array is a row-major slice or, with the feature `ndarray`, an array of any strides. Its cells go from
/// where they are to where they belong, in one neighbourhood collective. Ghost cells beyond the grid's
/// edge are left as they were.
///
/// ```
/// # let universe = oxmpi::init()?;
/// let grid = universe.world().cartesian(&[0, 0], &[true, true])?;
/// let mut halo = grid.halo([10, 10], 1)?;
/// let (mut old, mut new) = (vec![1.0; 100], vec![0.0; 100]);
/// halo.exchange_while(&mut old, |old| {
///     let [rows, columns] = old.core();
///     for (i, j) in rows.flat_map(|i| columns.clone().map(move |j| (i, j))) {
///         new[10 * i + j] = old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]];
///     }
/// })?;
/// // The ghost cells have come, so the rest can be computed.
/// # assert_eq!(new[55], 4.0);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// Meanwhile the array can be reached only through its [`Interior`], which cannot be kept:
///
/// ```compile_fail,E0502
/// # let universe = oxmpi::init()?;
/// # let mut halo = universe.world().cartesian(&[0], &[true])?.halo([10], 1)?;
/// let mut cells = vec![0.0; 10];
/// halo.exchange_while(&mut cells, |_| cells[0])?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// ```compile_fail,E0521
/// # let universe = oxmpi::init()?;
/// # let mut halo = universe.world().cartesian(&[0], &[true])?.halo([10], 1)?;
/// let mut kept = None;
/// halo.exchange_while(&mut vec![0.0; 10], |interior| kept = Some(interior))?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Halo<'u, T, const N: usize> {
    neighbors: Communicator<'u>,
    plan: Plan<T, N>,
}

/// # Halos
impl<'u> Grid<'u> {
    /// For arrays of `shape`, which includes `width` ghost cells at both ends of each axis that the grid
    /// divides. Those are the first, and any others have none. Only faces are exchanged. Collective.
    pub fn halo<T: Element, const N: usize>(
        &self,
        shape: [usize; N],
        width: usize,
    ) -> Result<Halo<'u, T, N>> {
        self.call("halo", || Halo::new(self, shape, width, 1))
    }

    /// As [`halo`](Self::halo), with the edges and corners that diagonal neighbours fill.
    pub fn halo_with_corners<T: Element, const N: usize>(
        &self,
        shape: [usize; N],
        width: usize,
    ) -> Result<Halo<'u, T, N>> {
        self.call("halo_with_corners", || Halo::new(self, shape, width, N))
    }
}

impl<'u, T: Element, const N: usize> Halo<'u, T, N> {
    fn new(grid: &Grid<'u>, shape: [usize; N], width: usize, most_steps: usize) -> Result<Self> {
        let (geometry, here) =
            (Geometry::new(shape, width, grid.dims().len())?, grid.coordinates(grid.rank())?);
        // Where two ranks are neighbours more than once, both list those edges in one order.
        let edges = |sign: isize, cells: fn(&Geometry<N>, Direction<N>) -> _| -> (Vec<_>, Vec<_>) {
            let edge = |direction: Direction<N>| {
                let there = here.iter().zip(direction).map(|(&at, step)| at as isize + sign * step);
                Some((grid.rank_at(&Vec::from_iter(there)).ok()?, cells(&geometry, direction)))
            };
            geometry.directions(most_steps).into_iter().filter_map(edge).unzip()
        };
        let ((destinations, sent), (sources, received)) =
            (edges(1, Geometry::sent), edges(-1, Geometry::received));
        let neighbors = grid.dist_graph_adjacent(&sources, &destinations)?;
        neighbors.set_name("a halo");
        Ok(Self { neighbors, plan: Plan::new(geometry, [sent, received]) })
    }

    /// The indices of every cell but the ghosts.
    pub fn owned(&self) -> [Range<usize>; N] {
        self.plan.geometry().inset(1)
    }

    /// Fills the array's ghost cells. Collective.
    pub fn exchange(&mut self, array: &mut (impl BufferMut<Item = T> + ?Sized)) -> Result<()> {
        let Self { neighbors, plan } = self;
        // SAFETY: the array is borrowed until the call has ended.
        neighbors.collectively("exchange", || unsafe {
            neighbors.raw().typed_collective(T::SHAPE.element_type(), plan.call(array)?.0)
        })
    }

    /// Fills the array's ghost cells, and meanwhile does `work` on the rest. Collective.
    pub fn exchange_while<R>(
        &mut self,
        array: &mut (impl BufferMut<Item = T> + ?Sized),
        work: impl FnOnce(Interior<'_, T, N>) -> R,
    ) -> Result<R> {
        let Self { neighbors, plan } = self;
        let table = ScopeTable::new(neighbors.instance());
        // SAFETY: the array is borrowed until the table has ended the request, however `work` ends.
        table.run(|| unsafe {
            let (request, placed) = neighbors
                .collectively("exchange_while", || plan.start(array, neighbors.raw(), None))?;
            table.insert(ActiveRequest::plain(request));
            Ok(work(Interior::new(placed)))
        })
    }

    /// The exchange as a persistent request that owns its array. Ranks set these up in the same order.
    pub fn persistent<B>(&self, array: B) -> Result<PersistentHalo<'u, B, N>>
    where
        B: BufferMut<Item = T> + Stable + 'static,
    {
        let shared = Arc::new(Mutex::new((self.plan.clone(), None)));
        let state = shared.clone();
        let request = self.neighbors.persistent().collective(
            "persistent",
            array,
            move |array, comm, tag| {
                let (plan, last) = &mut *lock(&state);
                // SAFETY: the request holds the array.
                let (request, placed) = unsafe { plan.start(array, comm, tag) }?;
                *last = Some(placed);
                Ok(request)
            },
        )?;
        Ok(PersistentHalo { request, shared })
    }
}

impl<T, const N: usize> fmt::Debug for Halo<'_, T, N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Halo").field("shape", &self.plan.geometry().shape).finish_non_exhaustive()
    }
}

/// A plan, and the array of its last run.
type Runs<T, const N: usize> = (Plan<T, N>, Option<Placed<T, N>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An exchange that owns its array, from [`Halo::persistent`]. It is like a [`Persistent`] request.
///
/// ```
/// # let universe = oxmpi::init()?;
/// let ring = universe.alone().cartesian(&[1], &[true])?;
/// let mut exchange = ring.halo([5], 1)?.persistent(vec![0, 1, 2, 3, 0])?;
/// let mut interior = exchange.start()?;
/// interior[[2]] = interior[[1]] + interior[[3]];
/// assert_eq!(*exchange.wait()?, [3, 1, 4, 3, 1]);
/// # drop(exchange);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// The interior is gone once the array is lent:
///
/// ```compile_fail,E0499
/// # let universe = oxmpi::init()?;
/// # let ring = universe.alone().cartesian(&[1], &[true])?;
/// let mut exchange = ring.halo([5], 1)?.persistent(vec![0; 5])?;
/// let mut interior = exchange.start()?;
/// exchange.wait()?.clear();
/// interior[[2]] = 1;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[must_use = "it does nothing until it is started"]
pub struct PersistentHalo<'u, B: Stable, const N: usize> {
    request: Persistent<'u, B>,
    shared: Arc<Mutex<Runs<B::Item, N>>>,
}

impl<B: Stable, const N: usize> PersistentHalo<'_, B, N> {
    /// Starts a run, and lends the cells that may be used during it.
    pub fn start(&mut self) -> Result<Interior<'_, B::Item, N>> {
        self.request.start()?;
        let placed = lock(&self.shared).1.expect("a run that has started has an array");
        // SAFETY: the array is reached only through `self`, which the result borrows.
        Ok(unsafe { Interior::new(placed) })
    }

    /// Waits for the run to end, if there is one, and lends the array. It may be swapped for another.
    pub fn wait(&mut self) -> Result<&mut B> {
        self.request.wait()
    }

    /// Waits for the run to end, if there is one, and returns the array.
    pub fn into_inner(self) -> Result<B> {
        self.request.into_inner()
    }
}

impl<B: Stable, const N: usize> fmt::Debug for PersistentHalo<'_, B, N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("PersistentHalo").field(&self.request).finish()
    }
}
