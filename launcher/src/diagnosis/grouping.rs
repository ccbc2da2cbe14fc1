//! Saying something about each of thousands of ranks in a few lines.

use std::collections::HashMap;
use std::hash::Hash;

use oxmpi_diagnosis::{Piece, Sentence};

/// The most lines that one topic takes.
const MOST_LINES: usize = 8;
/// The most different sentences that are given one by one.
const MOST_EXACT: usize = 4;
/// The most runs that a list of ranks spells out.
const MOST_RUNS: usize = 4;

/// A rank, and what is said of it.
pub(super) type Remark = (u32, Sentence);

/// Lines that cover `remarks`, which are in order of rank, about a job of `size` ranks.
///
/// Ranks with the same sentence share a line. If that leaves too many, so do ranks whose sentences
/// differ only in their numbers and names.
pub(super) fn lines(remarks: &[Remark], size: usize) -> Vec<String> {
    let mut groups = group_by(remarks, |(_, sentence)| sentence);
    if groups.len() > MOST_EXACT {
        let alike = group_by(remarks, |(_, sentence)| outline(sentence));
        groups = alike.into_iter().flat_map(|group| patterns(group, size)).collect();
    }
    let mut left_out = Vec::new();
    if groups.len() > MOST_LINES {
        // The odd ones out are the likely culprits, so they stay, with the largest group.
        groups.sort_by_key(|group| group.len());
        left_out = groups.drain(MOST_LINES - 2..groups.len() - 1).flatten().collect();
        groups.sort_by_key(|group| group[0].0);
    }
    let mut lines: Vec<_> = groups.iter().map(|group| line(group, size)).collect();
    if !left_out.is_empty() {
        lines.push(format!("(not shown: {})", ranks(left_out.iter().map(|(rank, _)| *rank))));
    }
    lines
}

/// "rank 3", or "ranks 0-5, 8, 10-30 by 2".
pub(super) fn ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut ranks: Vec<_> = ranks.into_iter().collect();
    ranks.sort_unstable();
    ranks.dedup();
    let (mut rest, mut runs) = (&ranks[..], Vec::new());
    while let Some(&first) = rest.first().filter(|_| runs.len() < MOST_RUNS) {
        let step = rest.get(1).map_or(1, |second| second - first);
        let len = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
        let (len, text) = match (step, len) {
            (1, 2..) => (len, format!("{first}-{}", rest[len - 1])),
            (_, 4..) => (len, format!("{first}-{} by {step}", rest[len - 1])),
            _ => (1, first.to_string()),
        };
        runs.push(text);
        rest = &rest[len..];
    }
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{} {}{more}", if ranks.len() == 1 { "rank" } else { "ranks" }, runs.join(", "))
}

/// The items that share a key, in order of first appearance.
pub(super) fn group_by<'a, T, K: Hash + Eq>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Vec<Vec<&'a T>> {
    let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
    for item in items {
        let position = *positions.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(item);
    }
    groups
}

/// Divides sentences of one outline, if a few parts would each be described without loss.
fn patterns(group: Vec<&Remark>, size: usize) -> Vec<Vec<&Remark>> {
    // Ranks, and other numbers, may each be fixed or follow the rank's own.
    let divisions = [(false, false), (true, false), (false, true), (true, true)].map(|follows| {
        group_by(&group, |(rank, sentence)| {
            let key = |piece| match (piece, follows) {
                (&Piece::Rank(_), (true, _)) | (&Piece::Number(_), (_, true)) => {
                    Ok(offset(piece, *rank, size))
                }
                _ => Err(piece),
            };
            sentence.0.iter().map(key).collect::<Vec<_>>()
        })
    });
    let fewest = divisions.into_iter().min_by_key(Vec::len).filter(|it| it.len() <= MOST_EXACT);
    let Some(fewest) = fewest else { return vec![group] };
    fewest.into_iter().map(|part| part.into_iter().copied().collect()).collect()
}

/// The sentence with its numbers and names blanked.
fn outline(sentence: &Sentence) -> Vec<Piece> {
    let blank = |piece: &Piece| match piece {
        Piece::Rank(_) => Piece::Rank(0),
        Piece::Number(_) => Piece::Number(0),
        Piece::Name(_) => Piece::Name(String::new()),
        fixed => fixed.clone(),
    };
    sentence.0.iter().map(blank).collect()
}

fn line(group: &[&Remark], size: usize) -> String {
    let (first, model) = group[0];
    let (mut uses_own_rank, mut needs_example) = (false, false);
    let pieces = model.0.iter().enumerate().map(|(at, piece)| {
        if group.iter().all(|(_, sentence)| sentence.0[at] == *piece) {
            return piece.clone();
        }
        let mut offsets = group.iter().map(|(rank, sentence)| offset(&sentence.0[at], *rank, size));
        let shared = offset(piece, *first, size).filter(|&d| offsets.all(|other| other == Some(d)));
        uses_own_rank |= shared.is_some();
        needs_example |= shared.is_none();
        Piece::Text(match shared {
            Some(0) => "r".into(),
            Some(offset) => format!("r{offset:+}"),
            None => "*".into(),
        })
    });
    let merged = Sentence(pieces.collect());
    let is_plural = group.iter().any(|(rank, _)| rank != first);
    let subject = ranks(group.iter().map(|(rank, _)| *rank));
    let legend = if uses_own_rank { " (r is each one's own rank)" } else { "" };
    let mut line = format!("{subject} {}{legend}", merged.render(is_plural));
    if needs_example {
        line += &format!("\n  * varies: rank {first} {}", model.render(false));
    }
    line
}

/// How far a number is from `rank`. For another rank, that is the shorter way round the job.
fn offset(piece: &Piece, rank: u32, size: usize) -> Option<i128> {
    let (rank, size) = (i128::from(rank), size as i128);
    match *piece {
        Piece::Rank(other) => {
            let ahead = (i128::from(other) - rank).rem_euclid(size);
            Some(if ahead > size / 2 { ahead - size } else { ahead })
        }
        Piece::Number(number) => Some(i128::from(number) - rank),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(size: u32, peer: impl Fn(u32) -> u32) -> Vec<String> {
        let says = |rank| Sentence::verb("needs ", "need ").with(Piece::Rank(peer(rank)));
        lines(&(0..size).map(|rank| (rank, says(rank))).collect::<Vec<_>>(), size as usize)
    }

    #[test]
    fn lists_of_ranks_are_short() {
        assert_eq!(ranks([3, 3]), "rank 3");
        assert_eq!(ranks([9, 0, 1, 2, 5, 10]), "ranks 0-2, 5, 9-10");
        assert_eq!(ranks((1..4608).step_by(2)), "ranks 1-4607 by 2");
        assert_eq!(ranks((2..100).map(|n| n * n)), "ranks 4, 9, 16, 25 and 94 more");
    }

    #[test]
    fn a_few_ranks_are_described_exactly() {
        let expected = ["ranks 0, 2 need 1", "rank 1 needs 0"];
        assert_eq!(needs(3, |rank| 1 - rank % 2), expected);
    }

    #[test]
    fn a_ring_of_thousands_takes_one_line() {
        let expected = ["ranks 0-4607 need r-1 (r is each one's own rank)"];
        assert_eq!(needs(4608, |rank| (rank + 4607) % 4608), expected);
    }

    #[test]
    fn numbers_with_no_pattern_get_an_example() {
        assert_eq!(needs(64, |rank| rank ^ 7), ["ranks 0-63 need *\n  * varies: rank 0 needs 7"]);
    }

    #[test]
    fn a_rank_that_breaks_the_pattern_gets_its_own_line() {
        let lines = needs(64, |rank| if rank == 9 { 40 } else { (rank + 1) % 64 });
        assert_eq!(
            lines,
            ["ranks 0-8, 10-63 need r+1 (r is each one's own rank)", "rank 9 needs 40"]
        );
    }

    #[test]
    fn too_many_states_leave_the_rarest_and_the_commonest() {
        let says = |rank: u32| Sentence::default().text(format!("do {}", (rank + 1).ilog2()));
        let remarks: Vec<_> = (0..4095).map(|rank| (rank, says(rank))).collect();
        let lines = lines(&remarks, 4095);
        assert_eq!((lines.len(), &*lines[0]), (MOST_LINES, "rank 0 do 0"));
        assert_eq!(lines[6..], ["ranks 2047-4094 do 11", "(not shown: ranks 63-2046)"]);
    }
}
