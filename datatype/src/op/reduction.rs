//! An operation, and how it is checked against a datatype and applied to buffers.

use std::fmt;
use std::sync::Arc;

use oxmpi_btl::{COMBINE_UNIT, Combine, RawBytes};

use super::builtin::{Builtin, with_builtins};
use super::table;
use crate::error::{Error, ErrorKind, Result};
use crate::pack::StagingBuffer;
use crate::{Datatype, Primitive};

/// An associative operation that combines two buffers, element by element.
///
/// The predefined ones apply to the types that MPI lists, and to derived types whose data is all
/// of one such type. They give the same bits on every CPU, at every length and with their operands
/// in either order: integers wrap, there is one NaN, which wins a minimum or maximum, and -0 is
/// less than +0.
#[derive(Clone)]
pub struct Op(Kind);

#[derive(Clone)]
enum Kind {
    Builtin(Builtin),
    User { commutative: bool, function: Arc<Function> },
}

type Function = dyn Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync;

const USER: &str = "a user's operation";

macro_rules! constants {
    ($($(#[$doc:meta])* $constant:ident = $variant:ident;)*) => {
        impl Op {
            $($(#[$doc])* pub const $constant: Self = Self(Kind::Builtin(Builtin::$variant));)*

            /// The predefined operations, in the order of their ids, which start at 1.
            pub const PREDEFINED: &[Self] = &[$(Self::$constant),*];
        }
    };
}

with_builtins!(constants);

impl Op {
    /// An operation that calls `function` with the arguments of [`apply`](Self::apply).
    pub fn user(
        commutative: bool,
        function: impl Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::User { commutative, function: Arc::new(function) })
    }

    /// Whether its operands may be swapped.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.0 {
            Kind::Builtin(op) => !matches!(op, Builtin::Replace | Builtin::NoOp),
            Kind::User { commutative, .. } => commutative,
        }
    }

    /// Whether it calls a function of the program's.
    pub fn is_user(&self) -> bool {
        matches!(self.0, Kind::User { .. })
    }

    /// A number from 1 to 15 that is the same in every process. Users' operations all have 15.
    #[inline]
    pub fn id(&self) -> u8 {
        match self.0 {
            Kind::Builtin(op) => op as u8 + 1,
            Kind::User { .. } => Builtin::ALL.len() as u8 + 1,
        }
    }

    /// What to call it in a message.
    pub fn name(&self) -> &'static str {
        Self::name_of(self.id())
    }

    /// What to call the operation with this [`id`](Self::id).
    pub fn name_of(id: u8) -> &'static str {
        match usize::from(id).checked_sub(1) {
            Some(index) => Builtin::NAMES.get(index).unwrap_or(&USER),
            None => "no operation",
        }
    }

    /// Refuses a datatype that it does not apply to.
    #[inline]
    pub fn check(&self, datatype: &Datatype) -> Result<()> {
        match self.0 {
            Kind::Builtin(op) if self.kernel(datatype).is_none() => {
                Err(self.not_applicable(op, datatype))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn not_applicable(&self, op: Builtin, datatype: &Datatype) -> Error {
        use Builtin::*;
        let domain = match op {
            Max | Min => "integers and reals",
            Sum | Prod => "integers, reals and complex numbers",
            Land | Lor => "integers and truth values",
            Lxor => "integers, truth values and reals of 32 bits or more",
            Band | Bor | Bxor => "integers and bytes",
            Minloc | Maxloc => "pair types, such as MPI_DOUBLE_INT",
            Replace | NoOp => "one-sided communication",
        };
        let message = format!("{} does not apply to {datatype}: it is for {domain}", self.name());
        Error::new(ErrorKind::Operation, message)
    }

    /// The kernel for packed data, and the type of that data.
    #[inline]
    fn kernel(&self, datatype: &Datatype) -> Option<(Combine, Primitive)> {
        let Kind::Builtin(op) = self.0 else { return None };
        let primitive = datatype.uniform_primitive()?;
        Some((table::kernel(op, primitive)?, primitive))
    }

    /// Its kernel for packed elements of `primitive`, if it is predefined and applies to them.
    #[inline]
    pub fn packed_kernel(&self, primitive: Primitive) -> Option<Combine> {
        let Kind::Builtin(op) = self.0 else { return None };
        table::kernel(op, primitive)
    }

    /// Its kernel, if it is predefined and arrays of `datatype` are one run that starts at their
    /// base, of elements whose size divides [`COMBINE_UNIT`].
    #[inline]
    pub fn combine(&self, datatype: &Datatype) -> Option<Combine> {
        let (kernel, primitive) = self.kernel(datatype)?;
        let size = primitive.datatype().size();
        let divides = size.is_power_of_two() && size <= COMBINE_UNIT;
        (divides && datatype.contiguous_at(usize::MAX) == Some(0)).then_some(kernel)
    }

    /// Sets each of `count` elements at `right_and_out` to `left ∘ right`. A predefined operation
    /// touches no byte between the data.
    ///
    /// # Safety
    /// Both buffers hold that many initialised elements, and do not overlap. The second is
    /// writable, and nothing else uses it.
    ///
    /// # Panics
    /// If [`check`](Self::check) refuses the datatype.
    #[inline]
    pub unsafe fn apply(
        &self,
        left: *const u8,
        right_and_out: *mut u8,
        count: usize,
        datatype: &Datatype,
    ) {
        if let Kind::User { function, .. } = &self.0 {
            return function(left, right_and_out, count, datatype);
        }
        let (kernel, primitive) = self.kernel(datatype).expect("the operation was checked");
        let len = count * datatype.size();
        // SAFETY: the caller vouches for `len` bytes of data, which are whole elements.
        unsafe {
            match datatype.contiguous_at(count) {
                _ if len == 0 => {}
                Some(at) => {
                    let out = right_and_out.wrapping_offset(at);
                    kernel(left.wrapping_offset(at), out, out, len);
                }
                None => apply_scattered(kernel, primitive, left, right_and_out, len, datatype),
            }
        }
    }
}

/// Packs a piece of each operand, combines them, and unpacks the result.
#[inline(never)]
unsafe fn apply_scattered(
    kernel: Combine,
    primitive: Primitive,
    left: *const u8,
    right: *mut u8,
    len: usize,
    datatype: &Datatype,
) {
    let (mut lefts, mut rights) = (StagingBuffer::new(), StagingBuffer::new());
    let most = StagingBuffer::LEN - StagingBuffer::LEN % primitive.size();
    for offset in (0..len).step_by(most) {
        let piece = most.min(len - offset);
        // SAFETY: the piece is whole elements, within the data that the caller vouches for.
        unsafe {
            let out = rights.fill(datatype, right, offset, piece);
            kernel(lefts.fill(datatype, left, offset, piece), out, out, piece);
            datatype.layout().unpack(right, offset, RawBytes::new(out, piece));
        }
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
