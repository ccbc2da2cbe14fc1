//! Values that a library keeps on a communicator.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::{Communicator, NO_HANDLE};
use crate::Result;
use crate::instance::NoUnwind;
use crate::raw::{AttributeCallbacks, AttributeKey, AttributeValue};

/// Names a value of type `T` that a library keeps on communicators. Each key is unlike any other.
///
/// ```
/// static CALLS: oxmpi::Key<u32> = oxmpi::Key::inherited();
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// world.set_attribute(&CALLS, 3)?;
/// assert_eq!(world.dup()?.attribute(&CALLS).as_deref(), Some(&3));
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct Key<T> {
    inheritance: Inheritance,
    raw: OnceLock<AttributeKey>,
    value: PhantomData<fn(T) -> T>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Inheritance {
    None,
    Shared,
}

impl AttributeCallbacks for Inheritance {
    fn copy(&self, _: usize, value: &AttributeValue) -> Result<Option<AttributeValue>> {
        Ok((*self == Self::Shared).then(|| value.clone()))
    }

    fn delete(&self, _: usize, _: &AttributeValue) -> Result<()> {
        Ok(())
    }
}

impl<T> Key<T> {
    /// A key whose value a communicator's duplicates do not get.
    pub const fn new() -> Self {
        Self { inheritance: Inheritance::None, raw: OnceLock::new(), value: PhantomData }
    }

    /// A key whose value a communicator shares with its duplicates.
    pub const fn inherited() -> Self {
        Self { inheritance: Inheritance::Shared, raw: OnceLock::new(), value: PhantomData }
    }

    fn raw(&self) -> &AttributeKey {
        self.raw.get_or_init(|| AttributeKey::new(self.inheritance))
    }
}

impl<T> Default for Key<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Key<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Key").field("inheritance", &self.inheritance).finish_non_exhaustive()
    }
}

/// # Attributes
impl Communicator<'_> {
    /// The value under `key`.
    pub fn attribute<T: Send + Sync + 'static>(&self, key: &Key<T>) -> Option<Arc<T>> {
        let value = self.raw.attributes().get(key.raw())?;
        Some(value.downcast_ref::<NoUnwind<Arc<T>>>()?.get().clone())
    }

    /// Keeps `value` under `key`, until it is replaced or removed, or the communicator is dropped.
    pub fn set_attribute<T: Send + Sync + 'static>(&self, key: &Key<T>, value: T) -> Result<()> {
        self.raw.attributes().set(NO_HANDLE, key.raw(), Arc::new(NoUnwind::new(Arc::new(value))))
    }

    /// Drops the value under `key`, if there is one.
    pub fn remove_attribute<T>(&self, key: &Key<T>) -> Result<()> {
        self.raw.attributes().delete(NO_HANDLE, key.raw())
    }
}
