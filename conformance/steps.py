"""Writes steps of a distributed array with ADIOS2's BP5 engine, and reads them back."""

import sys

import numpy  # type: ignore[import-not-found]
from adios2 import Adios, Stream  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

WORLD = MPI.COMM_WORLD
STEPS = 3
EACH = 100_000
VALUES = numpy.arange(EACH * WORLD.size, dtype="f8")


def main(path: str, aggregation: str) -> None:
    adios = Adios(comm=WORLD)
    output = adios.declare_io("output")
    output.set_engine("BP5")
    output.set_parameter("AggregationType", aggregation)
    start = EACH * WORLD.rank
    with Stream(output, path, "w", WORLD) as stream:
        for step in stream.steps(STEPS):
            ours = VALUES[start : start + EACH] + step.current_step()
            stream.write("values", ours, [VALUES.size], [start], [EACH])
    with Stream(path, "r", WORLD) as stream:
        right = sum((it.read("values") == VALUES + it.current_step()).all() for it in stream.steps())
    right = WORLD.allreduce(right, MPI.MIN)
    if WORLD.rank == 0:
        print(f"{right} steps are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
