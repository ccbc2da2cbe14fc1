//! Reductions whose results do not depend on the order of evaluation: no float is rounded, and no
//! predefined operation overflows, at up to five ranks.

use fastrand::Rng;

#[derive(Clone, Debug)]
pub struct Reduction {
    pub kind: Kind,
    pub scalar: Scalar,
    pub op: Op,
    /// How many elements each rank contributes.
    pub count: usize,
    /// How many this rank's result has.
    pub results: usize,
    pub in_place: bool,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Reduce(usize),
    Allreduce,
    ScatterBlock,
    Scatter(Vec<usize>),
    Scan,
    /// The first rank gets no result.
    Exscan {
        is_first: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    U8,
    I16,
    I32,
    I64,
    U64,
    F32,
    F64,
    /// `MPI_2INT`.
    Pair,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Sum,
    Prod,
    Min,
    Max,
    Land,
    Lor,
    Lxor,
    Band,
    Bor,
    Bxor,
    Minloc,
    Maxloc,
    /// [`blend`], as a user's operation.
    Blend,
    /// [`compose`], as a user's operation.
    Compose,
}

/// Commutative, and not one of MPI's.
pub fn blend(left: u64, right: u64) -> u64 {
    left.wrapping_mul(right).wrapping_add(left).wrapping_add(right)
}

/// Not commutative: each value is a map `x -> high * x + low`, and `left` is applied first.
pub fn compose(left: u64, right: u64) -> u64 {
    let halves = |map: u64| ((map >> 32) as u32 | 1, map as u32);
    let ((a, b), (c, d)) = (halves(left), halves(right));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

/// An operation, and a type that it applies to.
pub fn random(rng: &mut Rng) -> (Op, Scalar) {
    use {Op::*, Scalar::*};
    let ops = [Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor, Minloc, Maxloc, Blend];
    let op = if rng.u8(..6) == 0 { Compose } else { rng.choice(ops).unwrap() };
    let scalars: &[Scalar] = match op {
        Sum | Prod | Min | Max => &[U8, I16, I32, I64, U64, F32, F64],
        Land | Lor | Lxor | Band | Bor | Bxor => &[U8, I16, I32, I64, U64],
        Minloc | Maxloc => &[Pair],
        Blend | Compose => &[U64],
    };
    (op, *rng.choice(scalars).unwrap())
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Pair => 8,
        }
    }
}

impl Reduction {
    /// The send buffer, unless it is in place, and the receive buffer.
    pub fn buffers(&self) -> (Option<Vec<u8>>, Vec<u8>) {
        let mut rng = Rng::with_seed(self.seed);
        let mut terms = Vec::new();
        (0..self.count).for_each(|_| self.push_term(&mut rng, &mut terms));
        match self.in_place {
            true => (None, terms),
            false => (Some(terms), vec![0; self.results * self.scalar.size()]),
        }
    }

    fn push_term(&self, rng: &mut Rng, terms: &mut Vec<u8>) {
        let lowest = if matches!(self.scalar, Scalar::U8 | Scalar::U64) { 0 } else { -3 };
        let value = match (self.op, self.scalar) {
            (Op::Sum | Op::Prod, _) => rng.i64(lowest..=3),
            (Op::Land | Op::Lor | Op::Lxor, _) => rng.i64(0..3),
            (Op::Min | Op::Max, Scalar::F32 | Scalar::F64) => rng.i64(-999..999),
            // MPICH 4.0 compares unsigned integers as if they were signed.
            (Op::Min | Op::Max, Scalar::U8 | Scalar::U64) => rng.i64(0..) & !0x80,
            _ => rng.i64(..),
        };
        match self.scalar {
            Scalar::U8 => terms.push(value as u8),
            Scalar::I16 => terms.extend((value as i16).to_ne_bytes()),
            Scalar::I32 => terms.extend((value as i32).to_ne_bytes()),
            Scalar::I64 | Scalar::U64 => terms.extend(value.to_ne_bytes()),
            // An odd half is never zero, whose sign would depend on how a sum is started.
            Scalar::F32 => terms.extend((value as f32 + 0.5).to_ne_bytes()),
            Scalar::F64 => terms.extend((value as f64 + 0.5).to_ne_bytes()),
            Scalar::Pair => {
                terms
                    .extend([rng.i32(-1..2), rng.i32(0..9)].into_iter().flat_map(i32::to_ne_bytes));
            }
        }
    }
}
