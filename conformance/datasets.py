"""Writes HDF5 datasets of each layout in parallel, and checks them in parallel and from one rank."""

import sys
from typing import Any

import h5py  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

WORLD = MPI.COMM_WORLD
VALUES = numpy.arange(600 * 840, dtype="f8").reshape(600, 840)
LAYOUTS: dict[str, dict[str, Any]] = {
    "contiguous": {},
    "chunked": {"chunks": (64, 100)},
    "compressed": {"chunks": (64, 100), "compression": "gzip"},
}


def main(path: str) -> None:
    columns = numpy.s_[:, WORLD.rank :: WORLD.size]
    rows = numpy.s_[600 * WORLD.rank // WORLD.size : 600 * (WORLD.rank + 1) // WORLD.size]
    with h5py.File(path, "w", driver="mpio", comm=WORLD) as file:
        for name, layout in LAYOUTS.items():
            dataset = file.create_dataset(name, VALUES.shape, "f8", **layout)
            with dataset.collective:
                dataset[columns] = VALUES[columns]
        file.create_dataset("independent", VALUES.shape, "f8", chunks=True)[columns] = VALUES[
            columns
        ]
    with h5py.File(path, "r", driver="mpio", comm=WORLD) as file:
        for dataset in file.values():
            with dataset.collective:
                assert (dataset[rows] == VALUES[rows]).all(), dataset.name
    if WORLD.rank == 0:
        with h5py.File(path, "r") as file:
            print(sum((it[...] == VALUES).all() for it in file.values()), "datasets are right")


main(sys.argv[1])
