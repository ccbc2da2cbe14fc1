//! Finding ranks that wait for each other.

/// The longest cycle that is written out in full.
const LONGEST_SHOWN: usize = 8;

/// A cycle in the graph where rank `r` waits for `awaited[r]`, from its lowest rank on.
pub(super) fn find(awaited: &[Vec<u32>]) -> Option<Vec<u32>> {
    #[derive(Clone, Copy)]
    enum Visit {
        Never,
        /// At this depth of the current path.
        Open(usize),
        Done,
    }
    let mut visits = vec![Visit::Never; awaited.len()];
    // The search starts from an imagined rank that waits for all.
    let everyone: Vec<_> = (0..awaited.len() as u32).collect();
    let (mut path, mut untried) = (Vec::new(), vec![everyone.iter()]);
    while let Some(edges) = untried.last_mut() {
        let Some(&next) = edges.next() else {
            untried.pop();
            visits[path.pop()? as usize] = Visit::Done;
            continue;
        };
        match visits.get(next as usize) {
            Some(Visit::Never) => {
                visits[next as usize] = Visit::Open(path.len());
                path.push(next);
                untried.push(awaited[next as usize].iter());
            }
            Some(&Visit::Open(depth)) => {
                let mut cycle = path.split_off(depth);
                let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at])?;
                cycle.rotate_left(lowest);
                return Some(cycle);
            }
            Some(Visit::Done) | None => {}
        }
    }
    None
}

/// "0 -> 1 -> 0".
pub(super) fn render(cycle: &[u32]) -> String {
    let mut stops: Vec<_> = cycle.iter().chain(cycle.first()).map(u32::to_string).collect();
    if cycle.len() <= LONGEST_SHOWN {
        return stops.join(" -> ");
    }
    stops.splice(3..cycle.len() - 1, ["...".into()]);
    format!("{} ({} ranks)", stops.join(" -> "), cycle.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_behind_dead_ends_and_ranks_that_lead_into_it() {
        let graph = [vec![1, 4], vec![9], vec![3], vec![1, 4], vec![2]];
        assert_eq!(find(&graph), Some(vec![2, 3, 4]));
        assert_eq!(find(&[vec![1, 2], vec![2], vec![]]), None);
        assert_eq!(find(&[vec![], vec![1]]), Some(vec![1]));
    }

    #[test]
    fn a_long_cycle_is_abridged() {
        let ring: Vec<_> = (0..100_000).map(|rank| vec![(rank + 1) % 100_000]).collect();
        let text = render(&find(&ring).unwrap());
        assert_eq!(text, "0 -> 1 -> 2 -> ... -> 99999 -> 0 (100000 ranks)");
    }
}
