//! The binary interface that this library is built for, as the rest of the layer sees it.
//!
//! The build script generates its constants and its types of handle. Code may assume nothing of
//! their values. A predefined handle can be an address, so it is compared with `==`, not matched.
//!
//! The module `crate::interface` supplies the rest:
//!
//! | Item | Contract |
//! |---|---|
//! | `MPI_Status` | Has `source`, `tag` and `error`; `new`, `bytes` and `cancelled`; and the layout of Fortran's statuses. |
//! | `datatype_slot(handle)` | Differs between predefined datatypes. It may be anything for other handles. |
//! | `slot_of_named(index)` | That number at compile time, for an entry of `DATATYPE_NAMES`. It is below `DATATYPE_SLOTS`. |
//! | `STANDARD_ABI` | The version of the standard's interface, if it is that. |
//! | `OTHER_SPLITS` | Its own types of split. One with no `SplitType` keeps all ranks together. |
//! | `initialize()` | Runs in `MPI_Init`. |
//! | `all_handles()` | The value of `MPI_T_PVAR_ALL_HANDLES`. |
//! | `unweighted()`, `weights_empty()` | The values of `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY`. |

mod callbacks;
mod constants;
mod encoding;
mod handle;
mod status;

pub use callbacks::*;
pub use constants::*;
pub use encoding::PAYLOAD_BITS;
pub use handle::{Handle, Keyval};
pub use status::{MPI_F08_status, translate_tag};

pub use crate::interface::{
    DATATYPE_SLOTS, MPI_Status, OTHER_SPLITS, STANDARD_ABI, datatype_slot, slot_of_named,
    unweighted, weights_empty,
};
