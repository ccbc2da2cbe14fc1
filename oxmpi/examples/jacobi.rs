//! Solves Laplace's equation on a square by Jacobi iteration, on a 2-D grid of ranks.
//!
//! Each rank holds a tile with a border of halo cells. One neighbourhood collective fills the halos
//! from the four neighbours, while the rank updates the cells that do not depend on them.
//!
//! `jacobi FILE [SWEEPS]` goes on from the checkpoint in FILE, which any number of ranks may have
//! written. It writes one when it has converged, or after that many sweeps.

use std::ops::Range;
use std::path::{Path, PathBuf};

use oxmpi::op::Max;
use oxmpi::{AccessMode, Blocks, Datatype, ErrorKind, Grid};

/// The number of unknowns along each side of the square.
const SIDE: usize = 32;

/// The boundary's values. The five-point stencil is exact for it, so it is also the answer.
fn exact(row: usize, column: usize) -> f64 {
    let (x, y) = (column as f64 / SIDE as f64, row as f64 / SIDE as f64);
    x * x - y * y + x * y
}

/// This rank's cells, in row-major order, with one more on every side.
struct Tile {
    /// The square's row and column at this tile's index 0.
    origin: [usize; 2],
    rows: usize,
    columns: usize,
}

impl Tile {
    fn new(grid: &Grid) -> oxmpi::Result<Self> {
        let place = grid.coordinates(grid.rank())?;
        let cut = |axis: usize, offset: usize| SIDE * (place[axis] + offset) / grid.dims()[axis];
        let (rows, columns) = (cut(0, 1) - cut(0, 0), cut(1, 1) - cut(1, 0));
        assert!(rows > 0 && columns > 0, "there are too many ranks for a side of {SIDE}");
        Ok(Self { origin: [cut(0, 0), cut(1, 0)], rows, columns })
    }

    fn indices(&self, rows: Range<usize>, columns: Range<usize>) -> impl Iterator<Item = usize> {
        rows.flat_map(move |row| columns.clone().map(move |at| row * (self.columns + 2) + at))
    }

    fn unknowns(&self) -> impl Iterator<Item = usize> {
        self.indices(1..self.rows + 1, 1..self.columns + 1)
    }

    fn exact(&self, index: usize) -> f64 {
        let width = self.columns + 2;
        exact(self.origin[0] + index / width, self.origin[1] + index % width)
    }

    /// The top, bottom, left and right lines of cells, `depth` in from the outside.
    fn sides(&self, depth: usize) -> [[Range<usize>; 2]; 4] {
        let line = |at: usize| at..at + 1;
        let (rows, columns) = (1..self.rows + 1, 1..self.columns + 1);
        [
            [line(depth), columns.clone()],
            [line(self.rows + 1 - depth), columns],
            [rows.clone(), line(depth)],
            [rows, line(self.columns + 1 - depth)],
        ]
    }

    /// Its unknowns, as a block of the square's and among its own cells.
    fn block(&self) -> oxmpi::Result<([Range<usize>; 2], Datatype<f64>)> {
        let (&Self { origin: [top, left], rows, columns }, cells) = (self, Datatype::element());
        let own = cells.subarray(&[rows + 2, columns + 2], &[1..rows + 1, 1..columns + 1])?;
        Ok(([top..top + rows, left..left + columns], own))
    }

    /// Says whether there was a checkpoint.
    fn restore(&self, grid: &Grid, path: &Path, cells: &mut [f64]) -> oxmpi::Result<bool> {
        let mut file = match grid.open(path, AccessMode::READ_ONLY) {
            Err(error) if error.kind() == ErrorKind::NoSuchFile => return Ok(false),
            opened => opened?,
        };
        let (block, own) = self.block()?;
        file.read_block(0, &[SIDE, SIDE], &block, &mut own.view(cells)?)?;
        file.close().and(Ok(true))
    }

    /// The last checkpoint stays until the new one is whole.
    fn save(&self, grid: &Grid, path: &Path, cells: &[f64]) -> Outcome {
        let (unfinished, (block, own)) = (path.with_added_extension("new"), self.block()?);
        let mut file = grid.open(&unfinished, AccessMode::CREATE | AccessMode::WRITE_ONLY)?;
        file.write_block(0, &[SIDE, SIDE], &block, &own.view(cells)?)?;
        file.sync()?;
        file.close()?;
        if grid.rank() == 0 {
            std::fs::rename(unfinished, path)?;
        }
        Ok(())
    }

    fn update(&self, old: &[f64], new: &mut [f64], index: usize) {
        let width = self.columns + 2;
        new[index] =
            (old[index - 1] + old[index + 1] + old[index - width] + old[index + width]) / 4.0;
    }
}

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let checkpoint = std::env::args_os().nth(1).map(PathBuf::from);
    let most_sweeps = std::env::args().nth(2).map_or(Ok(usize::MAX), |text| text.parse())?;
    let universe = oxmpi::init()?;
    let grid = universe.world().cartesian(&[0, 0], &[false, false])?;
    let tile = Tile::new(&grid)?;
    let shape = [tile.rows + 2, tile.columns + 2];

    let mut old: Vec<f64> = (0..shape[0] * shape[1]).map(|index| tile.exact(index)).collect();
    tile.unknowns().for_each(|index| old[index] = 0.0);
    if let Some(path) = &checkpoint
        && tile.restore(&grid, path, &mut old)?
        && grid.rank() == 0
    {
        println!("restarted from {}", path.display());
    }
    let mut new = old.clone();

    // Edges are sent straight from the tile. Halos arrive in a buffer of their own, since the tile
    // is being read meanwhile. Beyond the square's edge nothing arrives, and the boundary stays.
    let edges = tile.sides(1).map(|side| Datatype::element().subarray(&shape, &side));
    let edges = Blocks::selected(edges.into_iter().collect::<Result<Vec<_>, _>>()?);
    let halos = Blocks::new([tile.columns, tile.columns, tile.rows, tile.rows]);
    let cells_of = |[rows, columns]: [Range<usize>; 2]| tile.indices(rows, columns);
    let halo_cells: Vec<_> = tile.sides(0).into_iter().flat_map(cells_of).collect();
    let mut halo: Vec<_> = halo_cells.iter().map(|&index| tile.exact(index)).collect();

    let (mut sweeps, mut has_converged) = (0, false);
    while !has_converged && sweeps < most_sweeps {
        grid.scope(|requests| {
            requests.neighbor_alltoallv(&old, &mut halo, &edges, &halos)?;
            let interior = tile.indices(2..tile.rows, 2..tile.columns);
            interior.for_each(|index| tile.update(&old, &mut new, index));
            Ok(())
        })?;
        halo_cells.iter().zip(&halo).for_each(|(&index, &value)| old[index] = value);
        let rim = tile.sides(1).into_iter().flat_map(cells_of);
        rim.for_each(|index| tile.update(&old, &mut new, index));

        std::mem::swap(&mut old, &mut new);
        sweeps += 1;
        let change = largest(tile.unknowns().map(|index| new[index] - old[index]));
        has_converged = sweeps % 10 == 0 && grid.allreduce_value(change, Max)? < 1e-7;
    }
    if let Some(path) = &checkpoint {
        tile.save(&grid, path, &old)?;
    }

    let error = largest(tile.unknowns().map(|index| old[index] - tile.exact(index)));
    let error = grid.allreduce_value(error, Max)?;
    assert!(!has_converged || error < 1e-4, "the solution is off by {error}");
    if grid.rank() == 0 {
        let verb = if has_converged { "converged in" } else { "stopped after" };
        println!("{verb} {sweeps} sweeps, off by {error:.1e}, on {:?} ranks", grid.dims());
    }
    Ok(universe.finalize()?)
}

fn largest(differences: impl Iterator<Item = f64>) -> f64 {
    differences.map(f64::abs).fold(0.0, f64::max)
}
