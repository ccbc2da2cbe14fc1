//! A datatype's recipe, spread over the arrays in which MPI reports it.

use std::ffi::c_int;

use oxmpi_datatype::{Datatype, Distribution, FortranKind, Order, Recipe};

use crate::abi::*;
use crate::boundary::{Number, Out, OutArray, Result, fail};
use crate::objects::datatype::{self, Type};

/// Each number came from an argument of the type in which it is given back, so it fits.
#[derive(Default)]
struct Contents<'a> {
    combiner: c_int,
    is_large: bool,
    integers: Vec<c_int>,
    addresses: Vec<MPI_Aint>,
    large_counts: Vec<MPI_Count>,
    datatypes: Vec<&'a Datatype>,
}

impl<'a> Contents<'a> {
    fn of(datatype: &'a Datatype) -> Self {
        let mut contents = Self { is_large: datatype.has_large_counts(), ..Self::default() };
        contents.datatypes.extend(datatype.recipe().old());
        contents.combiner = contents.add(datatype.recipe());
        contents
    }

    /// For the functions that have no place for large counts.
    fn of_ordinary(datatype: &'a Datatype) -> Result<Self> {
        if datatype.has_large_counts() {
            fail!(MPI_ERR_TYPE, "a `_c` function made the datatype: decode it with the `_c` form");
        }
        Ok(Self::of(datatype))
    }

    /// Arguments that are `int`, or `MPI_Count` in the large-count form.
    fn ints(&mut self, values: impl IntoIterator<Item = isize>) -> &mut Self {
        if self.is_large {
            return self.aints(values);
        }
        self.integers.extend(values.into_iter().map(|value| value as c_int));
        self
    }

    fn counts(&mut self, values: impl IntoIterator<Item = usize>) -> &mut Self {
        self.ints(values.into_iter().map(usize::cast_signed))
    }

    /// Arguments that are `MPI_Aint`, or `MPI_Count` in the large-count form.
    fn aints(&mut self, values: impl IntoIterator<Item = isize>) -> &mut Self {
        if self.is_large {
            self.large_counts.extend(values.into_iter().map(|value| value as MPI_Count));
        } else {
            self.addresses.extend(values);
        }
        self
    }

    /// Adds the recipe's arguments, and returns its combiner.
    fn add(&mut self, recipe: &'a Recipe) -> c_int {
        let order_code = |order| match order {
            Order::RowMajor => MPI_ORDER_C,
            Order::ColumnMajor => MPI_ORDER_FORTRAN,
        };
        match *recipe {
            Recipe::Dup { .. } => MPI_COMBINER_DUP,
            Recipe::Contiguous { count, .. } => {
                self.counts([count]);
                MPI_COMBINER_CONTIGUOUS
            }
            Recipe::Vector { count, len, stride, .. } => {
                self.counts([count, len]).ints([stride]);
                MPI_COMBINER_VECTOR
            }
            Recipe::Hvector { count, len, stride, .. } => {
                self.counts([count, len]).aints([stride]);
                MPI_COMBINER_HVECTOR
            }
            Recipe::Indexed { ref blocks, .. } => {
                self.counts([blocks.len()]).counts(blocks.iter().map(|block| block.0));
                self.ints(blocks.iter().map(|block| block.1));
                MPI_COMBINER_INDEXED
            }
            Recipe::Hindexed { ref blocks, .. } => {
                self.counts([blocks.len()]).counts(blocks.iter().map(|block| block.0));
                self.aints(blocks.iter().map(|block| block.1));
                MPI_COMBINER_HINDEXED
            }
            Recipe::IndexedBlock { len, ref displacements, .. } => {
                self.counts([displacements.len(), len]).ints(displacements.iter().copied());
                MPI_COMBINER_INDEXED_BLOCK
            }
            Recipe::HindexedBlock { len, ref displacements, .. } => {
                self.counts([displacements.len(), len]).aints(displacements.iter().copied());
                MPI_COMBINER_HINDEXED_BLOCK
            }
            Recipe::Struct { ref fields } => {
                self.counts([fields.len()]).counts(fields.iter().map(|field| field.0));
                self.aints(fields.iter().map(|field| field.1));
                self.datatypes.extend(fields.iter().map(|field| &field.2));
                MPI_COMBINER_STRUCT
            }
            Recipe::Subarray { ref axes, order, .. } => {
                self.integers.push(axes.len() as c_int);
                self.counts(axes.iter().map(|axis| axis.size));
                self.counts(axes.iter().map(|axis| axis.len));
                self.counts(axes.iter().map(|axis| axis.start));
                self.integers.push(order_code(order));
                MPI_COMBINER_SUBARRAY
            }
            Recipe::Darray { ranks, rank, ref axes, order, .. } => {
                self.integers.extend([ranks, rank, axes.len()].map(|number| number as c_int));
                self.counts(axes.iter().map(|axis| axis.size));
                self.integers.extend(axes.iter().map(|axis| match axis.distribution {
                    Distribution::Block => MPI_DISTRIBUTE_BLOCK,
                    Distribution::Cyclic => MPI_DISTRIBUTE_CYCLIC,
                    Distribution::Whole => MPI_DISTRIBUTE_NONE,
                }));
                let darg =
                    |block: Option<_>| block.map_or(MPI_DISTRIBUTE_DFLT_DARG, |b| b as c_int);
                self.integers.extend(axes.iter().map(|axis| darg(axis.block)));
                self.integers.extend(axes.iter().map(|axis| axis.ranks as c_int));
                self.integers.push(order_code(order));
                MPI_COMBINER_DARRAY
            }
            Recipe::Resized { lower_bound, extent, .. } => {
                self.aints([lower_bound, extent]);
                MPI_COMBINER_RESIZED
            }
            Recipe::Fortran { kind, precision, range } => {
                let digits = [precision, range].map(|d| d.map_or(MPI_UNDEFINED, u32::cast_signed));
                let (digits, combiner) = match kind {
                    FortranKind::Integer => (&digits[1..], MPI_COMBINER_F90_INTEGER),
                    FortranKind::Real => (&digits[..], MPI_COMBINER_F90_REAL),
                    FortranKind::Complex => (&digits[..], MPI_COMBINER_F90_COMPLEX),
                };
                self.integers.extend(digits);
                combiner
            }
            _ => MPI_COMBINER_NAMED,
        }
    }

    /// Checks every array before making any handle, so that a refusal leaks none.
    fn write<N: Number>(
        self,
        integers: (N, OutArray<c_int>),
        addresses: (N, OutArray<MPI_Aint>),
        datatypes: (N, OutArray<MPI_Datatype>),
    ) -> Result {
        if self.combiner == MPI_COMBINER_NAMED {
            fail!(MPI_ERR_TYPE, "a named datatype has no contents");
        }
        write(&self.integers, integers, "max_integers")?;
        write(&self.addresses, addresses, "max_addresses")?;
        for (place, old) in
            places(self.datatypes.len(), datatypes, "max_datatypes")?.zip(self.datatypes)
        {
            place.set(datatype::handle_for(old)?);
        }
        Ok(())
    }
}

fn places<T: Copy, N: Number>(
    needed: usize,
    (room, array): (N, OutArray<T>),
    name: &'static str,
) -> Result<impl Iterator<Item = Out<T>>> {
    if room.non_negative(MPI_ERR_ARG, name)? < needed {
        fail!(MPI_ERR_ARG, "{name} is {room}, but the datatype's envelope asks for {needed}");
    }
    array.places(needed)
}

fn write<T: Copy>(values: &[T], array: (impl Number, OutArray<T>), name: &'static str) -> Result {
    places(values.len(), array, name)?.zip(values).for_each(|(place, &value)| place.set(value));
    Ok(())
}

pub fn type_get_envelope(
    datatype: Type,
    integers: Out<c_int>,
    addresses: Out<c_int>,
    datatypes: Out<c_int>,
    combiner: Out<c_int>,
) -> Result {
    let contents = Contents::of_ordinary(&datatype)?;
    integers.set(Number::narrow(contents.integers.len())?);
    addresses.set(Number::narrow(contents.addresses.len())?);
    datatypes.set(Number::narrow(contents.datatypes.len())?);
    combiner.give(contents.combiner)
}

pub fn type_get_envelope_c(
    datatype: Type,
    integers: Out<MPI_Count>,
    addresses: Out<MPI_Count>,
    large_counts: Out<MPI_Count>,
    datatypes: Out<MPI_Count>,
    combiner: Out<c_int>,
) -> Result {
    let contents = Contents::of(&datatype);
    integers.set(contents.integers.len() as MPI_Count);
    addresses.set(contents.addresses.len() as MPI_Count);
    large_counts.set(contents.large_counts.len() as MPI_Count);
    datatypes.set(contents.datatypes.len() as MPI_Count);
    combiner.give(contents.combiner)
}

pub fn type_get_contents(
    datatype: Type,
    max_integers: c_int,
    max_addresses: c_int,
    max_datatypes: c_int,
    integers: OutArray<c_int>,
    addresses: OutArray<MPI_Aint>,
    datatypes: OutArray<MPI_Datatype>,
) -> Result {
    let contents = Contents::of_ordinary(&datatype)?;
    contents.write((max_integers, integers), (max_addresses, addresses), (max_datatypes, datatypes))
}

#[expect(clippy::too_many_arguments, reason = "they are MPI's")]
pub fn type_get_contents_c(
    datatype: Type,
    max_integers: MPI_Count,
    max_addresses: MPI_Count,
    max_large_counts: MPI_Count,
    max_datatypes: MPI_Count,
    integers: OutArray<c_int>,
    addresses: OutArray<MPI_Aint>,
    large_counts: OutArray<MPI_Count>,
    datatypes: OutArray<MPI_Datatype>,
) -> Result {
    let contents = Contents::of(&datatype);
    write(&contents.large_counts, (max_large_counts, large_counts), "max_large_counts")?;
    contents.write((max_integers, integers), (max_addresses, addresses), (max_datatypes, datatypes))
}
