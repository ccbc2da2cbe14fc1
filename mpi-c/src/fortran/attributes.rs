//! Attributes, whose values are integers in Fortran (MPI 4.1, sections 7.7 and 19.3.7).

use std::ffi::c_int;
use std::marker::PhantomData;

use oxmpi_core::{AttributeCallbacks, AttributeValue};

use super::arguments::{Address, give, handle, value};
use super::callbacks::{procedure, run};
use crate::abi::*;
use crate::boundary::{Owner, accept};
use crate::exports::{MPI_Comm_get_attr, MPI_Win_get_attr};
use crate::objects::keyval::{self, Key, Stored, Value, returned, unwrap};
use crate::objects::window::Window;
use crate::objects::{comm, datatype};

/// An integer that holds an attribute.
trait Word: Copy + Default + Send + Sync + 'static {
    fn cut(value: MPI_Aint) -> Self;
    fn stored(self) -> Stored;
}

impl Word for MPI_Aint {
    fn cut(value: MPI_Aint) -> Self {
        value
    }

    fn stored(self) -> Stored {
        Stored::Address(self)
    }
}

impl Word for MPI_Fint {
    fn cut(value: MPI_Aint) -> Self {
        value as Self
    }

    fn stored(self) -> Stored {
        Stored::Integer(self)
    }
}

type CopyProcedure<W> = unsafe extern "C-unwind" fn(
    &mut MPI_Fint,
    &mut c_int,
    &mut W,
    &mut W,
    &mut W,
    &mut c_int,
    &mut c_int,
);
type DeleteProcedure<W> =
    unsafe extern "C-unwind" fn(&mut MPI_Fint, &mut c_int, &mut W, &mut W, &mut c_int);

struct Callbacks<H, W> {
    copy: Option<CopyProcedure<W>>,
    delete: Option<DeleteProcedure<W>>,
    state: W,
    owners: PhantomData<H>,
}

impl<H: Handle, W: Word> Callbacks<H, W> {
    /// The owner, the key, the state and the value.
    fn arguments(&self, owner: usize, Value { key, stored }: &Value) -> (MPI_Fint, c_int, W, W) {
        (H::from_word(owner).to_fortran(), key.number(), self.state, W::cut(stored.in_fortran()))
    }
}

impl<H: Handle, W: Word> AttributeCallbacks for Callbacks<H, W> {
    fn copy(
        &self,
        owner: usize,
        old: &AttributeValue,
    ) -> oxmpi_core::Result<Option<AttributeValue>> {
        let Some(callback) = self.copy else { return Ok(None) };
        let (mut owner, mut key, mut state, mut value) = self.arguments(owner, unwrap(old));
        let (mut copy, mut kept, mut code) = (W::default(), 0, MPI_SUCCESS);
        // SAFETY: the program gave this procedure as a copy callback.
        unsafe {
            callback(&mut owner, &mut key, &mut state, &mut value, &mut copy, &mut kept, &mut code)
        };
        returned(code, "an attribute's copy callback")?;
        Ok((kept != 0).then(|| unwrap(old).key.wrap(copy.stored())))
    }

    fn delete(&self, owner: usize, old: &AttributeValue) -> oxmpi_core::Result<()> {
        let Some(callback) = self.delete else { return Ok(()) };
        let ((mut owner, mut key, mut state, mut value), mut code) =
            (self.arguments(owner, unwrap(old)), MPI_SUCCESS);
        // SAFETY: the program gave this procedure as a delete callback.
        unsafe { callback(&mut owner, &mut key, &mut value, &mut state, &mut code) };
        returned(code, "an attribute's delete callback")
    }
}

/// A predefined attribute, for which C gets a pointer. MPICH's keys are one higher in Fortran.
unsafe fn predefined<H>(
    owner: H,
    key: c_int,
    keys: &[c_int],
    get: extern "C-unwind" fn(H, c_int, *mut *mut u8, *mut c_int) -> c_int,
) -> Option<(c_int, Option<MPI_Aint>)> {
    let &key = [key, key.wrapping_sub(1)].iter().find(|it| keys.contains(it))?;
    let (mut pointer, mut is_found) = (std::ptr::null_mut(), 0);
    let code = get(owner, key, &raw mut pointer, &raw mut is_found);
    // SAFETY: that is what C gets for each of these keys.
    let read = || unsafe {
        match key {
            MPI_WIN_BASE => pointer.addr() as MPI_Aint,
            MPI_WIN_SIZE => value(pointer),
            _ => value::<c_int>(pointer) as MPI_Aint,
        }
    };
    Some((code, (is_found != 0).then(read)))
}

const COMM_KEYS: &[c_int] = &[
    MPI_TAG_UB,
    MPI_HOST,
    MPI_IO,
    MPI_WTIME_IS_GLOBAL,
    MPI_UNIVERSE_SIZE,
    MPI_LASTUSEDCODE,
    MPI_APPNUM,
];
const WIN_KEYS: &[c_int] =
    &[MPI_WIN_BASE, MPI_WIN_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL];

macro_rules! attributes {
    ($(
        $kind:ty, $word:ty, |$it:ident, $key:ident| $owner:expr, $attributes:expr, $predefined:expr,
        $create:ident $create_name:literal, $set:ident $set_name:literal, $get:ident $get_name:literal;
    )*) => {$(
        pub unsafe fn $create(copy: Address, delete: Address, new: Address, state: Address) -> c_int {
            // SAFETY: see the module.
            run($create_name, Owner::Comm(MPI_COMM_NULL), || unsafe {
                let (copy, delete, state) = (procedure(copy), procedure(delete), value(state));
                let callbacks = Callbacks::<$kind, $word> { copy, delete, state, owners: PhantomData };
                keyval::insert::<$kind>(callbacks).map(|key| give(new, key))
            })
        }

        pub unsafe fn $set(owner: Address, key: Address, new: Address) -> c_int {
            // SAFETY: see the module.
            let ($it, key, new) = unsafe { (handle::<$kind>(owner), value(key), value::<$word>(new)) };
            run($set_name, $owner, || Key::find::<$kind>(key)?.store($attributes, $it, new.stored()))
        }

        pub unsafe fn $get(owner: Address, key: Address, place: Address, flag: Address) -> c_int {
            // SAFETY: see the module.
            unsafe {
                let ($it, $key, mut stored) = (handle::<$kind>(owner), value::<c_int>(key), None);
                let (code, found) = $predefined.unwrap_or_else(|| {
                    let code = run($get_name, $owner, || {
                        stored = Key::find::<$kind>($key)?.stored($attributes);
                        Ok(())
                    });
                    (code, stored.map(Stored::in_fortran))
                });
                found.into_iter().for_each(|it| give(place, <$word>::cut(it)));
                give(flag, c_int::from(found.is_some()));
                code
            }
        }
    )*};
}

attributes! {
    MPI_Comm, MPI_Aint, |it, key| Owner::Comm(it), comm::get(it)?.attributes(),
    predefined(it, key, COMM_KEYS, MPI_Comm_get_attr::call),
    comm_create_keyval "MPI_Comm_create_keyval", comm_set_attr "MPI_Comm_set_attr", comm_get_attr "MPI_Comm_get_attr";

    MPI_Comm, MPI_Fint, |it, key| Owner::Comm(it), comm::get(it)?.attributes(),
    predefined(it, key, COMM_KEYS, MPI_Comm_get_attr::call),
    keyval_create "MPI_Keyval_create", attr_put "MPI_Attr_put", attr_get "MPI_Attr_get";

    MPI_Datatype, MPI_Aint, |it, key| Owner::Comm(MPI_COMM_NULL), &datatype::get(it)?.attributes,
    Option::<(c_int, Option<MPI_Aint>)>::None,
    type_create_keyval "MPI_Type_create_keyval", type_set_attr "MPI_Type_set_attr", type_get_attr "MPI_Type_get_attr";

    MPI_Win, MPI_Aint, |it, key| Owner::Win(it), accept::<_, Window>(it, "win")?.attributes(),
    predefined(it, key, WIN_KEYS, MPI_Win_get_attr::call),
    win_create_keyval "MPI_Win_create_keyval", win_set_attr "MPI_Win_set_attr", win_get_attr "MPI_Win_get_attr";
}
