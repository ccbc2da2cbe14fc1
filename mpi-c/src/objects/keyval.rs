//! Attribute keys, and the values that C keeps under them.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use oxmpi::raw::{AttributeCallbacks, AttributeKey, AttributeValue, Attributes};
use oxmpi::{Error, ErrorKind};

use super::leases::{Lease, Leases};
use crate::abi::*;
use crate::boundary::{Result, fail};

static KEYS: Leases<Keyval, Definition> = Leases::new();

/// A pointer that means something only to the program, and which any thread may hand back to it.
#[derive(Clone, Copy)]
pub struct Opaque(usize);

impl Opaque {
    pub fn new(pointer: *mut u8) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

pub struct Callbacks {
    pub copy: Option<MPI_Copy_function>,
    pub delete: Option<MPI_Delete_function>,
    pub state: Opaque,
}

struct Definition {
    key: AttributeKey,
    /// The noun of the objects that it is for.
    owners: &'static str,
}

/// A key, which stays valid while any value is under it.
#[derive(Clone)]
pub struct Key(Lease<Keyval, Definition>);

struct Value {
    key: Key,
    pointer: Opaque,
}

/// What [`Attributes`] passes back to the callbacks.
pub fn owner(handle: impl Handle) -> usize {
    handle.bits() as u32 as usize
}

pub fn insert<Owner: Handle>(callbacks: Callbacks) -> Result<c_int> {
    Ok(KEYS.insert(Definition { key: AttributeKey::new(callbacks), owners: Owner::NOUN })?.0)
}

impl Key {
    pub fn find<Owner: Handle>(keyval: c_int) -> Result<Self> {
        let lease = KEYS.lease(Keyval(keyval))?;
        let (made_for, used_on) = (lease.owners, Owner::NOUN);
        if made_for != used_on {
            fail!(MPI_ERR_KEYVAL, "the key {keyval:#x} is for a {made_for}, not a {used_on}");
        }
        Ok(Self(lease))
    }

    pub fn free(self) -> Result {
        self.0.free()
    }

    pub fn get(&self, attributes: &Attributes) -> Option<*mut u8> {
        attributes.get(&self.0.key).map(|value| unwrap(&value).pointer.get())
    }

    pub fn set(&self, attributes: &Attributes, handle: impl Handle, pointer: *mut u8) -> Result {
        Ok(attributes.set(owner(handle), &self.0.key, self.wrap(pointer))?)
    }

    pub fn delete(&self, attributes: &Attributes, handle: impl Handle) -> Result {
        Ok(attributes.delete(owner(handle), &self.0.key)?)
    }

    fn wrap(&self, pointer: *mut u8) -> AttributeValue {
        Arc::new(Value { key: self.clone(), pointer: Opaque::new(pointer) })
    }
}

fn unwrap(value: &AttributeValue) -> &Value {
    value.downcast_ref().expect("only this module puts values under its keys")
}

/// The outcome of a callback that returned `code`.
pub fn returned(code: c_int, callback: &str) -> oxmpi::Result<()> {
    match code {
        MPI_SUCCESS => Ok(()),
        _ => Err(Error::new(ErrorKind::Callback(code), format!("{callback} returned {code}"))),
    }
}

impl AttributeCallbacks for Callbacks {
    fn copy(&self, owner: usize, value: &AttributeValue) -> oxmpi::Result<Option<AttributeValue>> {
        let Some(callback) = self.copy else { return Ok(None) };
        let Value { key, pointer } = unwrap(value);
        let (keyval, state, mut copy, mut kept) =
            (key.0.handle().0, self.state.get(), ptr::null_mut(), 0);
        // SAFETY: the program gave this function as a copy callback.
        let code =
            unsafe { callback(owner as c_int, keyval, state, pointer.get(), &mut copy, &mut kept) };
        returned(code, "an attribute's copy callback")?;
        Ok((kept != 0).then(|| key.wrap(copy)))
    }

    fn delete(&self, owner: usize, value: &AttributeValue) -> oxmpi::Result<()> {
        let Some(callback) = self.delete else { return Ok(()) };
        let Value { key, pointer } = unwrap(value);
        // SAFETY: the program gave this function as a delete callback.
        let code =
            unsafe { callback(owner as c_int, key.0.handle().0, pointer.get(), self.state.get()) };
        returned(code, "an attribute's delete callback")
    }
}
