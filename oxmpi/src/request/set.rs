//! Waiting for one, some or all of several requests.

use std::collections::BTreeMap;
use std::fmt;

use super::Request;
use crate::Result;

/// Requests to wait for together. Each is known by its index, which counts the pushes before it.
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mut arrivals = oxmpi::RequestSet::new();
/// for peer in 0..world.size() {
///     arrivals.push(world.nonblocking().recv_vec::<u8>(peer, 0)?);
/// }
/// for peer in 0..world.size() {
///     world.bsend(b"ready", peer, 0)?;
/// }
/// while let Some((peer, arrival)) = arrivals.wait_any() {
///     let (bytes, status) = arrival?;
///     assert_eq!((&bytes[..], status.source()), (&b"ready"[..], Some(peer)));
/// }
/// # drop(arrivals);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct RequestSet<'a, T> {
    pending: BTreeMap<usize, Request<'a, T>>,
    pushes: usize,
}

impl<'a, T> RequestSet<'a, T> {
    /// No requests.
    pub const fn new() -> Self {
        Self { pending: BTreeMap::new(), pushes: 0 }
    }

    /// Adds a request, and returns its index.
    pub fn push(&mut self, request: impl Into<Request<'a, T>>) -> usize {
        self.pending.insert(self.pushes, request.into());
        self.pushes += 1;
        self.pushes - 1
    }

    /// Takes a request out, as to cancel it.
    pub fn remove(&mut self, index: usize) -> Option<Request<'a, T>> {
        self.pending.remove(&index)
    }

    /// The number of requests that have not been reported.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether every request has been reported.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Waits for any request to end, and returns its index and result. `None` if there are none.
    pub fn wait_any(&mut self) -> Option<(usize, Result<T>)> {
        let index = self.wait_for_one("MPI_Waitany")?;
        Some((index, self.remove(index)?.wait()))
    }

    /// Makes progress, and returns a request that has ended, if there is one.
    pub fn test_any(&mut self) -> Option<(usize, Result<T>)> {
        self.poll();
        self.ended().next()
    }

    /// Waits for any request to end, and returns all that have. It is empty if there are none.
    pub fn wait_some(&mut self) -> Vec<(usize, Result<T>)> {
        self.wait_for_one("MPI_Waitsome");
        self.ended().collect()
    }

    /// Makes progress, and returns all the requests that have ended.
    pub fn test_some(&mut self) -> Vec<(usize, Result<T>)> {
        self.poll();
        self.ended().collect()
    }

    /// Makes progress, and says whether [`wait_all`](Self::wait_all) would return at once.
    pub fn is_done(&self) -> bool {
        self.poll();
        self.pending.values().all(has_ended)
    }

    /// Waits for every request, and returns the results in the order of their indices. At the first
    /// error, the others are dropped.
    pub fn wait_all(self) -> Result<Vec<T>> {
        // Receives go first: if both sides refuse each other's type, neither's send would ever end.
        let (receives, others): (Vec<_>, Vec<_>) =
            self.pending.into_iter().partition(|(_, request)| request.active.expects.is_some());
        let wait = |(index, request): (usize, Request<T>)| Ok((index, request.wait()?));
        let mut results =
            receives.into_iter().chain(others).map(wait).collect::<Result<Vec<_>>>()?;
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn wait_for_one(&self, call: &'static str) -> Option<usize> {
        let requests = self.pending.iter().map(|(&index, request)| (index, request.active.request));
        let (&first, Request { instance, .. }) = self.pending.first_key_value()?;
        if instance.is_finalized() {
            Some(first)
        } else {
            instance.runtime.wait_any(call, requests)
        }
    }

    fn poll(&self) {
        if let Some(request) = self.pending.values().next().filter(|it| !it.instance.is_finalized())
        {
            request.instance.runtime.poll();
        }
    }

    fn ended(&mut self) -> impl Iterator<Item = (usize, Result<T>)> {
        let ended = self.pending.extract_if(.., |_, request| has_ended(request));
        ended.map(|(index, request)| (index, request.wait()))
    }
}

fn has_ended<T>(request: &Request<'_, T>) -> bool {
    request.instance.is_finalized() || request.instance.runtime.is_complete(request.active.request)
}

impl<T> Default for RequestSet<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T> FromIterator<Request<'a, T>> for RequestSet<'a, T> {
    fn from_iter<I: IntoIterator<Item = Request<'a, T>>>(requests: I) -> Self {
        let pending: BTreeMap<_, _> = requests.into_iter().enumerate().collect();
        Self { pushes: pending.len(), pending }
    }
}

impl<'a, T> FromIterator<super::Pending<'a, T>> for RequestSet<'a, T> {
    fn from_iter<I: IntoIterator<Item = super::Pending<'a, T>>>(requests: I) -> Self {
        requests.into_iter().map(Request::from).collect()
    }
}

impl<T> fmt::Debug for RequestSet<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.pending.keys()).finish()
    }
}
