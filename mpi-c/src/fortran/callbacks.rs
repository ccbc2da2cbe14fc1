//! The calls that take a program's procedures, but for attributes.

use std::ffi::{CStr, c_int};

use super::arguments::{Address, Handles, give, in_string, value};
use crate::abi::*;
use crate::boundary::{self, Callback, Language, Owner, Result, fail};
use crate::exports::{MPI_Grequest_start, MPI_Register_datarep_c};
use crate::objects::errhandler;
use crate::objects::op::{self, Function, UserOp};

/// Runs a body as a C function's is run.
pub fn run(function: &'static str, owner: Owner, body: impl FnOnce() -> Result) -> c_int {
    boundary::guard(function, body)
        .map_or_else(|it| boundary::raise(function, Some(owner), it), |()| MPI_SUCCESS)
}

/// `F` is a function pointer.
pub unsafe fn procedure<F>(argument: Address) -> Option<F> {
    const { assert!(size_of::<Option<F>>() == size_of::<Address>()) };
    // SAFETY: see the module.
    unsafe { std::mem::transmute_copy(&argument) }
}

unsafe fn create<F, H: Handle>(
    name: &'static str,
    function: Address,
    new: Address,
    insert: impl FnOnce(F) -> Result<H>,
) -> c_int {
    // SAFETY: see the module.
    run(name, Owner::Comm(MPI_COMM_NULL), || unsafe {
        let Some(function) = procedure(function) else {
            fail!(MPI_ERR_ARG, "the procedure is null")
        };
        insert(function).map(|handle| give(new, handle.to_fortran()))
    })
}

macro_rules! error_handlers {
    ($($body:ident $name:literal $kind:ident;)*) => {$(
        pub unsafe fn $body(function: Address, new: Address) -> c_int {
            // SAFETY: see the module.
            unsafe { create($name, function, new, |it| errhandler::insert(Callback::$kind(it, Language::Fortran))) }
        }
    )*};
}

error_handlers! {
    comm_create_errhandler "MPI_Comm_create_errhandler" Comm;
    errhandler_create "MPI_Errhandler_create" Comm;
    file_create_errhandler "MPI_File_create_errhandler" File;
    session_create_errhandler "MPI_Session_create_errhandler" Session;
    win_create_errhandler "MPI_Win_create_errhandler" Win;
}

macro_rules! operations {
    ($($body:ident $name:literal $kind:ident;)*) => {$(
        #[allow(dead_code, reason = "Open MPI has no large counts")]
        pub unsafe fn $body(function: Address, commute: Address, new: Address) -> c_int {
            // SAFETY: see the module.
            unsafe {
                let (commutative, language) = (value::<c_int>(commute) != 0, Language::Fortran);
                create($name, function, new, |it| op::insert(UserOp { commutative, language, function: Function::$kind(it) }))
            }
        }
    )*};
}

operations! {
    op_create "MPI_Op_create" Ordinary;
    op_create_c "MPI_Op_create_c" Large;
}

/// The state of a generalized request in C. Its callbacks get the program's own variable.
struct Generalized {
    query: unsafe extern "C-unwind" fn(Address, *mut MPI_Status, &mut c_int),
    free: unsafe extern "C-unwind" fn(Address, &mut c_int),
    cancel: unsafe extern "C-unwind" fn(Address, &mut c_int, &mut c_int),
    state: Address,
}

fn code_of(call: impl FnOnce(&mut c_int)) -> c_int {
    let mut code = MPI_SUCCESS;
    call(&mut code);
    code
}

pub unsafe fn grequest_start(
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
    new: Address,
) -> c_int {
    unsafe extern "C-unwind" fn on_query(boxed: *mut u8, status: *mut MPI_Status) -> c_int {
        // SAFETY: the box lives until `on_free`, and has the program's procedures.
        unsafe {
            let it = &*boxed.cast::<Generalized>();
            code_of(|code| (it.query)(it.state, status, code))
        }
    }
    unsafe extern "C-unwind" fn on_cancel(boxed: *mut u8, mut is_complete: c_int) -> c_int {
        // SAFETY: as above.
        unsafe {
            let it = &*boxed.cast::<Generalized>();
            code_of(|code| (it.cancel)(it.state, &mut is_complete, code))
        }
    }
    unsafe extern "C-unwind" fn on_free(boxed: *mut u8) -> c_int {
        // SAFETY: as above, and this is the last callback.
        unsafe {
            let it = Box::from_raw(boxed.cast::<Generalized>());
            code_of(|code| (it.free)(it.state, code))
        }
    }
    // SAFETY: see the module.
    unsafe {
        let (Some(query), Some(free), Some(cancel)) =
            (procedure(query), procedure(free), procedure(cancel))
        else {
            return run("MPI_Grequest_start", Owner::Comm(MPI_COMM_NULL), || {
                fail!(MPI_ERR_ARG, "a procedure is null")
            });
        };
        let boxed = Box::into_raw(Box::new(Generalized { query, free, cancel, state })).cast();
        MPI_Grequest_start::call(
            Some(on_query),
            Some(on_free),
            Some(on_cancel),
            boxed,
            Handles::new(new, || 1, false).start(),
        )
    }
}

type Conversion = unsafe extern "C-unwind" fn(
    *mut u8,
    &mut MPI_Fint,
    Address,
    *mut u8,
    &mut MPI_Offset,
    &mut MPI_Aint,
    &mut c_int,
);

/// The state of a data representation in C, which lasts as long as the process.
struct Representation {
    /// For reading, and for writing.
    conversions: [Option<Conversion>; 2],
    extent: unsafe extern "C-unwind" fn(&mut MPI_Fint, *mut MPI_Aint, &mut MPI_Aint, &mut c_int),
    state: MPI_Aint,
    has_large_counts: bool,
}

unsafe extern "C-unwind" fn convert<const WRITES: usize>(
    data: *mut u8,
    datatype: MPI_Datatype,
    mut count: MPI_Count,
    in_file: *mut u8,
    mut position: MPI_Offset,
    state: *mut u8,
) -> c_int {
    // SAFETY: it is the state that was registered, with the program's procedures.
    unsafe {
        let it = &*state.cast::<Representation>();
        let (mut short, mut state) = (count as c_int, it.state);
        let Some(conversion) =
            it.conversions[WRITES].filter(|_| it.has_large_counts || count == short.into())
        else {
            return MPI_ERR_COUNT;
        };
        let count =
            if it.has_large_counts { (&raw mut count).cast() } else { (&raw mut short).cast() };
        code_of(|code| {
            conversion(
                data,
                &mut datatype.to_fortran(),
                count,
                in_file,
                &mut position,
                &mut state,
                code,
            )
        })
    }
}

unsafe extern "C-unwind" fn extent_in_file(
    datatype: MPI_Datatype,
    extent: *mut MPI_Aint,
    state: *mut u8,
) -> c_int {
    // SAFETY: as above.
    unsafe {
        let it = &*state.cast::<Representation>();
        code_of(|code| (it.extent)(&mut datatype.to_fortran(), extent, &mut { it.state }, code))
    }
}

/// The address that a program has for an export may lie in the program itself, so the loader is asked.
fn is_null_conversion(argument: Address) -> bool {
    const NAMES: [&CStr; 4] = [
        c"mpi_conversion_fn_null_",
        c"mpi_conversion_fn_null_c_",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
    ];
    // SAFETY: the names are terminated.
    NAMES
        .iter()
        .any(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } == argument.cast())
}

unsafe fn register(
    name: Vec<u8>,
    [read, write, extent, state]: [Address; 4],
    has_large_counts: bool,
) -> c_int {
    // SAFETY: see the module.
    unsafe {
        let Some(extent) = procedure(extent) else { return MPI_ERR_ARG };
        let conversions = [read, write].map(|it| procedure(it).filter(|_| !is_null_conversion(it)));
        let state =
            Box::new(Representation { conversions, extent, state: value(state), has_large_counts });
        let (read, write) =
            (conversions[0].map(|_| convert::<0> as _), conversions[1].map(|_| convert::<1> as _));
        MPI_Register_datarep_c::call(
            name.as_ptr().cast(),
            read,
            write,
            Some(extent_in_file),
            Box::into_raw(state).cast(),
        )
    }
}

macro_rules! representations {
    ($($body:ident $has_large_counts:literal;)*) => {$(
        #[allow(dead_code, reason = "Open MPI has no large counts")]
        pub unsafe fn $body(name: Address, read: Address, write: Address, extent: Address, state: Address, length: usize) -> c_int {
            // SAFETY: see the module.
            unsafe { register(in_string(name, length, false), [read, write, extent, state], $has_large_counts) }
        }
    )*};
}

representations! {
    register_datarep false;
    register_datarep_c true;
}
