"""Calls the Rust module from mpi4py. Cargo's libranked.so must be on the path, as ranked.so."""

import ranked  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
half = world.Split(world.rank % 2)
expected = half.allreduce(world.rank) / half.size
assert ranked.mean(half, [world.rank - 1.0, world.rank + 1.0]) == expected

ring = MPI.Comm.fromhandle(ranked.ring(world))
left, right = MPI.Cartcomm(ring).Shift(0, 1)
assert ring.sendrecv(ring.rank, right, source=left) == left
ring.Free()
if world.rank == 0:
    print("Rust and Python agree")
