//! Choosing a grid's shape.

use oxmpi_base::{Error, ErrorKind, Result};

/// `MPI_Dims_create`: fills the zeros in `dims` so that the grid has `ranks` ranks.
///
/// The new lengths never increase, and the longest and shortest are as close as they can be.
/// Among such shapes it takes MPICH's: the one whose shortest lengths are longest.
pub fn dims_create(ranks: usize, dims: &mut [usize]) -> Result<()> {
    if !(1..=i32::MAX as usize).contains(&ranks) {
        let message = format!("a grid cannot have {ranks} ranks: give from 1 to {}", i32::MAX);
        return Err(Error::new(ErrorKind::Argument, message));
    }
    let free = dims.iter().filter(|&&length| length == 0).count();
    let rest = dims
        .iter()
        .filter(|&&length| length != 0)
        .try_fold(ranks, |rest, &length| rest.is_multiple_of(length).then(|| rest / length))
        .filter(|&rest| free > 0 || rest == 1)
        .ok_or_else(|| {
            let message = format!("no grid of {ranks} ranks has the dimensions {dims:?}");
            Error::new(ErrorKind::Dimensions, message)
        })?;

    let mut search =
        Search { divisors: divisors(rest), chosen: vec![], best: vec![], spread: usize::MAX };
    search.extend(rest, free);
    let mut lengths = search.best.into_iter();
    for length in dims.iter_mut().filter(|length| **length == 0) {
        *length = lengths.next().unwrap_or(1);
    }
    Ok(())
}

/// Branch and bound over factorisations, largest factor first. Factors of 1 are left out.
struct Search {
    divisors: Vec<usize>,
    chosen: Vec<usize>,
    best: Vec<usize>,
    spread: usize,
}

impl Search {
    /// Tries each way to write `rest` as `slots` more factors.
    fn extend(&mut self, rest: usize, slots: usize) {
        let (longest, last) = (self.chosen.first().copied(), self.chosen.last().copied());
        if rest == 1 {
            let shortest = last.filter(|_| slots == 0).unwrap_or(1);
            let spread = longest.unwrap_or(1) - shortest;
            let wins_tie = || {
                let fewer_ones = self.chosen.len().cmp(&self.best.len());
                fewer_ones
                    .then_with(|| self.chosen.iter().rev().cmp(self.best.iter().rev()))
                    .is_gt()
            };
            if spread < self.spread || (spread == self.spread && wins_tie()) {
                (self.spread, self.best) = (spread, self.chosen.clone());
            }
            return;
        }
        let first = self.divisors.partition_point(|&factor| power(factor, slots) < rest);
        // No factor that is still to come can leave the shortest above the mean of them all.
        let shortest_at_most =
            self.divisors.partition_point(|&factor| power(factor, slots) <= rest);
        let shortest_at_most = self.divisors[shortest_at_most - 1];
        for index in first..self.divisors.len() {
            let factor = self.divisors[index];
            let least_spread = longest.unwrap_or(factor).saturating_sub(shortest_at_most);
            if factor > last.unwrap_or(rest) || least_spread > self.spread {
                break;
            }
            if rest.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(rest / factor, slots - 1);
                self.chosen.pop();
            }
        }
    }
}

fn power(base: usize, exponent: usize) -> usize {
    base.saturating_pow(exponent.min(usize::BITS as usize) as u32)
}

/// In increasing order.
fn divisors(number: usize) -> Vec<usize> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut all: Vec<_> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    all.sort_unstable();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled<const N: usize>(ranks: usize, mut dims: [usize; N]) -> Result<[usize; N]> {
        dims_create(ranks, &mut dims).map(|()| dims)
    }

    #[test]
    fn given_lengths_stay_and_the_rest_are_balanced() {
        assert_eq!(filled(6, [0, 0]), Ok([3, 2]));
        assert_eq!(filled(7, [0, 0]), Ok([7, 1]));
        assert_eq!(filled(6, [0, 3, 0]), Ok([2, 3, 1]));
        assert_eq!(filled(72, [0, 0]), Ok([9, 8]));
        assert_eq!(filled(4608, [0; 3]), Ok([18, 16, 16]));
        assert_eq!(filled(5040, [0; 3]), Ok([21, 16, 15]));
        assert_eq!(filled(98_784, [0; 5]), Ok([14, 14, 9, 8, 7]));
        assert_eq!(filled(1, []), Ok([]));
    }

    #[test]
    fn no_other_shape_is_better_balanced() {
        for ranks in 1..=600 {
            let [a, b, c] = filled(ranks, [0; 3]).unwrap();
            assert!(a * b * c == ranks && a >= b && b >= c);
            for (x, y) in (1..=a.max(30)).flat_map(|x| (1..=x).map(move |y| (x, y))) {
                let z = ranks / (x * y);
                assert!(x * y * z != ranks || z > y || x - z >= a - c, "{ranks}: {x} {y} {z}");
            }
        }
    }

    #[test]
    fn the_largest_and_most_divisible_counts_are_factored() {
        for ranks in [i32::MAX as usize, 1 << 30, 2_095_133_040, 2 * 3 * 5 * 7 * 11 * 13 * 65_521] {
            for count in [1, 2, 5, 9, 14, 40, 1000] {
                let mut dims = vec![0; count];
                dims_create(ranks, &mut dims).unwrap();
                assert_eq!(dims.iter().product::<usize>(), ranks);
            }
        }
    }

    #[test]
    fn impossible_requests_are_refused() {
        assert_eq!(filled(7, [0, 3, 0]).unwrap_err().kind(), ErrorKind::Dimensions);
        assert_eq!(filled(12, [2, 3]).unwrap_err().kind(), ErrorKind::Dimensions);
        assert_eq!(filled(0, [0]).unwrap_err().kind(), ErrorKind::Argument);
    }
}
