"""Solves a Poisson problem with each of PETSc's parallel preconditioners."""

from petsc4py import PETSc  # type: ignore[import-not-found]

SIDE = 60

matrix = PETSc.Mat().createAIJ(SIDE * SIDE, nnz=(5, 2))
for row in range(*matrix.getOwnershipRange()):
    matrix[row, row] = 4
    for step in (-SIDE, -1, 1, SIDE):
        if 0 <= row + step < SIDE * SIDE and abs((row + step) % SIDE - row % SIDE) <= 1:
            matrix[row, row + step] = -1
matrix.assemble()
for preconditioner in ("gamg", "hypre", "lu"):
    solution, load = matrix.createVecs()
    load.set(1)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    solver.getPC().setFactorSolverType("mumps")
    solver.solve(load, solution)
    iterations = solver.getIterationNumber()
    PETSc.Sys.Print(f"{preconditioner}: {solution.norm():.5f} after {iterations} iterations")
