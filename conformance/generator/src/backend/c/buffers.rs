//! Buffers, datatypes and operations.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use mpi_sys::*;

use super::ffi::{check, int, ints, output};
use crate::layout::{Data, Layout};
use crate::reduction::{Op, Scalar, blend, compose};

unsafe extern "C" {
    safe static GENERATOR_2INT: MPI_Datatype;
    safe static GENERATOR_MINLOC: MPI_Op;
    safe static GENERATOR_MAXLOC: MPI_Op;
    safe static GENERATOR_IN_PLACE: *mut c_void;
}

/// Freed when dropped, unless it is predefined.
pub struct Datatype {
    pub handle: MPI_Datatype,
    is_derived: bool,
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: see the parent module.
            check(unsafe { MPI_Type_free(&mut self.handle) });
        }
    }
}

impl Datatype {
    pub fn of(scalar: Scalar) -> Self {
        // SAFETY: these are constants.
        let handle = unsafe {
            match scalar {
                Scalar::U8 => RSMPI_UINT8_T,
                Scalar::I16 => RSMPI_INT16_T,
                Scalar::I32 => RSMPI_INT32_T,
                Scalar::I64 => RSMPI_INT64_T,
                Scalar::U64 => RSMPI_UINT64_T,
                Scalar::F32 => RSMPI_FLOAT,
                Scalar::F64 => RSMPI_DOUBLE,
                Scalar::Pair => GENERATOR_2INT,
            }
        };
        Self { handle, is_derived: false }
    }

    fn derived(construct: impl FnOnce(*mut MPI_Datatype) -> c_int) -> Self {
        let mut handle = output(construct);
        // SAFETY: see the parent module.
        check(unsafe { MPI_Type_commit(&mut handle) });
        Self { handle, is_derived: true }
    }

    fn new(layout: &Layout) -> Self {
        const ORDER: c_int = MPI_ORDER_C as c_int;
        let bytes = |elements: usize| (elements * size_of::<i32>()) as MPI_Aint;
        if *layout == Layout::Element {
            return Self::of(Scalar::I32);
        }
        // SAFETY: see the parent module. An old type lives until its statement has ended.
        Self::derived(|new| unsafe {
            match layout {
                Layout::Element => unreachable!("it is predefined"),
                Layout::Contiguous(count, old) => {
                    MPI_Type_contiguous(int(*count), Self::new(old).handle, new)
                }
                Layout::Vector { count, len, stride, old } => MPI_Type_vector(
                    int(*count),
                    int(*len),
                    int(*stride),
                    Self::new(old).handle,
                    new,
                ),
                Layout::Indexed(blocks, old) => {
                    let (old, [lens, starts]) = (Self::new(old), lens_and_starts(blocks));
                    MPI_Type_indexed(
                        int(lens.len()),
                        lens.as_ptr(),
                        starts.as_ptr(),
                        old.handle,
                        new,
                    )
                }
                Layout::Subarray { shape, ranges, old } => {
                    let (old, shape) = (Self::new(old), shape.map(int));
                    let [lens, starts] = lens_and_starts(ranges);
                    let (shape, lens, starts) = (shape.as_ptr(), lens.as_ptr(), starts.as_ptr());
                    MPI_Type_create_subarray(2, shape, lens, starts, ORDER, old.handle, new)
                }
                Layout::Darray { shape, cycle, rank, old } => MPI_Type_create_darray(
                    4,
                    int(*rank),
                    2,
                    shape.map(int).as_ptr(),
                    [MPI_DISTRIBUTE_BLOCK as c_int, MPI_DISTRIBUTE_CYCLIC as c_int].as_ptr(),
                    [MPI_DISTRIBUTE_DFLT_DARG, int(*cycle)].as_ptr(),
                    [2, 2].as_ptr(),
                    ORDER,
                    Self::new(old).handle,
                    new,
                ),
                Layout::Struct { parts, extent } => {
                    let places: Vec<_> = parts.iter().map(|part| bytes(part.0)).collect();
                    let types: Vec<_> = parts.iter().map(|part| Self::new(&part.1)).collect();
                    let handles: Vec<_> = types.iter().map(|it| it.handle).collect();
                    let (count, ones) = (int(parts.len()), vec![1; parts.len()]);
                    let (ones, places, handles) =
                        (ones.as_ptr(), places.as_ptr(), handles.as_ptr());
                    let joined = Self::derived(|new| {
                        MPI_Type_create_struct(count, ones, places, handles, new)
                    });
                    MPI_Type_create_resized(joined.handle, 0, bytes(*extent), new)
                }
            }
        })
    }
}

pub fn lens_and_starts(blocks: &[Range<usize>]) -> [Vec<c_int>; 2] {
    [ints(blocks.iter().map(Range::len)), ints(blocks.iter().map(|block| block.start))]
}

pub struct Buffer {
    /// Words, to be aligned for any element. There is one to spare, so that two empty buffers do
    /// not have the same address, which some MPIs refuse.
    words: Vec<u64>,
    /// In bytes, or `None` if it is in place.
    len: Option<usize>,
    count: c_int,
    datatype: Datatype,
}

impl Buffer {
    pub fn of_bytes(bytes: Option<&[u8]>, count: usize, datatype: Datatype) -> Self {
        let mut words = bytemuck::pod_collect_to_vec(bytes.unwrap_or_default());
        words.push(0);
        Self { words, len: bytes.map(<[u8]>::len), count: int(count), datatype }
    }

    /// `None` is in place.
    pub fn new(data: Option<&Data>) -> Self {
        let Some(data) = data else { return Self::of_bytes(None, 0, Datatype::of(Scalar::I32)) };
        let memory = data.memory();
        Self::of_bytes(Some(bytemuck::cast_slice(&memory)), data.count, Datatype::new(&data.layout))
    }

    /// Its address, count and datatype.
    pub fn parts(&mut self) -> (*mut c_void, c_int, MPI_Datatype) {
        let base = self.len.map_or(GENERATOR_IN_PLACE, |_| self.words.as_mut_ptr().cast());
        (base, self.count, self.datatype.handle)
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len.unwrap_or(0)]
    }
}

/// A user's operation, which is made once and never freed.
fn user_op<const COMMUTES: bool>(made: &OnceLock<RSMPI_Fint>) -> MPI_Op {
    unsafe extern "C" fn apply<const COMMUTES: bool>(
        left: *mut c_void,
        right: *mut c_void,
        count: *mut c_int,
        _: *mut MPI_Datatype,
    ) {
        let combine = if COMMUTES { blend } else { compose };
        // SAFETY: MPI passes two buffers of `count` elements, and these operations are for `u64`.
        unsafe {
            for at in 0..*count as usize {
                let (left, right) = (left.cast::<u64>().add(at), right.cast::<u64>().add(at));
                right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
            }
        }
    }
    // SAFETY: see the parent module.
    unsafe {
        let create = |new| MPI_Op_create(Some(apply::<COMMUTES>), COMMUTES.into(), new);
        RSMPI_Op_f2c(*made.get_or_init(|| RSMPI_Op_c2f(output(create))))
    }
}

pub fn operation(op: Op) -> MPI_Op {
    static BLEND: OnceLock<RSMPI_Fint> = OnceLock::new();
    static COMPOSE: OnceLock<RSMPI_Fint> = OnceLock::new();
    // SAFETY: these are constants.
    unsafe {
        match op {
            Op::Sum => RSMPI_SUM,
            Op::Prod => RSMPI_PROD,
            Op::Min => RSMPI_MIN,
            Op::Max => RSMPI_MAX,
            Op::Land => RSMPI_LAND,
            Op::Lor => RSMPI_LOR,
            Op::Lxor => RSMPI_LXOR,
            Op::Band => RSMPI_BAND,
            Op::Bor => RSMPI_BOR,
            Op::Bxor => RSMPI_BXOR,
            Op::Minloc => GENERATOR_MINLOC,
            Op::Maxloc => GENERATOR_MAXLOC,
            Op::Blend => user_op::<true>(&BLEND),
            Op::Compose => user_op::<false>(&COMPOSE),
        }
    }
}
