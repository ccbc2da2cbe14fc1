//! Bruck's allgather, which a long broadcast ends with too.

use std::ops::Range;

use oxmpi_base::Result;

use super::distances;
use crate::batch::Batch;
use crate::parts::Row;
use crate::team::Team;

/// For any number of ranks. A run of parts that wraps round goes as two messages, which
/// saves rotating the row. A rank that is `complete` has it all, and its row is only read.
pub(super) async fn allgather(
    team: &Team<'_>,
    row: Row<'_>,
    complete: Option<usize>,
) -> Result<()> {
    let size = team.size();
    let mut batch = Batch::new();
    for distance in distances(size) {
        let (to, from) = (team.below(distance), team.above(distance));
        let runs = |first: usize| {
            let end = first + distance.min(size - distance);
            [first..end.min(size), 0..end.saturating_sub(size)]
                .into_iter()
                .filter(|run| !Range::is_empty(run))
        };
        if complete != Some(to) {
            runs(team.rank).for_each(|run| batch.send(team, to, row.span(run)));
        }
        if complete != Some(team.rank) {
            runs(from).for_each(|run| batch.recv(team, from, row.span(run)));
        }
        batch.finish().await?;
    }
    Ok(())
}
