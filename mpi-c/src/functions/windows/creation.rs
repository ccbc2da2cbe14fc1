//! Making and freeing windows, and their memory (MPI 4.1, section 12.2).

use std::ffi::c_int;

use oxmpi_core::Info;
use oxmpi_osc::{Flavor, Memory};

use crate::abi::*;
use crate::boundary::{Failure, Number, Out, Result, accept, fail};
use crate::objects::comm::Comm;
use crate::objects::process;
use crate::objects::window::{WINDOWS, Window, WindowObject};

fn bytes(size: MPI_Aint) -> Result<usize> {
    size.non_negative(MPI_ERR_SIZE, "size")
}

/// Gives the new window's first byte on this rank.
fn create(
    call: &'static str,
    (memory, unit): (Memory, impl Number),
    info: &Info,
    comm: &Comm,
    new: Out<MPI_Win>,
) -> Result<*mut u8> {
    let unit @ 1.. = unit.wide() else {
        fail!(MPI_ERR_DISP, "disp_unit is {unit}, and must be positive")
    };
    let workspace = &process::running()?.windows;
    // SAFETY: MPI obliges the program to keep its memory until the window is freed.
    let making =
        unsafe { oxmpi_osc::Window::create(workspace, comm, (memory, unit as usize), info) };
    let window = WindowObject::new(comm.block_on(call, making)?)?;
    let base = window.base();
    new.give(WINDOWS.insert(window)?).and(Ok(base))
}

pub fn win_create(
    base: *mut u8,
    size: MPI_Aint,
    unit: impl Number,
    info: Info,
    comm: Comm,
    new: Out<MPI_Win>,
) -> Result {
    if base.is_null() && size > 0 {
        fail!(MPI_ERR_ARG, "base is a null pointer, but size is {size}");
    }
    create("MPI_Win_create", (Memory::Own(base, bytes(size)?), unit), &info, &comm, new).map(drop)
}

pub fn win_allocate(
    size: MPI_Aint,
    unit: impl Number,
    info: Info,
    comm: Comm,
    base: Out<*mut u8>,
    new: Out<MPI_Win>,
) -> Result {
    base.give(create(
        "MPI_Win_allocate",
        (Memory::Allocate(bytes(size)?), unit),
        &info,
        &comm,
        new,
    )?)
}

pub fn win_allocate_shared(
    size: MPI_Aint,
    unit: impl Number,
    info: Info,
    comm: Comm,
    base: Out<*mut u8>,
    new: Out<MPI_Win>,
) -> Result {
    let memory = (Memory::Shared(bytes(size)?), unit);
    base.give(create("MPI_Win_allocate_shared", memory, &info, &comm, new)?)
}

pub fn win_create_dynamic(info: Info, comm: Comm, new: Out<MPI_Win>) -> Result {
    create("MPI_Win_create_dynamic", (Memory::Dynamic, 1), &info, &comm, new).map(drop)
}

pub fn win_attach(window: Window, base: *mut u8, size: MPI_Aint) -> Result {
    // SAFETY: MPI obliges the program to keep the memory until it is detached.
    Ok(unsafe { window.attach(base, bytes(size)?) }?)
}

pub fn win_detach(window: Window, base: *mut u8) -> Result {
    Ok(window.detach(base)?)
}

/// A part that this process cannot address has no bytes.
pub fn win_shared_query<N: Number>(
    window: Window,
    rank: c_int,
    size: Out<MPI_Aint>,
    unit: Out<N>,
    base: Out<*mut u8>,
) -> Result {
    if window.flavor() == Flavor::Dynamic {
        fail!(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    }
    let has_bytes = |rank: &usize| window.segment(*rank).is_ok_and(|it| it.size > 0);
    let segment = window.segment(match rank {
        MPI_PROC_NULL => (0..window.comm().size()).find(has_bytes).unwrap_or(0),
        _ => rank.non_negative(MPI_ERR_RANK, "the rank")?,
    })?;
    unit.set(N::narrow(segment.unit)?);
    size.set(segment.start.map_or(0, |_| segment.size as MPI_Aint));
    // Among parts that need not be adjacent, an empty one is nowhere.
    let is_nowhere = segment.size == 0 && window.allows_gaps();
    base.give(
        segment.start.filter(|_| !is_nowhere).map_or(std::ptr::null_mut(), |start| start.as_ptr()),
    )
}

pub fn win_free(place: Out<MPI_Win>) -> Result {
    let handle = place.get();
    let window: Window = accept(handle, "win")?;
    let free = || {
        window.check_idle()?;
        window.attributes().clear(handle.word())?;
        // SAFETY: its handle goes with it, and MPI obliges the program to leave its memory alone.
        window.block_on("MPI_Win_free", unsafe { window.free() })
    };
    free().map_err(|error| Failure::from(error).on(window.comm().context()))?;
    WINDOWS.remove(handle)?;
    place.give(MPI_WIN_NULL)
}
