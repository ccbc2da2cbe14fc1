//! The program's own data representations (MPI 4.1, section 14.5.3).

use std::ffi::c_int;
use std::sync::Arc;

use oxmpi_core::{Buffer, Error, ErrorKind};
use oxmpi_datatype::Primitive;
use oxmpi_io::{Conversion, Direction};

use crate::abi::*;
use crate::boundary::{Number, Result, Text, fail};
use crate::objects::{datatype, process};

/// `MPI_Datarep_conversion_function` and its large-count form.
type Function<Count> = unsafe extern "C-unwind" fn(
    *mut u8,
    MPI_Datatype,
    Count,
    *mut u8,
    MPI_Offset,
    *mut u8,
) -> c_int;

struct Callbacks<Count> {
    read: Option<Function<Count>>,
    write: Option<Function<Count>>,
    extent: MPI_Datarep_extent_function,
    state: usize,
}

pub fn register_datarep<Count: Number>(
    name: Text,
    read: Option<Function<Count>>,
    write: Option<Function<Count>>,
    extent: Option<MPI_Datarep_extent_function>,
    state: *mut u8,
) -> Result {
    let Some(extent) = extent else { fail!(MPI_ERR_ARG, "the extent function is a null pointer") };
    if !(1..MPI_MAX_DATAREP_STRING as usize).contains(&name.len()) {
        fail!(MPI_ERR_ARG, "the name must have from 1 to {} bytes", MPI_MAX_DATAREP_STRING - 1);
    }
    let callbacks = Callbacks { read, write, extent, state: state.expose_provenance() };
    Ok(process::running()?.files.register(name, Arc::new(callbacks))?)
}

fn failed<T>(cause: String) -> oxmpi_core::Result<T> {
    Err(Error::new(ErrorKind::Encoding, cause))
}

impl<Count> Callbacks<Count> {
    fn function(&self, direction: Direction) -> Option<Function<Count>> {
        if direction == Direction::Read { self.read } else { self.write }
    }

    fn state(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.state)
    }
}

impl<Count: Number> Conversion for Callbacks<Count> {
    fn extent(&self, primitive: Primitive) -> oxmpi_core::Result<usize> {
        let mut extent = 0;
        // SAFETY: the program gave this function for this purpose.
        let code =
            unsafe { (self.extent)(datatype::handle_of(primitive), &raw mut extent, self.state()) };
        if code != MPI_SUCCESS || !(1..=c_int::MAX as MPI_Aint).contains(&extent) {
            let name = primitive.name();
            return failed(format!(
                "the extent function gave {extent} for {name}, with code {code}"
            ));
        }
        Ok(extent as usize)
    }

    fn converts(&self, direction: Direction) -> bool {
        self.function(direction).is_some()
    }

    unsafe fn convert(
        &self,
        direction: Direction,
        data: Buffer<'_>,
        datatype_handle: usize,
        items: usize,
        in_file: &mut [u8],
    ) -> oxmpi_core::Result<()> {
        let (Some(function), Ok(count)) = (self.function(direction), Count::try_from(items)) else {
            return failed(format!("{items} items are too many: use MPI_Register_datarep_c"));
        };
        // The program may have freed the datatype since it started a nonblocking read.
        let given = MPI_Datatype::from_word(datatype_handle);
        let is_live = datatype::get(given).is_ok_and(|known| **known == *data.datatype);
        let handle = match if is_live { Ok(given) } else { datatype::handle_for(data.datatype) } {
            Ok(handle) => handle,
            Err(failure) => return failed(failure.message().into()),
        };
        // SAFETY: the program gave this function for this purpose, and the caller vouches for the data.
        let code =
            unsafe { function(data.base, handle, count, in_file.as_mut_ptr(), 0, self.state()) };
        if !is_live {
            drop(datatype::DERIVED.remove(handle));
        }
        if code != MPI_SUCCESS {
            return failed(format!("the conversion function failed with code {code}"));
        }
        Ok(())
    }
}
