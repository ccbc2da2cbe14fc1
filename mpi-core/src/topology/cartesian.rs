//! Grids and tori.

use oxmpi_base::{Error, ErrorKind, Result};

use super::check::check_rank;

/// A grid of ranks in row-major order. With no dimensions, it has one rank.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Cartesian {
    dims: Vec<usize>,
    periods: Vec<bool>,
    size: usize,
}

impl Cartesian {
    /// A grid with `dims[d]` ranks along dimension `d`, which wraps round if `periods[d]`.
    pub fn new(dims: &[usize], periods: &[bool]) -> Result<Self> {
        one_for_each_dimension(periods.len(), "periods", dims.len())?;
        let size = dims.iter().try_fold(1usize, |size, &length| size.checked_mul(length));
        let size = size.filter(|size| (1..=i32::MAX as usize).contains(size)).ok_or_else(|| {
            let message = format!("a grid of {dims:?} must have from 1 to {} ranks", i32::MAX);
            Error::new(ErrorKind::Dimensions, message)
        })?;
        Ok(Self { dims: dims.into(), periods: periods.into(), size })
    }

    /// The number of ranks along each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Whether each dimension wraps round.
    pub fn periods(&self) -> &[bool] {
        &self.periods
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// `MPI_Cart_coords`.
    pub fn coords(&self, rank: usize) -> Result<Vec<usize>> {
        check_rank(rank, self.size)?;
        Ok(self.axes().map(|axis| axis.coordinate(rank)).collect())
    }

    /// `MPI_Cart_rank`. A coordinate may be out of range only where the grid wraps round.
    pub fn rank(&self, coords: &[i64]) -> Result<usize> {
        one_for_each_dimension(coords.len(), "coordinates", self.dims.len())?;
        let offsets = self.axes().zip(coords).map(|(axis, &at)| axis.step(0, at.into()));
        offsets.sum::<Option<usize>>().ok_or_else(|| {
            let (dims, periods) = (&self.dims, &self.periods);
            let message =
                format!("{coords:?} is outside a grid of {dims:?} with periods {periods:?}");
            Error::new(ErrorKind::Argument, message)
        })
    }

    /// `MPI_Cart_shift`: the source and destination of `rank` when all data moves `distance` along
    /// `dimension`. `None` is beyond the edge.
    pub fn shift(
        &self,
        rank: usize,
        dimension: usize,
        distance: i64,
    ) -> Result<(Option<usize>, Option<usize>)> {
        check_rank(rank, self.size)?;
        let axis = self.axes().nth(dimension).ok_or_else(|| {
            let count = self.dims.len();
            let message = format!("there is no dimension {dimension} in a grid that has {count}");
            Error::new(ErrorKind::Dimensions, message)
        })?;
        let distance = i128::from(distance);
        Ok((axis.step(rank, -distance), axis.step(rank, distance)))
    }

    /// For each dimension, the neighbour below and then the one above.
    pub(super) fn neighbors(&self, rank: usize) -> Vec<Option<usize>> {
        self.axes().flat_map(|axis| [axis.step(rank, -1), axis.step(rank, 1)]).collect()
    }

    /// The grid through `rank` along the dimensions that `remain`, and its members in order.
    pub(crate) fn slice(&self, rank: usize, remain: &[bool]) -> Result<(Self, Vec<usize>)> {
        one_for_each_dimension(remain.len(), "flags", self.dims.len())?;
        let kept: Vec<_> =
            self.axes().zip(remain).filter_map(|(axis, &kept)| kept.then_some(axis)).collect();
        let offset: usize = kept.iter().map(|axis| axis.coordinate(rank) * axis.stride).sum();
        let members = kept.iter().fold(vec![rank - offset], |starts, axis| {
            let line = |start| (0..axis.length).map(move |at| start + at * axis.stride);
            starts.into_iter().flat_map(line).collect()
        });
        let (dims, periods) = kept.iter().map(|axis| (axis.length, axis.periodic)).unzip();
        Ok((Self { dims, periods, size: members.len() }, members))
    }

    fn axes(&self) -> impl Iterator<Item = Axis> {
        self.dims.iter().zip(&self.periods).scan(self.size, |stride, (&length, &periodic)| {
            *stride /= length;
            Some(Axis { length, stride: *stride, periodic })
        })
    }
}

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    /// The difference in rank between neighbours.
    stride: usize,
    periodic: bool,
}

impl Axis {
    fn coordinate(self, rank: usize) -> usize {
        rank / self.stride % self.length
    }

    /// The rank that is `distance` from `rank`.
    fn step(self, rank: usize, distance: i128) -> Option<usize> {
        let (from, length) = (self.coordinate(rank), self.length as i128);
        let to = from as i128 + distance;
        (self.periodic || (0..length).contains(&to))
            .then(|| rank - from * self.stride + to.rem_euclid(length) as usize * self.stride)
    }
}

fn one_for_each_dimension(given: usize, what: &str, dimensions: usize) -> Result<()> {
    if given == dimensions {
        return Ok(());
    }
    let message = format!("{given} {what} were given for a grid of {dimensions} dimensions");
    Err(Error::new(ErrorKind::Dimensions, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid() -> Cartesian {
        Cartesian::new(&[2, 3, 4], &[false, true, false]).unwrap()
    }

    #[test]
    fn ranks_are_in_row_major_order() {
        for rank in 0..24 {
            let coords = [rank / 12, rank / 4 % 3, rank % 4];
            assert_eq!(grid().coords(rank).unwrap(), coords);
            assert_eq!(grid().rank(&coords.map(|at| at as i64)), Ok(rank));
        }
    }

    #[test]
    fn only_periodic_dimensions_wrap() {
        assert_eq!(grid().rank(&[1, -4, 3]), Ok(23));
        assert_eq!(grid().rank(&[2, 0, 0]).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(grid().shift(1, 1, 1), Ok((Some(9), Some(5))));
        assert_eq!(grid().shift(1, 2, -2), Ok((Some(3), None)));
        assert_eq!(grid().shift(1, 0, 0), Ok((Some(1), Some(1))));
        assert_eq!(grid().shift(1, 1, i64::MIN), Ok((Some(9), Some(5))));
        assert_eq!(grid().neighbors(3), [None, Some(15), Some(11), Some(7), Some(2), None]);
    }

    #[test]
    fn a_slice_holds_the_ranks_that_agree_in_the_dropped_dimensions() {
        let (plane, members) = grid().slice(17, &[true, false, true]).unwrap();
        assert_eq!(plane, Cartesian::new(&[2, 4], &[false, false]).unwrap());
        assert_eq!(members, [4, 5, 6, 7, 16, 17, 18, 19]);
        let (point, members) = grid().slice(17, &[false; 3]).unwrap();
        assert_eq!((point.rank(&[]), members), (Ok(0), vec![17]));
    }

    #[test]
    fn impossible_grids_and_questions_are_refused() {
        for dims in [[0, 2], [usize::MAX, 2], [1 << 16, 1 << 16]] {
            let error = Cartesian::new(&dims, &[true; 2]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Dimensions);
        }
        assert!(Cartesian::new(&[2], &[]).is_err());
        assert_eq!(grid().coords(24).unwrap_err().kind(), ErrorKind::Rank);
        assert_eq!(grid().shift(0, 3, 1).unwrap_err().kind(), ErrorKind::Dimensions);
        assert!(grid().rank(&[0, 0]).is_err() && grid().slice(0, &[true]).is_err());
    }
}
