//! MPI datatypes and reduction kernels for oxmpi.
//!
//! A [`Datatype`] says where data lies in memory. Building one compiles it to a copy plan, which
//! packs or unpacks any range of the data's bytes, so a message can be cut into frames anywhere.
//! An [`Op`] combines two buffers, element by element.
//!
//! ```
//! use std::mem::MaybeUninit;
//! use oxmpi_datatype::{Datatype, Primitive};
//!
//! let matrix = [[1_u8, 2, 3], [4, 5, 6]];
//! let column = Datatype::of(Primitive::Uint8).vector(2, 1, 3)?;
//! assert_eq!((column.size(), column.extent()), (2, 4));
//!
//! let mut packed = [MaybeUninit::new(0); 2];
//! // SAFETY: the column that starts at the second element lies within the matrix.
//! unsafe { column.pack(matrix.as_flattened()[1..].as_ptr(), 1, packed.as_mut_slice().into()) }?;
//! // SAFETY: every byte was initialised.
//! assert_eq!(packed.map(|byte| unsafe { byte.assume_init() }), [2, 5]);
//! # Ok::<(), oxmpi_datatype::Error>(())
//! ```

mod array;
mod constructors;
mod datatype;
mod error;
mod external32;
mod fortran;
mod number;
mod number_kind;
mod op;
mod pack;
mod plan;
mod primitive;
mod queries;
mod shape;
mod shared;
mod signature;
mod tail;
mod type_map;

pub use array::{DistributedAxis, Distribution, Order, SubarrayAxis};
pub use datatype::{Datatype, Recipe};
pub use error::{Error, ErrorKind, Result};
pub use fortran::FortranKind;
pub use number_kind::NumberKind;
pub use op::Op;
pub use pack::copy;
pub use plan::{Run, RunLayout};
pub use primitive::Primitive;
pub use tail::Tail;

const _: () = assert!(usize::BITS == 64, "the predefined types are those of a 64-bit system");
