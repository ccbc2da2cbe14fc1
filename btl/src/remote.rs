//! The arguments of [one-sided access](crate::OneSided).

/// Names exposed memory to the peer that may use it. Only the transport knows what the words mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(pub [u64; 2]);

/// What a peer may do with exposed memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Get from it.
    Read,
    /// Put into it.
    Write,
}

/// A write into memory that a peer has exposed.
#[derive(Clone, Copy, Debug)]
pub struct Put<'a> {
    /// The peer's memory.
    pub key: RemoteKey,
    /// Where in that the data goes.
    pub offset: usize,
    /// The data's address.
    pub source: *const u8,
    /// The data's length. Never 0; may exceed 4 GiB.
    pub len: usize,
    /// A frame of at most 32 bytes that the peer receives once all the data is there. It may
    /// overtake, or be overtaken by, other frames.
    pub notice: &'a [u8],
    /// Passed to [`Receiver::put_done`](crate::Receiver::put_done).
    pub token: u64,
}

/// A read of memory that a peer has exposed.
#[derive(Clone, Copy, Debug)]
pub struct Get {
    /// The peer's memory.
    pub key: RemoteKey,
    /// Where in that the data starts.
    pub offset: usize,
    /// Where the data goes.
    pub target: *mut u8,
    /// The data's length. Never 0; may exceed 4 GiB.
    pub len: usize,
    /// Passed to [`Receiver::get_done`](crate::Receiver::get_done).
    pub token: u64,
}

/// What became of a [`Get`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GetStatus {
    /// The target is filled, and nothing more is reported.
    Done,
    /// A later poll reports [`Receiver::get_done`](crate::Receiver::get_done).
    Started,
    /// The data has to come another way. The target may have been written.
    Declined,
}

/// A matched message whose data its receiver could get.
#[derive(Clone, Copy, Debug)]
pub struct Rendezvous {
    /// The data, in the sender's memory.
    pub source: RemoteKey,
    /// Its address in this rank's.
    pub target: usize,
    /// Its length.
    pub len: usize,
    /// Whether long sends of this rank are under way meanwhile.
    pub is_exchange: bool,
}
