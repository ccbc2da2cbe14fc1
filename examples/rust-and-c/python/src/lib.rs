//! A Python module in Rust that works on mpi4py's communicators. `use.py` calls it.

use oxmpi::{Communicator, op};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Runs `body` on one of mpi4py's communicators, while Python's other threads go on.
fn on<R: Send>(
    comm: &Bound<PyAny>,
    body: impl FnOnce(Communicator) -> oxmpi::Result<R> + Send,
) -> PyResult<R> {
    let handle: usize = comm.getattr("handle")?.extract()?;
    let outcome = comm.py().detach(|| body(Communicator::from_c(handle)?));
    outcome.map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

#[pymodule]
mod ranked {
    use super::*;

    /// The mean of all ranks' values.
    #[pyfunction]
    fn mean(comm: &Bound<PyAny>, values: Vec<f64>) -> PyResult<f64> {
        let own = [values.iter().sum(), values.len() as f64];
        on(comm, |ranks| ranks.allreduce_value(own, op::Sum)).map(|[sum, count]| sum / count)
    }

    /// The handle of a new ring of the ranks, which the caller frees.
    #[pyfunction]
    fn ring(comm: &Bound<PyAny>) -> PyResult<usize> {
        on(comm, |ranks| Communicator::from(ranks.cartesian(&[0], &[true])?).into_c())
    }
}
