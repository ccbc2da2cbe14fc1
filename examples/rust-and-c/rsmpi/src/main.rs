//! A program that is halfway from the `mpi` crate to oxmpi. Build it with oxmpi's `mpicc` on the `PATH`.
//!
//! With the argument `oxmpi`, that starts MPI. Otherwise the `mpi` crate does.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator as _, CommunicatorCollectives, Destination, FromRaw};
use oxmpi::{Communicator, op};

fn work(old: &SimpleCommunicator) -> oxmpi::Result<()> {
    let new = Communicator::from_c(old.as_raw().0)?;
    let (me, size) = (new.rank(), new.size());

    // One side of an exchange can move over before the other does.
    let arrival = new.nonblocking().recv_vec::<f64>(oxmpi::Any, 0)?;
    old.process_at_rank((old.rank() + 1) % old.size()).send(&vec![me as f64; 100_000]);
    assert!(arrival.wait()?.0 == vec![((me + size - 1) % size) as f64; 100_000]);

    // Code that has not moved yet gets a communicator of the kind that it knows.
    let team = new.split(me % 2, me)?;
    // SAFETY: it is a new intracommunicator's handle, which the crate frees.
    let old_team =
        unsafe { SimpleCommunicator::from_raw(mpi::ffi::MPI_Comm(team.clone().into_c()?)) };
    let mut sum = 0;
    old_team.all_reduce_into(&me, &mut sum, mpi::collective::SystemOperation::sum());
    assert_eq!(team.allreduce_value(me, op::Sum)?, sum);
    if me == 0 {
        println!("both crates agree");
    }
    Ok(())
}

fn main() -> oxmpi::Result<()> {
    if std::env::args().any(|argument| argument == "oxmpi") {
        let universe = oxmpi::init()?;
        work(&SimpleCommunicator::world())?;
        universe.finalize()
    } else {
        work(&mpi::initialize().expect("nothing has started MPI").world())
    }
}
