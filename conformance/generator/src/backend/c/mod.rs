//! A program's calls, through the C functions of whichever MPI mpi-sys was built for.
//!
//! Every `unsafe` block here makes MPI calls on live handles, and on buffers that are as long as
//! the arguments say and stay in their [`Request`] until it ends.

mod buffers;
mod calls;
mod ffi;
mod request;

use std::ffi::c_int;

use mpi_sys::*;

use super::{Communicator, Started};
use crate::call::{Call, Completion, Creation, Form, Outcome};
use ffi::{LIBRARY, check, int, ints, output};
use request::Request;

/// Far more than the buffered sends of any round need. Most of it is never touched.
const SEND_BUFFER: usize = 256 << 20;

pub struct Comm(MPI_Comm);

pub fn with_world(body: impl FnOnce(&str, &Comm)) {
    let mut send_buffer = vec![0_u8; SEND_BUFFER];
    // SAFETY: see the module.
    unsafe {
        check(MPI_Init(std::ptr::null_mut(), std::ptr::null_mut()));
        check(MPI_Comm_set_errhandler(RSMPI_COMM_WORLD, RSMPI_ERRORS_RETURN));
        check(MPI_Comm_set_errhandler(RSMPI_COMM_SELF, RSMPI_ERRORS_RETURN));
        check(MPI_Buffer_attach(send_buffer.as_mut_ptr().cast(), int(SEND_BUFFER)));
        let world = std::mem::ManuallyDrop::new(Comm(RSMPI_COMM_WORLD));
        body(&LIBRARY, &world);
        check(MPI_Finalize());
    }
}

impl Comm {
    fn with_group(&self, ranks: &[usize], call: impl FnOnce(MPI_Group) -> c_int) -> c_int {
        let ranks = ints(ranks.iter().copied());
        // SAFETY: see the module.
        unsafe {
            let mut all = output(|all| MPI_Comm_group(self.0, all));
            let mut some = output(|new| MPI_Group_incl(all, int(ranks.len()), ranks.as_ptr(), new));
            call(some) | MPI_Group_free(&mut some) | MPI_Group_free(&mut all)
        }
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: see the module.
            check(unsafe { MPI_Comm_free(&mut self.0) });
        }
    }
}

impl Communicator for Comm {
    type Request = Request;

    fn rank(&self) -> usize {
        // SAFETY: see the module.
        output(|rank| unsafe { MPI_Comm_rank(self.0, rank) }) as usize
    }

    fn size(&self) -> usize {
        // SAFETY: see the module.
        output(|size| unsafe { MPI_Comm_size(self.0, size) }) as usize
    }

    fn create(&self, creation: &Creation) -> Option<Self> {
        let old = self.0;
        // SAFETY: see the module.
        unsafe {
            let new = output(|new| match *creation {
                Creation::Dup => MPI_Comm_dup(old, new),
                Creation::NonblockingDup => {
                    let mut request = output(|request| MPI_Comm_idup(old, new, request));
                    MPI_Wait(&mut request, RSMPI_STATUS_IGNORE)
                }
                Creation::Split { color, key } => {
                    MPI_Comm_split(old, color.map_or(RSMPI_UNDEFINED, u32::cast_signed), key, new)
                }
                Creation::Create(ref ranks) => {
                    self.with_group(ranks, |group| MPI_Comm_create(old, group, new))
                }
                Creation::CreateGroup(ref ranks) => {
                    self.with_group(ranks, |group| MPI_Comm_create_group(old, group, 0, new))
                }
                Creation::Merge { high } => MPI_Intercomm_merge(old, high.into(), new),
            });
            if new == RSMPI_COMM_NULL {
                return None;
            }
            check(MPI_Comm_set_errhandler(new, RSMPI_ERRORS_RETURN));
            Some(Self(new))
        }
    }

    fn create_inter(&self, bridge: &Self, remote_leader: usize) -> Self {
        let leader = int(remote_leader);
        // SAFETY: see the module.
        Self(output(|new| unsafe { MPI_Intercomm_create(self.0, 0, bridge.0, leader, 0, new) }))
    }

    fn start(&self, call: &Call, form: Form) -> Started<Request> {
        calls::start(self.0, call, form)
    }

    fn complete(requests: Vec<Request>, how: Completion) -> Vec<Outcome> {
        request::complete(requests, how)
    }
}
