//! Messages and collectives that carry any serde value.

mod decoder;
mod encoder;
#[cfg(test)]
mod tests;
mod token;

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::mode::{Running, Single};
use super::{Calls, Message};
use crate::address::destination;
use crate::element::{Shape, zeroed_vec};
use crate::raw::Mode;
use crate::raw::coll::Role;
use crate::request::{ActiveRequest, Value};
use crate::{
    Blocks, Buffer, Communicator, Element, Error, ErrorKind, Result, Root, Source, Status, Tag,
};

const NAME: &str = "a serialized value";
const SHAPE: &Shape = &Shape::structure(NAME, 1, &[(0, u8::SHAPE)]);
crate::__register_type_name!(NAME);

/// A communicator's calls for values of any serde type, from [`Communicator::serialized`].
///
/// All that a value's `Serialize` writes reaches the receiver's `Deserialize`: `Some(None)` stays
/// distinct from `None`, and floats keep every bit. A receiver may ask for any type that can be read
/// from what was sent, such as a `String` for a `str`. If a collective's value cannot be serialised,
/// the ranks that were to get it have an error too, and none is left waiting.
///
/// ```
/// use std::collections::HashMap;
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mut settings = HashMap::<String, f64>::new();
/// if world.rank() == 0 {
///     settings.insert("viscosity".into(), 0.1);
/// }
/// world.serialized().broadcast(&mut settings, 0)?;
/// assert_eq!(settings["viscosity"], 0.1);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Serialized<'c>(&'c Communicator<'c>);

impl Communicator<'_> {
    /// Calls that carry any serde value. It needs the feature `serde`.
    pub fn serialized(&self) -> Serialized<'_> {
        Serialized(self)
    }
}

impl Serialized<'_> {
    /// Sends a value. A large one waits for its receive, so two ranks must not both send first.
    pub fn send<T: Serialize + ?Sized>(
        self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.0.call("send", || {
            self.0.send_as(SHAPE, &encoded(value)?, to.into(), tag, Mode::Standard)
        })
    }

    /// Sends a value, and waits until a receive has matched it.
    pub fn ssend<T: Serialize + ?Sized>(
        self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.0.call("ssend", || {
            self.0.send_as(SHAPE, &encoded(value)?, to.into(), tag, Mode::Synchronous)
        })
    }

    /// Sends a value, and never waits.
    pub fn bsend<T: Serialize + ?Sized>(
        self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.0.call("bsend", || {
            self.0.send_as(SHAPE, &encoded(value)?, to.into(), tag, Mode::Buffered)
        })
    }

    /// Sends one value and receives another at once.
    pub fn sendrecv<S: Serialize + ?Sized, R: DeserializeOwned>(
        self,
        value: &S,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<(R, Status)> {
        self.0.call("sendrecv", || {
            let send = self.0.nonblocking().serialized().send(value, to, send_tag)?;
            let received = self.recv(from, recv_tag)?;
            send.wait().map(|()| received)
        })
    }

    /// Receives the value of a message that [`Communicator::mprobe`] has claimed.
    pub fn mrecv<T: DeserializeOwned>(self, message: Message<'_>) -> Result<(T, Status)> {
        self.0.call("mrecv", || {
            let mut bytes = zeroed_vec(message.envelope().0.bytes)?;
            let status = message.recv_as(SHAPE, &mut bytes)?;
            decode_message((bytes, status))
        })
    }

    /// Receives a value. The message is consumed even if it cannot be read as a `T`.
    pub fn recv<T: DeserializeOwned>(
        self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        self.0
            .call("recv", || decode_message(self.0.recv_vec_as(SHAPE, from.into(), tag.into())?))
    }

    /// Replaces every other rank's `value` with the root's.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        self,
        value: &mut T,
        root: impl Into<Root>,
    ) -> Result<()> {
        let root = root.into();
        let role = Role::of(self.0.raw(), root.0)?;
        let (mut bytes, _, encoded) = encode_each(role.is_root().then_some(&*value));
        self.0.broadcast_vec(&mut bytes, root)?;
        if role.has_block() && !role.is_root() {
            *value = decode(&bytes)?;
        }
        encoded
    }

    /// Gives the root every rank's value, in rank order. The other ranks get `None`.
    pub fn gather<T: Serialize + DeserializeOwned>(
        self,
        value: &T,
        root: impl Into<Root>,
    ) -> Result<Option<Vec<T>>> {
        let (bytes, _, encoded) = encode_each([value]);
        let gathered = self.0.gather_vec(&bytes, root)?;
        encoded?;
        gathered.map(decode_each).transpose()
    }

    /// Gives each rank every rank's value, in rank order.
    pub fn allgather<T: Serialize + DeserializeOwned>(self, value: &T) -> Result<Vec<T>> {
        let (bytes, _, encoded) = encode_each([value]);
        let gathered = self.0.allgather_vec(&bytes)?;
        encoded.and_then(|()| decode_each(gathered))
    }

    /// Gives each rank its one of the root's `values`. The root's group of an intercommunicator
    /// gets no value, so there this is an error.
    pub fn scatter<T: Serialize + DeserializeOwned>(self, values: &[T], root: usize) -> Result<T> {
        if self.0.remote_group().is_some() {
            let message = "serialized values cannot be scattered over an intercommunicator";
            return Err(Error::new(ErrorKind::Communicator, message));
        }
        let (bytes, blocks, encoded) =
            encode_each(if self.0.rank() == root { values } else { &[] });
        let share = self.0.scatter_vec(&bytes, &blocks, root)?;
        encoded.and_then(|()| decode(&share))
    }

    /// Gives each rank its one of `values`, and returns what each rank gave this one.
    pub fn alltoall<T: Serialize + DeserializeOwned>(self, values: &[T]) -> Result<Vec<T>> {
        let (bytes, blocks, encoded) = encode_each(values);
        let exchanged = self.0.alltoall_vec(&bytes, &blocks)?;
        encoded.and_then(|()| decode_each(exchanged))
    }
}

/// Requests that carry any serde value, from [`Calls::serialized`].
#[derive(Debug)]
pub struct SerializedCalls<M>(Calls<M>);

impl<'a, M: Single<'a> + Copy> Calls<M> {
    /// Calls that start requests for any serde value. It needs the feature `serde`.
    pub fn serialized(&self) -> SerializedCalls<M> {
        SerializedCalls(Self(self.0))
    }
}

impl<'a, M: Single<'a>> SerializedCalls<M> {
    /// Starts [`Serialized::send`]. The request holds the value's encoding, and not the value.
    pub fn send<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<M::Request<()>> {
        self.0.call("send", || self.start_send(encoded(value)?, to.into(), tag, Mode::Standard))
    }

    /// Starts [`Serialized::ssend`].
    pub fn ssend<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<M::Request<()>> {
        self.0.call("ssend", || self.start_send(encoded(value)?, to.into(), tag, Mode::Synchronous))
    }

    /// Starts [`Serialized::recv`]. One that is cancelled has no value, and so ends with an error.
    pub fn recv<T: DeserializeOwned + Send + 'a>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<M::Request<(T, Status)>> {
        self.0.call("recv", || self.0.recv_vec_as(SHAPE, from.into(), tag.into(), decode_message))
    }

    fn start_send(
        &self,
        bytes: Vec<u8>,
        to: Option<usize>,
        tag: i32,
        mode: Mode,
    ) -> Result<M::Request<()>> {
        let (Calls(requests), to) = (&self.0, destination(to, tag, SHAPE));
        // SAFETY: the request's value keeps the bytes.
        unsafe {
            let request = requests.communicator().raw().isend(bytes.region().whole()?, to, mode)?;
            let value = Value::Deferred(Box::new(move |_| {
                drop(bytes);
                Ok(())
            }));
            Ok(requests.adopt(Running::new(ActiveRequest::plain(request), value)))
        }
    }
}

fn encoded<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).map(|()| bytes)
}

fn decode_message<T: DeserializeOwned>((bytes, status): (Vec<u8>, Status)) -> Result<(T, Status)> {
    Ok((decode(&bytes)?, status))
}

/// Appends the type's name, for the receiver's errors, and then the value. A failure appends nothing.
fn encode<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    let start = bytes.len();
    bytes.extend(type_name::<T>().bytes().chain([0]));
    encoder::append(value, bytes).map_err(|error| {
        bytes.truncate(start);
        let message = format!("a {} cannot be serialized: {error}", type_name::<T>());
        Error::new(ErrorKind::Encoding, message)
    })
}

/// The first failure is returned beside the blocks, so that this rank can still take its part.
fn encode_each<'a, T: Serialize + 'a>(
    values: impl IntoIterator<Item = &'a T>,
) -> (Vec<u8>, Blocks<u8>, Result<()>) {
    let (mut bytes, mut ranges, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
    for value in values {
        let start = bytes.len();
        outcome = outcome.and(encode(value, &mut bytes));
        ranges.push(start..bytes.len());
    }
    (bytes, Blocks::at(ranges), outcome)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Some(end) = bytes.iter().position(|&byte| byte == 0) else {
        let message = "no value came: its receive was cancelled, or its source is no rank or could not serialize it";
        return Err(Error::new(ErrorKind::Encoding, message));
    };
    decoder::read(&bytes[end + 1..]).map_err(|error| {
        let (sent, wanted) = (String::from_utf8_lossy(&bytes[..end]), type_name::<T>());
        let message = format!("a value sent as {sent} cannot be read as {wanted}: {error}");
        Error::new(ErrorKind::Encoding, message)
    })
}

fn decode_each<T: DeserializeOwned>((bytes, blocks): (Vec<u8>, Blocks<u8>)) -> Result<Vec<T>> {
    blocks.ranges().map(|range| decode(&bytes[range])).collect()
}
