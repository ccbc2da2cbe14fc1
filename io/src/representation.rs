//! Data representations (MPI 4.1, 14.5): how many bytes a type takes in a file, and what they hold.

use std::collections::HashMap;
use std::sync::Arc;

use oxmpi_core::{Buffer, ErrorKind, Result};
use oxmpi_datatype::{Datatype, Primitive, Recipe};

use crate::error::refuse;
use crate::memory::Direction;
use crate::scratch;

/// The deepest nesting of a type in a view that is not native.
const MAX_DEPTH: usize = 256;

/// A representation of the program's own (MPI 4.1, 14.5.3).
pub trait Conversion: Send + Sync {
    /// The bytes that one item of this type takes in a file.
    fn extent(&self, primitive: Primitive) -> Result<usize>;

    /// Whether data is converted in this direction, and not just copied.
    fn converts(&self, direction: Direction) -> bool;

    /// Converts the first `items` predefined items of `data`, from or to `in_file`.
    /// `datatype_handle` is the [`Access`](crate::Access)'s.
    ///
    /// # Safety
    /// `data` is valid for the direction.
    unsafe fn convert(
        &self,
        direction: Direction,
        data: Buffer<'_>,
        datatype_handle: usize,
        items: usize,
        in_file: &mut [u8],
    ) -> Result<()>;
}

#[derive(Clone)]
pub(crate) enum Representation {
    Native,
    External32,
    Custom(Arc<dyn Conversion>),
}

impl Representation {
    /// `internal` is `native`: all ranks of a job have one format.
    pub fn predefined(name: &[u8]) -> Option<Self> {
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        if is("native") || is("internal") {
            return Some(Self::Native);
        }
        is("external32").then_some(Self::External32)
    }

    pub fn converts(&self, direction: Direction) -> bool {
        match self {
            Self::Native => false,
            Self::External32 => true,
            Self::Custom(conversion) => conversion.converts(direction),
        }
    }

    fn width(&self, primitive: Primitive) -> Result<usize> {
        match self {
            Self::Native => Ok(primitive.size()),
            Self::External32 => Ok(primitive.datatype().external32_len(1)?),
            Self::Custom(conversion) => conversion.extent(primitive),
        }
    }

    /// Where the bytes of `datatype` lie in a file (MPI 4.1, 14.5.1): displacements that count
    /// elements are scaled, those that count bytes are not, and nothing is padded.
    pub fn layout_of(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native => Ok(datatype.clone()),
            _ => self.rebuild(datatype, 0, &mut HashMap::new()),
        }
    }

    /// `known` keeps a type that many fields share from being rebuilt for each.
    fn rebuild(
        &self,
        datatype: &Datatype,
        depth: usize,
        known: &mut HashMap<*const Recipe, Datatype>,
    ) -> Result<Datatype> {
        if let Some(rebuilt) = known.get(&std::ptr::from_ref(datatype.recipe())) {
            return Ok(rebuilt.clone());
        }
        if depth > MAX_DEPTH {
            let cause = format!("only a native view's types may nest more than {MAX_DEPTH} deep");
            return refuse(ErrorKind::Type, cause);
        }
        let mut recipe = datatype.recipe().clone();
        match &mut recipe {
            Recipe::Struct { fields } => {
                for (_, _, field) in fields {
                    *field = self.rebuild(field, depth + 1, known)?;
                }
            }
            Recipe::Dup { old }
            | Recipe::Contiguous { old, .. }
            | Recipe::Vector { old, .. }
            | Recipe::Hvector { old, .. }
            | Recipe::Indexed { old, .. }
            | Recipe::Hindexed { old, .. }
            | Recipe::IndexedBlock { old, .. }
            | Recipe::HindexedBlock { old, .. }
            | Recipe::Subarray { old, .. }
            | Recipe::Darray { old, .. }
            | Recipe::Resized { old, .. } => *old = self.rebuild(old, depth + 1, known)?,
            // A predefined type. The markers of bounds have no data, and stay as they are.
            _ => {
                if let Some(primitive) = datatype.uniform_primitive() {
                    recipe =
                        Recipe::Contiguous { count: self.width(primitive)?, old: Datatype::BYTE };
                }
            }
        }
        let rebuilt = Datatype::new(recipe)?;
        known.insert(datatype.recipe(), rebuilt.clone());
        Ok(rebuilt)
    }

    /// The longest run of whole items at the start of `data` that takes at most `most` bytes in a file.
    fn prefix(&self, data: Buffer<'_>, most: usize) -> Result<Prefix> {
        let mut widths = HashMap::new();
        let mut of_element = |most: usize| -> Result<Prefix> {
            let mut prefix = Prefix::default();
            for (primitive, count) in data.datatype.signature(1) {
                let width = match widths.get(&primitive) {
                    Some(&width) => width,
                    None => *widths.entry(primitive).or_insert(self.width(primitive)?),
                };
                let fit = (most - prefix.in_file).checked_div(width).unwrap_or(count).min(count);
                prefix.add(Prefix { items: 1, in_memory: primitive.size(), in_file: width }, fit);
                if fit < count {
                    break;
                }
            }
            Result::Ok(prefix)
        };
        let (element, mut prefix) = (of_element(usize::MAX)?, Prefix::default());
        let whole = most.checked_div(element.in_file).unwrap_or(data.count).min(data.count);
        prefix.add(element, whole);
        if whole < data.count {
            prefix.add(of_element(most - prefix.in_file)?, 1);
        }
        Ok(prefix)
    }

    /// A buffer for `data` as the file has it: converted for a write, and empty for a read.
    ///
    /// # Safety
    /// For a write, `data` is readable.
    pub unsafe fn stage(
        &self,
        direction: Direction,
        data: Buffer<'_>,
        datatype_handle: usize,
    ) -> Result<Vec<u8>> {
        let all = self.prefix(data, usize::MAX)?;
        let mut staged = scratch::zeros(all.in_file)?;
        // SAFETY: the caller's promise, and the buffer has room for every item.
        unsafe {
            match self {
                _ if direction == Direction::Read || staged.is_empty() => {}
                Self::Custom(conversion) => {
                    conversion.convert(direction, data, datatype_handle, all.items, &mut staged)?;
                }
                _ => {
                    let room = oxmpi_btl::RawBytesMut::new(staged.as_mut_ptr(), staged.len());
                    data.datatype.pack_external32(data.base, data.count, room)?;
                }
            }
        }
        Ok(staged)
    }

    /// Converts the whole items among the first `len` bytes of what [`stage`](Self::stage) gave, and
    /// says how many bytes they take in memory.
    ///
    /// # Safety
    /// `data` is writable, and nothing else uses it.
    pub unsafe fn deliver(
        &self,
        staged: &mut [u8],
        len: usize,
        data: Buffer<'_>,
        datatype_handle: usize,
    ) -> Result<usize> {
        let Prefix { items, in_memory, in_file } = self.prefix(data, len)?;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                _ if items == 0 => {}
                Self::Custom(conversion) => {
                    let read = &mut staged[..in_file];
                    conversion.convert(Direction::Read, data, datatype_handle, items, read)?;
                }
                _ => import(staged, data, in_memory)?,
            }
        }
        Ok(in_memory)
    }
}

#[derive(Clone, Copy, Default)]
struct Prefix {
    items: usize,
    in_memory: usize,
    in_file: usize,
}

impl Prefix {
    fn add(&mut self, other: Self, times: usize) {
        self.items += other.items * times;
        self.in_memory += other.in_memory * times;
        self.in_file += other.in_file * times;
    }
}

/// Converts the first `len` bytes of `data` from external32.
///
/// # Safety
/// `data` is writable, and nothing else uses it.
unsafe fn import(staged: &[u8], data: Buffer<'_>, len: usize) -> Result<()> {
    let Buffer { base, datatype, .. } = data;
    // Only whole elements can be converted, so the rest of the last one is put back afterwards.
    let count = len.div_ceil(datatype.size());
    let mut rest = Box::new_uninit_slice(count * datatype.size() - len);
    // SAFETY: the caller's promise, and all three ranges lie within the data.
    unsafe {
        datatype.layout().pack(base, len, (&mut *rest).into());
        datatype.unpack_external32(staged.into(), base, count)?;
        datatype.layout().unpack(base, len, (&*rest).into());
    }
    Ok(())
}
