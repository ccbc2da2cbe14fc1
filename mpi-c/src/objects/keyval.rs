//! Attribute keys, and the values that programs keep under them.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use oxmpi_core::{AttributeCallbacks, AttributeKey, AttributeValue, Attributes, Error, ErrorKind};

use super::process;
use super::refcounted::{CountedTable, Reference};
use crate::abi::*;
use crate::boundary::{Result, fail};

static KEYS: CountedTable<Keyval, Definition> = CountedTable::new();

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

pub struct Callbacks<Owner> {
    pub copy: Option<CopyFunction<Owner>>,
    pub delete: Option<DeleteFunction<Owner>>,
    pub state: Opaque,
}

struct Definition {
    key: AttributeKey,
    /// The noun of the objects that it is for.
    owners: &'static str,
}

/// A key, which stays valid while any value is under it.
#[derive(Clone)]
pub struct Key(Reference<Keyval, Definition>);

/// What a program has stored. Each language sees the other's in its own way (MPI 4.1, section 19.3.7).
#[derive(Clone, Copy)]
pub enum Stored {
    Pointer(Opaque),
    /// From Fortran.
    Address(MPI_Aint),
    /// From Fortran's MPI-1 calls.
    Integer(MPI_Fint),
}

impl Stored {
    /// For Fortran's values, this is their address.
    fn in_c(&self) -> *mut u8 {
        match self {
            Self::Pointer(pointer) => pointer.get(),
            Self::Address(value) => ptr::from_ref(value).cast_mut().cast(),
            Self::Integer(value) => ptr::from_ref(value).cast_mut().cast(),
        }
    }

    pub fn in_fortran(self) -> MPI_Aint {
        match self {
            Self::Pointer(Opaque(address)) => address as MPI_Aint,
            Self::Address(value) => value,
            Self::Integer(value) => value as MPI_Aint,
        }
    }
}

pub struct Value {
    pub key: Key,
    pub stored: Stored,
}

pub fn insert<Owner: Handle>(callbacks: impl AttributeCallbacks + 'static) -> Result<c_int> {
    Ok(KEYS.insert(Definition { key: AttributeKey::new(callbacks), owners: Owner::NOUN })?.0)
}

impl Key {
    pub fn find<Owner: Handle>(keyval: c_int) -> Result<Self> {
        let reference = KEYS.reference(Keyval(keyval))?;
        let (made_for, used_on) = (reference.owners, Owner::NOUN);
        if made_for != used_on {
            fail!(MPI_ERR_KEYVAL, "the key {keyval:#x} is for a {made_for}, not a {used_on}");
        }
        Ok(Self(reference))
    }

    /// MPICH lets a program free a key again while values are still under it.
    pub fn free(self) -> Result {
        self.0.free().or_else(|_| {
            let text = "an attribute key was freed twice";
            let mistake = || Error::new(ErrorKind::AttributeKey, text);
            Ok(process::running()?.runtime.tolerate("key freed twice", mistake)?)
        })
    }

    pub fn get(&self, attributes: &Attributes) -> Option<*mut u8> {
        attributes.get(&self.0.key).map(|value| unwrap(&value).stored.in_c())
    }

    pub fn stored(&self, attributes: &Attributes) -> Option<Stored> {
        attributes.get(&self.0.key).map(|value| unwrap(&value).stored)
    }

    pub fn number(&self) -> c_int {
        self.0.handle().0
    }

    pub fn set(&self, attributes: &Attributes, handle: impl Handle, pointer: *mut u8) -> Result {
        self.store(attributes, handle, Stored::Pointer(Opaque::new(pointer)))
    }

    pub fn store(&self, attributes: &Attributes, handle: impl Handle, stored: Stored) -> Result {
        Ok(attributes.set(handle.word(), &self.0.key, self.wrap(stored))?)
    }

    pub fn delete(&self, attributes: &Attributes, handle: impl Handle) -> Result {
        Ok(attributes.delete(handle.word(), &self.0.key)?)
    }

    pub fn wrap(&self, stored: Stored) -> AttributeValue {
        Arc::new(Value { key: self.clone(), stored })
    }
}

pub fn unwrap(value: &AttributeValue) -> &Value {
    value.downcast_ref().expect("only this module puts values under its keys")
}

/// The outcome of a callback that returned `code`.
pub fn returned(code: c_int, callback: &str) -> oxmpi_core::Result<()> {
    match code {
        MPI_SUCCESS => Ok(()),
        _ => Err(Error::new(ErrorKind::Callback(code), format!("{callback} returned {code}"))),
    }
}

/// `owner` is the word of the handle.
impl<Owner: Handle> AttributeCallbacks for Callbacks<Owner> {
    fn copy(
        &self,
        owner: usize,
        value: &AttributeValue,
    ) -> oxmpi_core::Result<Option<AttributeValue>> {
        let Some(callback) = self.copy else { return Ok(None) };
        let Value { key, stored } = unwrap(value);
        let (keyval, state, mut copy, mut kept) =
            (key.number(), self.state.get(), ptr::null_mut(), 0);
        // SAFETY: the program gave this function as a copy callback.
        let code = unsafe {
            callback(Owner::from_word(owner), keyval, state, stored.in_c(), &mut copy, &mut kept)
        };
        returned(code, "an attribute's copy callback")?;
        Ok((kept != 0).then(|| key.wrap(Stored::Pointer(Opaque::new(copy)))))
    }

    fn delete(&self, owner: usize, value: &AttributeValue) -> oxmpi_core::Result<()> {
        let Some(callback) = self.delete else { return Ok(()) };
        let Value { key, stored } = unwrap(value);
        // SAFETY: the program gave this function as a delete callback.
        let code = unsafe {
            callback(Owner::from_word(owner), key.number(), stored.in_c(), self.state.get())
        };
        returned(code, "an attribute's delete callback")
    }
}
