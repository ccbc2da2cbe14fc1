//! Each rank greets, and a token goes once round the ring of ranks.
//!
//! ```sh
//! cargo build --example hello && mpirun -n 4 target/debug/examples/hello
//! ```

const TAG: i32 = 0;

fn main() -> oxmpi::Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    println!("Hello from rank {rank} of {size} on {}", universe.processor_name());

    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    if rank == 0 {
        let mut visits = 0;
        world.sendrecv(&1_usize, next, TAG, &mut visits, previous, TAG)?;
        assert_eq!(visits, size);
        println!("The token visited {visits} ranks");
    } else {
        let (visits, _) = world.recv_value::<usize>(previous, TAG)?;
        world.send(&(visits + 1), next, TAG)?;
    }
    universe.finalize()
}
