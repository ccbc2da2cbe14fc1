//! Groups.

use std::ffi::c_int;

use oxmpi_core::{Comparison, RankRange};

use crate::abi::*;
use crate::boundary::{Array, Number, Out, OutArray, Result};
use crate::objects::group::{self, Group};
use crate::objects::process;

pub fn group_size(group: Group, size: Out<c_int>) -> Result {
    size.give(group.size() as c_int)
}

pub fn group_rank(group: Group, rank: Out<c_int>) -> Result {
    rank.give(c_int::or_undefined(group.rank_of(process::running()?.runtime.rank())))
}

pub fn group_translate_ranks(
    from: Group,
    n: c_int,
    ranks: Array<c_int>,
    to: Group,
    translated: OutArray<c_int>,
) -> Result {
    let translate = |&rank: &c_int| match rank {
        MPI_PROC_NULL => Ok(MPI_PROC_NULL),
        _ => Ok(c_int::or_undefined(
            from.translate(rank.non_negative(MPI_ERR_RANK, "a rank")?, &to)?,
        )),
    };
    let n = n.non_negative(MPI_ERR_ARG, "n")?;
    let results = ranks.read(n)?.iter().map(translate).collect::<Result<Vec<_>>>()?;
    translated.fill(n, results.into_iter())
}

pub fn group_compare(first: Group, second: Group, result: Out<c_int>) -> Result {
    result.give(comparison(first.compare(&second)))
}

pub fn comparison(comparison: Comparison) -> c_int {
    match comparison {
        Comparison::Identical => MPI_IDENT,
        Comparison::Congruent => MPI_CONGRUENT,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    }
}

pub fn group_union(first: Group, second: Group, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(first.union(&second))?)
}

pub fn group_intersection(first: Group, second: Group, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(first.intersection(&second))?)
}

pub fn group_difference(first: Group, second: Group, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(first.difference(&second))?)
}

pub fn group_incl(group: Group, n: c_int, ranks: Array<c_int>, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(group.include(&read_ranks(n, ranks)?)?)?)
}

pub fn group_excl(group: Group, n: c_int, ranks: Array<c_int>, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(group.exclude(&read_ranks(n, ranks)?)?)?)
}

type Ranges = Array<[c_int; 3]>;

pub fn group_range_incl(group: Group, n: c_int, ranges: Ranges, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(group.include_ranges(&read_ranges(n, ranges)?)?)?)
}

pub fn group_range_excl(group: Group, n: c_int, ranges: Ranges, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(group.exclude_ranges(&read_ranges(n, ranges)?)?)?)
}

pub fn group_free(handle: Out<MPI_Group>) -> Result {
    group::remove(handle.get())?;
    handle.give(MPI_GROUP_NULL)
}

fn read_ranks(n: c_int, ranks: Array<c_int>) -> Result<Vec<usize>> {
    ranks.non_negatives(n.non_negative(MPI_ERR_ARG, "n")?, MPI_ERR_RANK)
}

fn read_ranges(n: c_int, ranges: Ranges) -> Result<Vec<RankRange>> {
    let triples = ranges.read(n.non_negative(MPI_ERR_ARG, "n")?)?.iter().map(|r| r.map(i64::from));
    Ok(triples.map(|[first, last, stride]| RankRange { first, last, stride }).collect())
}
