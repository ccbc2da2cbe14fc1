//! A call in progress, with all that it points to.

use std::ffi::c_int;

use mpi_sys::*;

use super::buffers::{Buffer, Datatype};
use super::ffi::{int, output};
use crate::call::{Class, Completion, Observed, Outcome, Status};
use crate::reduction::Scalar;

pub struct Request {
    pub handle: MPI_Request,
    pub send: Buffer,
    pub recv: Buffer,
    /// Counts and displacements.
    pub arrays: Vec<Vec<c_int>>,
    /// Whether its status says anything.
    pub receives: bool,
}

pub fn blank_status() -> MPI_Status {
    // SAFETY: a status holds only integers.
    unsafe { std::mem::zeroed() }
}

fn class(code: c_int) -> Class {
    // SAFETY: see the parent module.
    match output(|class| unsafe { MPI_Error_class(code, class) }).cast_unsigned() {
        MPI_ERR_RANK => Class::Rank,
        MPI_ERR_ROOT => Class::Root,
        MPI_ERR_TAG => Class::Tag,
        MPI_ERR_TRUNCATE => Class::Truncate,
        other => Class::Other(format!("an error of class {other}")),
    }
}

fn read(status: &MPI_Status) -> Status {
    // SAFETY: see the parent module.
    unsafe {
        if output(|flag| MPI_Test_cancelled(status, flag)) != 0 {
            return Status::Cancelled;
        }
        let element = Datatype::of(Scalar::I32);
        let elements = output(|count| MPI_Get_count(status, element.handle, count)) as usize;
        match status.MPI_SOURCE {
            source if source == RSMPI_PROC_NULL => Status::Null { elements },
            source => Status::Message { source: source as usize, tag: status.MPI_TAG, elements },
        }
    }
}

impl Request {
    pub fn outcome(&self, code: c_int, status: &MPI_Status) -> Outcome {
        match code {
            0 => Ok(Observed::new(self.recv.bytes(), self.receives.then(|| read(status)))),
            _ => Err(class(code)),
        }
    }
}

pub fn complete(requests: Vec<Request>, how: Completion) -> Vec<Outcome> {
    let mut handles: Vec<_> = requests.iter().map(|request| request.handle).collect();
    let mut outcomes: Vec<_> = requests.iter().map(|_| None).collect();
    let (count, handles) = (int(handles.len()), handles.as_mut_ptr());
    let (mut indices, mut statuses) =
        (vec![0; requests.len()], vec![blank_status(); requests.len()]);
    while let Some(last) = outcomes.iter().rposition(Option::is_none) {
        let (index, status, mut ended) = (indices.as_mut_ptr(), statuses.as_mut_ptr(), 1);
        // SAFETY: see the parent module.
        let code = unsafe {
            match how {
                Completion::LastFirst => {
                    *index = int(last);
                    MPI_Wait(handles.add(last), status)
                }
                Completion::WaitAny => MPI_Waitany(count, handles, index, status),
                Completion::WaitSome => MPI_Waitsome(count, handles, &mut ended, index, status),
                Completion::TestAny => {
                    std::thread::yield_now();
                    MPI_Testany(count, handles, index, &mut ended, status)
                }
            }
        };
        for (&index, status) in indices.iter().zip(&statuses).take(ended as usize) {
            let is_in_status = code != 0 && matches!(how, Completion::WaitSome);
            let code = if is_in_status { status.MPI_ERROR } else { code };
            outcomes[index as usize] = Some(requests[index as usize].outcome(code, status));
        }
    }
    outcomes.into_iter().flatten().collect()
}
