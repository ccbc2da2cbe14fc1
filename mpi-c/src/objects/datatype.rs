//! Datatypes.

use std::mem;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_core::Attributes;
use oxmpi_datatype::{Datatype, FortranKind, Primitive, Recipe};

use super::{ObjectRef, Table, lock};
use crate::abi::{self, DATATYPE_NAMES, Handle, MPI_BYTE, MPI_Datatype, MPI_ERR_TYPE};
use crate::boundary::{Argument, Result, fail};

pub static DERIVED: Table<MPI_Datatype, TypeObject> = Table::new();

/// A datatype that may not have been committed.
pub type Type = ObjectRef<TypeObject>;

pub struct TypeObject {
    datatype: Datatype,
    committed: AtomicBool,
    /// `None` until the program sets one.
    pub name: Mutex<Option<Vec<u8>>>,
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

/// The index of a primitive in the interface's list of names, if the interface has it.
const fn named(primitive: Primitive) -> Option<usize> {
    let mut index = 0;
    while index < DATATYPE_NAMES.len() {
        // `==` on strings is not const.
        if DATATYPE_NAMES[index].0.eq_ignore_ascii_case(primitive.name()) {
            return Some(index);
        }
        index += 1;
    }
    None
}

/// The predefined datatypes, each at the slot of its handle. A spare slot has the handle of
/// `MPI_BYTE`, whose own slot is another, so no lookup matches it.
struct Predefined {
    objects: [(MPI_Datatype, TypeObject); abi::DATATYPE_SLOTS],
    /// The sizes of those whose arrays have no gaps.
    dense: [(MPI_Datatype, u32); abi::DATATYPE_SLOTS],
}

static PREDEFINED: Predefined = {
    let mut objects =
        [const { (MPI_BYTE, TypeObject::new(Datatype::BYTE, true)) }; abi::DATATYPE_SLOTS];
    let mut dense = [(MPI_BYTE, 0); abi::DATATYPE_SLOTS];
    let mut next = 0;
    while next < Primitive::ALL.len() {
        let primitive = Primitive::ALL[next];
        if let Some(index) = named(primitive) {
            let (handle, slot) = (DATATYPE_NAMES[index].1, abi::slot_of_named(index));
            let entry = (handle, TypeObject::new(Datatype::of(primitive), true));
            mem::forget(mem::replace(&mut objects[slot], entry));
            // Only a pair of unequal parts has padding, and its size is no power of two.
            if primitive.size().is_power_of_two() {
                dense[slot] = (handle, primitive.size() as u32);
            }
        }
        next += 1;
    }
    Predefined { objects, dense }
};

#[inline(always)]
fn predefined(handle: MPI_Datatype) -> Option<Type> {
    let (known, object) = PREDEFINED.objects.get(abi::datatype_slot(handle))?;
    (*known == handle).then(|| ObjectRef::predefined(object))
}

/// The size of a predefined datatype whose arrays have no gaps.
#[inline(always)]
pub fn dense_size(handle: MPI_Datatype) -> Option<usize> {
    let &(known, size) = PREDEFINED.dense.get(abi::datatype_slot(handle))?;
    (known == handle).then_some(size as usize)
}

pub fn handle_of(primitive: Primitive) -> MPI_Datatype {
    named(primitive).map_or(MPI_Datatype::NULL, |index| DATATYPE_NAMES[index].1)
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
