//! Hazards in operations, datatypes and the number of communicators.

use oxmpi::op::{self, Min, Sum};
use oxmpi::{Datatype, Element, Result};

use crate::context::Context;

/// The map `x → factor × x + offset`. Composing maps is associative, but not commutative.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Affine {
    factor: u32,
    offset: u32,
}

impl Affine {
    fn then(self, next: Self) -> Self {
        Self {
            factor: next.factor.wrapping_mul(self.factor),
            offset: next.factor.wrapping_mul(self.offset).wrapping_add(next.offset),
        }
    }
}

/// An unsigned minimum, and an operation that must keep rank order: nonblocking, in place, at every
/// root and across the algorithms' sizes.
pub fn reductions(context @ Context { world, .. }: &Context) -> Result<()> {
    let extreme = if world.rank() == 0 { 0 } else { u32::MAX };
    assert_eq!(world.allreduce_value(extreme, Min)?, 0);

    let compose = op::ordered(Affine::then);
    let term = |rank: usize, index: usize| Affine { factor: 3, offset: (rank + index) as u32 };
    let counts = std::iter::successors(Some(1), |count| Some(count * 6 + 1));
    for count in counts.take_while(|&count| count <= context.scaled(50_000).max(2000)) {
        for root in 0..world.size() {
            let maps: Vec<_> = (0..count).map(|index| term(world.rank(), index)).collect();
            if world.rank() != root {
                world.nonblocking().reduce(maps, Vec::new(), &compose, root)?.wait()?;
                continue;
            }
            let request = world.nonblocking().reduce(oxmpi::in_place(), maps, &compose, root)?;
            for (index, found) in request.wait()?.1.into_iter().enumerate() {
                let serial = (0..world.size()).map(|rank| term(rank, index)).reduce(Affine::then);
                assert_eq!(Some(found), serial);
            }
        }
    }
    Ok(())
}

/// One item of an empty datatype, in no buffer at all.
pub fn empty(Context { world, .. }: &Context) -> Result<()> {
    let nothing = Datatype::<i32>::element().contiguous(0)?;
    let (source, mut target) = (nothing.view(Vec::new())?, nothing.view(Vec::new())?);
    let me = world.rank();
    let status = world.sendrecv(&source, me, 0, &mut target, me, 0)?;
    assert_eq!((status.source(), status.count()), (Some(me), 0));
    world.broadcast(&mut target, 0)
}

/// Many communicators alive at once.
pub fn many(context @ Context { world, .. }: &Context) -> Result<()> {
    let live: Vec<_> = (0..context.scaled(100_000)).map(|_| world.dup()).collect::<Result<_>>()?;
    for comm in [&live[live.len() - 1], &live[0]] {
        assert_eq!(comm.allreduce_value(comm.rank(), Sum)?, (0..world.size()).sum());
    }
    Ok(())
}
