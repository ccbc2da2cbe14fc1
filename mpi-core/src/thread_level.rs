//! The levels of thread support (MPI 4.1, 11.2.1).

/// Which threads may call, as MPI ranks the choices.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum ThreadLevel {
    /// The process has one thread.
    Single,
    /// Only the thread that started the library calls it.
    Funneled,
    /// One thread calls at a time.
    Serialized,
    /// Any thread calls at any time.
    Multiple,
}
