//! The neighbourhood collectives (MPI 4.1, 8.6).

use oxmpi_base::Result;

use crate::batch::Batch;
use crate::communicator::Neighborhood;
use crate::parts::Parts;
use crate::team::Team;

pub async fn run(
    team: Team<'_>,
    topology: &Neighborhood,
    send: Parts<'_>,
    recv: Parts<'_>,
) -> Result<()> {
    let mut batch = Batch::new();
    // On a grid, what goes down a dimension arrives from above. Where both neighbours are one
    // process, only the order of the receives says which message is which.
    let flip = usize::from(topology.is_cartesian);
    for block in (0..topology.sources.len()).map(|block| block ^ flip) {
        if let Some(source) = topology.sources[block] {
            batch.recv_block(&team, source, recv.part(block));
        }
    }
    for (block, destination) in topology.destinations.iter().enumerate() {
        if let Some(destination) = *destination {
            batch.send_block(&team, destination, send.part(block));
        }
    }
    batch.finish().await
}
