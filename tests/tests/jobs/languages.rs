//! Rust and the C library in one process.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use oxmpi::{Any, Communicator, Comparison, Datatype, ErrorKind, Grid, Result, op};
use oxmpi_tests::{Transport, guest_job, job, run};

use crate::{errors_of, kind_of, with_main};

// From MPICH's header.
const WORLD: c_int = 0x4400_0000;
const INT: c_int = 0x4c00_0405;
const SUM: c_int = 0x5800_0003;
const IGNORE: usize = 1;

/// Calls a function of the library that has been loaded, which must succeed.
macro_rules! c {
    ($name:ident($($argument:expr),*)) => {{
        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap();
        // SAFETY: each use passes arguments of the types that the header has.
        let code: c_int = unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            assert!(!address.is_null(), "the C library is not loaded");
            let function: unsafe extern "C" fn($(c!(@ $argument)),*) -> c_int = std::mem::transmute(address);
            function($($argument),*)
        };
        assert_eq!(code, 0);
    }};
    (@ $argument:expr) => { _ };
}

#[test]
fn the_two_languages_calls_on_one_communicator_match() {
    for transport in [Transport::SharedMemory, Transport::Mixed] {
        guest_job(4, transport).run(|world| {
            let shuffled = world.split(0, [2, 0, 3, 1][world.rank()])?;
            let (handle, me) = (shuffled.as_c::<c_int>()?, shuffled.rank());
            for round in 0..4 {
                let (own, mut sum) = (vec![me as i32; 40_000], vec![0; 40_000]);
                match (me + round) % 2 {
                    0 => shuffled.allreduce(&own, &mut sum, op::Sum)?,
                    _ => {
                        c!(MPI_Allreduce(own.as_ptr(), sum.as_mut_ptr(), 40_000, INT, SUM, handle))
                    }
                }
                assert!(sum.iter().all(|&it| it == 6));
            }
            let mut odd = vec![0; 6];
            let view = Datatype::element().vector(3, 1, 2)?.view(&mut odd[1..])?;
            let (_, status) = shuffled.scope(|requests| {
                let receive = requests.recv(view, Any, 5)?;
                c!(MPI_Ssend([7, 8, 9].as_ptr(), 3, INT, (me as c_int + 1) % 4, 5, handle));
                receive.wait().map(|(_, status)| ((), status))
            })?;
            assert_eq!((odd, status.source()), (vec![0, 7, 0, 8, 0, 9], Some((me + 3) % 4)));
            Ok(())
        });
    }
}

#[test]
fn each_language_s_transfers_go_on_while_the_other_blocks() {
    guest_job(2, Transport::Tcp).env("OXMPI_BACKGROUND_PROGRESS", "off").run(|world| {
        let (copy, mut data, mut request) = (world.dup()?, vec![world.rank() as i32; 1 << 20], 0);
        let handle = copy.as_c::<c_int>()?;
        if world.rank() == 0 {
            let sum = copy.nonblocking().allreduce(data.clone(), data.clone(), op::Sum)?;
            c!(MPI_Recv(null_mut::<u8>(), 0, INT, 1, 0, WORLD, IGNORE));
            sum.wait()?;
            c!(MPI_Ibcast(data.as_mut_ptr(), 1 << 20, INT, 0, handle, &raw mut request));
            world.recv(&mut [0; 0], 1, 0)?;
            c!(MPI_Wait(&raw mut request, IGNORE));
        } else {
            copy.nonblocking().allreduce(data.clone(), data.clone(), op::Sum)?.wait()?;
            world.send(&[0; 0], 0, 0)?;
            data = copy.nonblocking().broadcast(data, 0)?.wait()?;
            world.send(&[0; 0], 0, 0)?;
        }
        assert!(data.iter().all(|&it| it == 0));
        Ok(())
    });
}

#[test]
fn a_communicator_keeps_its_name_topology_and_groups_both_ways() {
    guest_job(2, Transport::SharedMemory).run(|world| {
        assert_eq!((world.as_c::<c_int>()?, world.as_fortran()?), (WORLD, WORLD));
        let (grid, mut copy, mut dims) = (world.cartesian(&[1, 2], &[true, false])?, 0, 0);
        c!(MPI_Comm_dup(grid.as_c::<c_int>()?, &raw mut copy));
        c!(MPI_Cartdim_get(copy, &raw mut dims));
        c!(MPI_Comm_set_name(copy, c"from C".as_ptr()));
        let back = Grid::try_from(Communicator::from_c(copy)?)?;
        assert_eq!(back.compare(&Communicator::from_fortran(copy)?), Comparison::Identical);
        let freed = copy;
        c!(MPI_Comm_free(&raw mut copy));
        assert_eq!((dims, back.dims(), &*back.name()), (2, &[1, 2][..], "from C"));
        back.barrier()?;

        let lent = grid.clone().as_c::<c_int>()?;
        assert_eq!(lent, grid.as_c::<c_int>()?);
        drop(grid);
        for handle in [freed, lent, 12345] {
            assert_eq!(kind_of(Communicator::from_c(handle)), ErrorKind::Communicator);
        }

        let (mut key, mut found, mut value, mut second) =
            (0, 0, 0_usize, world.clone().into_c::<c_int>()?);
        c!(MPI_Comm_create_keyval(0_usize, 0_usize, &raw mut key, 0_usize));
        c!(MPI_Comm_set_attr(WORLD, key, 7_usize));
        c!(MPI_Comm_free(&raw mut second));
        c!(MPI_Comm_get_attr(WORLD, key, &raw mut value, &raw mut found));
        assert_eq!((found, value), (1, 7));

        let alone = world.split(world.rank(), 0)?;
        let mut inter = alone.create_inter(0, world, 1 - world.rank(), 0)?.into_c::<c_int>()?;
        c!(MPI_Barrier(inter));
        assert_eq!(Communicator::from_c(inter)?.merge(world.rank() == 1)?.rank(), world.rank());
        c!(MPI_Comm_free(&raw mut inter));
        Ok(())
    });
}

#[test]
fn c_can_start_and_end_mpi_around_rust() {
    let output = with_main(guest_job(2, Transport::SharedMemory), || {
        let refusal = || Communicator::from_c(WORLD).unwrap_err().to_string();
        assert!(refusal().contains("has not been started"));
        c!(MPI_Init(null_mut::<u8>(), null_mut::<u8>()));
        assert!(
            std::thread::spawn(refusal).join().unwrap().contains("only the thread that started")
        );
        let world = Communicator::from_c(WORLD)?;
        assert!(world.threads().is_none());
        oxmpi::init()?.finalize()?;
        drop(world.nonblocking().allreduce(vec![1; 100_000], vec![0; 100_000], op::Sum)?);
        c!(MPI_Finalize());
        assert!(world.barrier().is_err() && refusal().contains("finalized"));
        Ok(())
    });
    assert!(output.status.success() && output.stderr.is_empty(), "{}", errors_of(&output));
}

#[test]
fn a_deadlock_between_the_languages_is_reported_with_both_calls() {
    let output = guest_job(2, Transport::SharedMemory).output(|world| {
        let copy = world.dup()?;
        copy.set_name("both");
        match world.rank() {
            0 => c!(MPI_Barrier(copy.as_c::<c_int>()?)),
            _ => _ = copy.recv(&mut 0, 0, 3)?,
        }
        Ok(())
    });
    let errors = errors_of(&output.unwrap());
    let lines = [
        "deadlock",
        "rank 0 waits in MPI_Barrier",
        "MPI_Recv for a message from rank 0 with tag 3 on both",
    ];
    assert!(lines.iter().all(|line| errors.contains(line)), "{errors}");
}

#[test]
fn a_guest_s_mismatch_names_its_types() {
    let output = guest_job(2, Transport::SharedMemory).output(|world| match world.rank() {
        0 => world.allreduce_value(1.0_f64, op::Sum).map(drop),
        _ => world.allreduce_value(1_u64, op::Sum).map(drop),
    });
    let errors = errors_of(&output.unwrap());
    assert!(errors.contains("elements of f64") && errors.contains("elements of u64"), "{errors}");
}

#[test]
fn without_the_c_library_a_conversion_says_so() {
    run(1, |world| {
        let refusals: [Result<()>; 2] =
            [world.as_c::<c_int>().map(drop), Communicator::from_c(WORLD).map(drop)];
        assert!(
            refusals.iter().all(|it| it
                .as_ref()
                .unwrap_err()
                .to_string()
                .contains("has not loaded"))
        );
        Ok(())
    });
}

#[test]
fn a_c_library_that_is_loaded_too_late_says_so() {
    let library = std::ffi::CString::new(oxmpi_tests::c_library().to_str().unwrap()).unwrap();
    let output = job(1, Transport::SharedMemory).output(|world| {
        // SAFETY: the library has no constructors.
        unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        assert!(world.as_c::<c_int>().unwrap_err().to_string().contains("load it first"));
        c!(MPI_Init(null_mut::<u8>(), null_mut::<u8>()));
        Ok(())
    });
    let errors = errors_of(&output.unwrap());
    assert!(errors.contains("through another copy of oxmpi"), "{errors}");
}
