//! Datatypes.

use std::mem;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi::raw::Attributes;
use oxmpi_datatype::{Datatype, FortranKind, Primitive, Recipe};

use super::{Held, Table, lock};
use crate::abi::{self, Handle, MPI_Datatype, MPI_ERR_TYPE};
use crate::boundary::{Argument, Result, fail};

pub static DERIVED: Table<MPI_Datatype, TypeObject> = Table::new();

/// A datatype that may not have been committed.
pub type Type = Held<TypeObject>;

pub struct TypeObject {
    datatype: Datatype,
    committed: AtomicBool,
    /// `None` until the program sets one.
    pub name: Mutex<Option<String>>,
    pub attributes: Attributes,
}

impl TypeObject {
    pub const fn new(datatype: Datatype, committed: bool) -> Self {
        let committed = AtomicBool::new(committed);
        Self { datatype, committed, name: Mutex::new(None), attributes: Attributes::new() }
    }

    pub fn commit(&self) {
        self.committed.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        self.committed.load(Ordering::Relaxed)
    }
}

impl Deref for TypeObject {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        &self.datatype
    }
}

/// Each predefined datatype, at the slot of its handle. A spare slot has a handle of another slot.
static PREDEFINED: [(MPI_Datatype, TypeObject); abi::DATATYPE_SLOTS] = {
    let mut slots =
        [const { (abi::MPI_BYTE, TypeObject::new(Datatype::BYTE, true)) }; abi::DATATYPE_SLOTS];
    let mut next = 0;
    while next < Primitive::ALL.len() {
        let primitive = Primitive::ALL[next];
        if let Some(handle) = abi::datatype_named(primitive.name()) {
            let entry = (handle, TypeObject::new(Datatype::of(primitive), true));
            mem::forget(mem::replace(&mut slots[abi::datatype_slot(handle)], entry));
        }
        next += 1;
    }
    slots
};

#[inline(always)]
fn predefined(handle: MPI_Datatype) -> Option<Type> {
    let (known, object) = PREDEFINED.get(abi::datatype_slot(handle))?;
    (*known == handle).then(|| Held::predefined(object))
}

/// The size of a predefined datatype whose arrays have no gaps. Its handle holds that.
#[inline(always)]
pub fn plain_size(handle: MPI_Datatype) -> Option<usize> {
    let (known, _) = PREDEFINED.get(abi::datatype_slot(handle))?;
    (*known == handle).then(|| abi::size_in_handle(handle))?
}

pub fn handle_of(primitive: Primitive) -> MPI_Datatype {
    abi::datatype_named(primitive.name()).unwrap_or(MPI_Datatype::NULL)
}

/// A handle for a part of another type: a predefined one's own, or else a new one.
pub fn handle_for(datatype: &Datatype) -> Result<MPI_Datatype> {
    match *datatype.recipe() {
        Recipe::Named(primitive) => Ok(handle_of(primitive)),
        Recipe::Fortran { kind, precision, range } => fortran(kind, precision, range),
        // Committing costs nothing, and programs count on it where the original was committed.
        _ => DERIVED.insert(TypeObject::new(datatype.clone(), true)),
    }
}

/// MPI counts these as predefined: each has one handle, which is never freed.
pub fn fortran(
    kind: FortranKind,
    precision: Option<u32>,
    range: Option<u32>,
) -> Result<MPI_Datatype> {
    type Key = (FortranKind, Option<u32>, Option<u32>);
    static MADE: Mutex<Vec<(Key, MPI_Datatype)>> = Mutex::new(Vec::new());
    let (key, mut made) = ((kind, precision, range), lock(&MADE));
    if let Some(&(_, handle)) = made.iter().find(|entry| entry.0 == key) {
        return Ok(handle);
    }
    let datatype = Datatype::new(Recipe::Fortran { kind, precision, range })?;
    let handle = DERIVED.insert(TypeObject::new(datatype, true))?;
    made.push((key, handle));
    Ok(handle)
}

#[inline(always)]
pub fn get(handle: MPI_Datatype) -> Result<Type> {
    predefined(handle).map_or_else(|| DERIVED.get(handle), Ok)
}

/// A datatype that is fit to communicate with.
#[inline(always)]
pub fn committed(handle: MPI_Datatype) -> Result<Type> {
    #[inline(never)]
    fn derived(handle: MPI_Datatype) -> Result<Type> {
        let datatype = DERIVED.get(handle)?;
        if !datatype.is_committed() {
            fail!(MPI_ERR_TYPE, "the datatype is not committed: call MPI_Type_commit first");
        }
        Ok(datatype)
    }
    predefined(handle).map_or_else(|| derived(handle), Ok)
}

impl Argument<MPI_Datatype> for Type {
    #[inline(always)]
    fn accept(raw: MPI_Datatype, _: &'static str) -> Result<Self> {
        get(raw)
    }
}
