//! MPICH's binary interface: its types, its constants and the layout of its handles.

#![allow(non_camel_case_types, reason = "these are C's names")]

mod status;
mod symbols;

use std::ffi::c_int;

pub use constants::*;
pub use status::{MPI_F08_status, MPI_Status};
pub use symbols::{unweighted, weights_empty};

#[allow(dead_code, overflowing_literals, reason = "the header needs them all, as bit patterns")]
mod constants {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

pub type MPI_Aint = isize;
pub type MPI_Count = i64;
pub type MPI_Offset = i64;
pub type MPI_Fint = c_int;
pub type MPI_File = *mut u8;

pub type UserFunction<Count> =
    unsafe extern "C" fn(*mut u8, *mut u8, *mut Count, *mut MPI_Datatype);
pub type MPI_User_function = UserFunction<c_int>;
pub type MPI_User_function_c = UserFunction<MPI_Count>;

/// Takes the owner, the key, the key's state, the value, and places for the copy and a flag.
pub type MPI_Copy_function =
    unsafe extern "C" fn(c_int, c_int, *mut u8, *mut u8, *mut *mut u8, *mut c_int) -> c_int;
pub type MPI_Comm_copy_attr_function = MPI_Copy_function;
pub type MPI_Type_copy_attr_function = MPI_Copy_function;

/// Takes the owner, the key, the value and the key's state.
pub type MPI_Delete_function = unsafe extern "C" fn(c_int, c_int, *mut u8, *mut u8) -> c_int;
pub type MPI_Comm_delete_attr_function = MPI_Delete_function;
pub type MPI_Type_delete_attr_function = MPI_Delete_function;

pub type MPI_Comm_errhandler_function = unsafe extern "C" fn(*mut MPI_Comm, *mut c_int, ...);

pub type MPI_Grequest_query_function = unsafe extern "C" fn(*mut u8, *mut MPI_Status) -> c_int;
pub type MPI_Grequest_free_function = unsafe extern "C" fn(*mut u8) -> c_int;
pub type MPI_Grequest_cancel_function = unsafe extern "C" fn(*mut u8, c_int) -> c_int;

/// The low bits of a handle, which tell objects of one kind apart.
pub const PAYLOAD_BITS: u32 = 26;

/// An integer that stands for an object: two bits that say whether it is null, predefined or made
/// by the program, four for its kind, and the payload.
pub trait Handle: Copy + Eq + Send + Sync + 'static {
    /// The handle of no object.
    const NULL: Self;
    /// What a message calls such an object.
    const NOUN: &str;
    /// The error class for a bad one.
    const CLASS: c_int;

    fn bits(self) -> c_int;

    fn from_bits(bits: c_int) -> Self;

    /// The handle of an object that the program made.
    #[inline]
    fn from_payload(payload: u32) -> Self {
        Self::from_bits(Self::NULL.bits() | (0b11 << 30 | payload) as c_int)
    }

    /// The inverse of [`from_payload`](Self::from_payload).
    #[inline]
    fn payload(self) -> Option<u32> {
        let payload = (self.bits() ^ Self::from_payload(0).bits()) as u32;
        (payload >> PAYLOAD_BITS == 0).then_some(payload)
    }
}

macro_rules! handles {
    ($($name:ident $noun:literal $null:expr, $class:ident;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub c_int);

        impl Handle for $name {
            const NULL: Self = $null;
            const NOUN: &str = $noun;
            const CLASS: c_int = $class;

            #[inline]
            fn bits(self) -> c_int {
                self.0
            }

            #[inline]
            fn from_bits(bits: c_int) -> Self {
                Self(bits)
            }
        }
    )*};
}

handles! {
    MPI_Comm "communicator" MPI_COMM_NULL, MPI_ERR_COMM;
    MPI_Datatype "datatype" MPI_DATATYPE_NULL, MPI_ERR_TYPE;
    MPI_Errhandler "error handler" MPI_ERRHANDLER_NULL, MPI_ERR_ERRHANDLER;
    MPI_Group "group" MPI_GROUP_NULL, MPI_ERR_GROUP;
    MPI_Info "info object" MPI_INFO_NULL, MPI_ERR_INFO;
    MPI_Message "message" MPI_MESSAGE_NULL, MPI_ERR_REQUEST;
    MPI_Op "operation" MPI_OP_NULL, MPI_ERR_OP;
    MPI_Request "request" MPI_REQUEST_NULL, MPI_ERR_REQUEST;
    MPI_Session "session" MPI_SESSION_NULL, MPI_ERR_SESSION;
    MPI_Win "window" MPI_WIN_NULL, MPI_ERR_WIN;
    Keyval "attribute key" Keyval(MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL;
}

/// One more than the highest [`datatype_slot`] of a predefined datatype.
pub const DATATYPE_SLOTS: usize = datatype_slot(MPI_LONG_DOUBLE_INT) + 1;

/// A small number that differs between predefined datatypes. Five pairs have the top bit set, and
/// number their low byte afresh.
#[inline(always)]
pub const fn datatype_slot(handle: MPI_Datatype) -> usize {
    (handle.0 & 0x7f | handle.0 >> 24 & 0x80) as usize
}

/// The size that the handle of a predefined datatype holds, as all but those of padded pairs do.
#[inline(always)]
pub fn size_in_handle(handle: MPI_Datatype) -> Option<usize> {
    (handle.0 >= 0).then_some((handle.0 >> 8 & 0xff) as usize)
}

pub const fn datatype_named(name: &str) -> Option<MPI_Datatype> {
    let mut rest = DATATYPE_NAMES;
    while let [(known, handle), others @ ..] = rest {
        // `==` on strings is not const.
        if known.eq_ignore_ascii_case(name) {
            return Some(*handle);
        }
        rest = others;
    }
    None
}
