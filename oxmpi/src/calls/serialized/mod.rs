//! Messages and collectives that carry any serde value.

mod decoder;
mod encoder;
#[cfg(test)]
mod tests;
mod token;

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::element::Shape;
use crate::raw::Mode;
use crate::raw::coll::Role;
use crate::{Blocks, Communicator, Element, Error, ErrorKind, Result, Root, Source, Status, Tag};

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
    /// Sends a value.
    pub fn send<T: Serialize + ?Sized>(
        self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        encode(value, &mut bytes)?;
        self.0.send_as(SHAPE, &bytes, to.into(), tag, Mode::Standard)
    }

    /// Receives a value. The message is consumed even if it cannot be read as a `T`.
    pub fn recv<T: DeserializeOwned>(
        self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.0.recv_vec_as(SHAPE, from.into(), tag.into())?;
        Ok((decode(&bytes)?, status))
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
        let message = "no value came: its source is no rank, or could not serialize it";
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
