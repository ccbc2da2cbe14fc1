//! What every kind of handle can do, whatever its encoding.

use std::ffi::c_int;

use super::constants::*;
use super::encoding::{Encoding, PAYLOAD_BITS};

/// Where Fortran's handles are numbered apart from C's, those of the program's objects start here.
const FIRST_IN_FORTRAN: MPI_Fint = 1 << PAYLOAD_BITS;

/// A value that stands for an object.
pub trait Handle: Copy + Eq + Send + Sync + 'static {
    /// The handle of no object.
    const NULL: Self;
    /// What a message calls such an object.
    const NOUN: &str;
    /// The error class for a bad one.
    const CLASS: c_int;

    /// The handle as a number, whose low bits are any payload.
    fn word(self) -> usize;

    fn from_word(word: usize) -> Self;

    /// The handle of an object that the program made.
    fn from_payload(payload: u32) -> Self;

    /// The inverse of [`from_payload`](Self::from_payload).
    #[inline(always)]
    fn payload(self) -> Option<u32> {
        let payload = self.word() ^ Self::from_payload(0).word();
        (payload >> PAYLOAD_BITS == 0).then_some(payload as u32)
    }

    /// `MPI_Comm_c2f` and its kin (MPI 4.1, section 19.3.4). An invalid handle stays invalid.
    fn to_fortran(self) -> MPI_Fint;

    /// `MPI_Comm_f2c` and its kin.
    fn from_fortran(handle: MPI_Fint) -> Self;
}

fn number_in_fortran<H: Handle>(handle: H, predefined: &[(H, MPI_Fint)]) -> MPI_Fint {
    match handle.payload() {
        Some(payload) => FIRST_IN_FORTRAN + payload.cast_signed(),
        None => predefined.iter().find(|known| known.0 == handle).map_or(-1, |known| known.1),
    }
}

#[inline(always)]
fn numbered_in_fortran<H: Handle>(number: MPI_Fint, predefined: fn(MPI_Fint) -> Option<H>) -> H {
    if number >> PAYLOAD_BITS == 1 {
        return H::from_payload((number - FIRST_IN_FORTRAN).cast_unsigned());
    }
    predefined(number).unwrap_or(H::from_word(usize::MAX))
}

/// The key of an attribute, which is an `int` in every interface.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Keyval(pub c_int);

impl Handle for Keyval {
    const NULL: Self = Self(MPI_KEYVAL_INVALID);
    const NOUN: &str = "attribute key";
    const CLASS: c_int = MPI_ERR_KEYVAL;

    fn word(self) -> usize {
        self.0.word()
    }

    fn from_word(word: usize) -> Self {
        Self(Encoding::from_word(word))
    }

    /// No interface has a predefined or invalid key in this range.
    fn from_payload(payload: u32) -> Self {
        Self((0xe400_0000 | payload).cast_signed())
    }

    fn to_fortran(self) -> MPI_Fint {
        self.0
    }

    fn from_fortran(handle: MPI_Fint) -> Self {
        Self(handle)
    }
}

macro_rules! handles {
    ($($name:ident $noun:literal $null:expr, $class:ident;)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names, reason = "C's names")]
        enum Kind { $($name),* }

        $(impl Handle for $name {
            const NULL: Self = $null;
            const NOUN: &str = $noun;
            const CLASS: c_int = $class;

            #[inline(always)]
            fn word(self) -> usize {
                self.0.word()
            }

            #[inline(always)]
            fn from_word(word: usize) -> Self {
                Self(Encoding::from_word(word))
            }

            #[inline(always)]
            fn from_payload(payload: u32) -> Self {
                Self::from_word(Encoding::prefix(Self::NULL.0, Kind::$name as u8) | payload as usize)
            }

            #[inline]
            fn to_fortran(self) -> MPI_Fint {
                self.0.as_fortran().unwrap_or_else(|| number_in_fortran(self, Self::PREDEFINED))
            }

            #[inline]
            fn from_fortran(handle: MPI_Fint) -> Self {
                let same = Encoding::from_fortran(handle);
                same.map_or_else(|| numbered_in_fortran(handle, Self::predefined), Self)
            }
        })*
    };
}

handles! {
    MPI_Comm "communicator" MPI_COMM_NULL, MPI_ERR_COMM;
    MPI_Datatype "datatype" MPI_DATATYPE_NULL, MPI_ERR_TYPE;
    MPI_Errhandler "error handler" MPI_ERRHANDLER_NULL, MPI_ERR_ERRHANDLER;
    MPI_File "file" MPI_FILE_NULL, MPI_ERR_FILE;
    MPI_Group "group" MPI_GROUP_NULL, MPI_ERR_GROUP;
    MPI_Info "info object" MPI_INFO_NULL, MPI_ERR_INFO;
    MPI_Message "message" MPI_MESSAGE_NULL, MPI_ERR_REQUEST;
    MPI_Op "operation" MPI_OP_NULL, MPI_ERR_OP;
    MPI_Request "request" MPI_REQUEST_NULL, MPI_ERR_REQUEST;
    MPI_Session "session" MPI_SESSION_NULL, MPI_ERR_SESSION;
    MPI_Win "window" MPI_WIN_NULL, MPI_ERR_WIN;
}
