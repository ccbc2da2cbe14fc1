//! A Rust program in which each half of the ranks writes a file of its own with parallel HDF5.
//!
//! It links Debian's `libhdf5-mpich-dev`, which was built for MPICH.

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;

use oxmpi::{Communicator, op};

type Id = i64;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEFAULT: Id = 0;
const ALL: Id = 0;
const TRUNCATE: c_uint = 2;
const MPI_INFO_NULL: c_int = 0x1c00_0000;
const ROW: u64 = 1000;

#[link(name = "hdf5_mpich")]
unsafe extern "C" {
    static H5P_CLS_FILE_ACCESS_ID_g: Id;
    static H5T_NATIVE_UINT64_g: Id;
    fn H5open() -> c_int;
    fn H5Pcreate(class: Id) -> Id;
    fn H5Pset_fapl_mpio(list: Id, comm: c_int, info: c_int) -> c_int;
    fn H5Fcreate(name: *const c_char, flags: c_uint, creation: Id, access: Id) -> Id;
    fn H5Fflush(file: Id, scope: c_int) -> c_int;
    fn H5Screate_simple(rank: c_int, dims: *const u64, most: *const u64) -> Id;
    fn H5Sselect_hyperslab(
        space: Id,
        op: c_int,
        start: *const u64,
        stride: *const u64,
        count: *const u64,
        block: *const u64,
    ) -> c_int;
    fn H5Dcreate2(
        file: Id,
        name: *const c_char,
        kind: Id,
        space: Id,
        link: Id,
        creation: Id,
        access: Id,
    ) -> Id;
    fn H5Dwrite(
        set: Id,
        kind: Id,
        memory: Id,
        file: Id,
        transfer: Id,
        data: *const c_void,
    ) -> c_int;
    fn H5Dread(set: Id, kind: Id, memory: Id, file: Id, transfer: Id, data: *mut c_void) -> c_int;
    fn H5Idec_ref(object: Id) -> c_int;
}

fn checked(result: impl Into<Id>) -> Result<Id> {
    Some(result.into()).filter(|&id| id >= 0).ok_or_else(|| "HDF5 has failed".into())
}

/// Writes each rank's row to one dataset, and reads the whole of that back.
fn write_and_read(team: &Communicator, name: &str, row: &[u64; ROW as usize]) -> Result<Vec<u64>> {
    let (name, len) = (CString::new(name)?, ROW * team.size() as u64);
    let mut all = vec![0; len as usize];
    // SAFETY: the declarations are those of HDF5's header, and each buffer is as long as its selection.
    unsafe {
        checked(H5open())?;
        let (access, kind) = (checked(H5Pcreate(H5P_CLS_FILE_ACCESS_ID_g))?, H5T_NATIVE_UINT64_g);
        checked(H5Pset_fapl_mpio(access, team.as_c()?, MPI_INFO_NULL))?;
        let file = checked(H5Fcreate(name.as_ptr(), TRUNCATE, DEFAULT, access))?;
        let (whole, own) = (
            checked(H5Screate_simple(1, &len, null()))?,
            checked(H5Screate_simple(1, &ROW, null()))?,
        );
        let set =
            checked(H5Dcreate2(file, c"rows".as_ptr(), kind, whole, DEFAULT, DEFAULT, DEFAULT))?;
        checked(H5Sselect_hyperslab(whole, 0, &(ROW * team.rank() as u64), null(), &ROW, null()))?;
        checked(H5Dwrite(set, kind, own, whole, DEFAULT, row.as_ptr().cast()))?;
        checked(H5Fflush(file, 0))?;
        team.barrier()?;
        checked(H5Dread(set, kind, ALL, ALL, DEFAULT, all.as_mut_ptr().cast()))?;
        for object in [set, own, whole, file, access] {
            checked(H5Idec_ref(object))?;
        }
    }
    Ok(all)
}

fn main() -> Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();
    let half = world.rank() % 2;
    let team = world.split(half, world.rank())?;

    let row = std::array::from_fn(|column| ROW * world.rank() as u64 + column as u64);
    let read = write_and_read(&team, &format!("half-{half}.h5"), &row)?;
    assert!(read == team.allgather_vec(&row)?.0);
    if let Some(rows) = world.reduce_value(1, op::Sum, 0)? {
        println!("{rows} rows are right");
    }
    Ok(universe.finalize()?)
}
