"""Compiles MPICH's tests on demand, without the cost of its configure and libtool."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

# What MPICH's configure finds on Linux with GCC, and MPI 4.1's names for three of its extensions.
DEFINES = """
    HAVE_DOUBLE__COMPLEX HAVE_FLOAT__COMPLEX HAVE_FORTRAN_BINDING HAVE_GETRUSAGE HAVE_LONG_DOUBLE
    HAVE_LONG_DOUBLE__COMPLEX HAVE_LONG_LONG HAVE_MPI_INIT_THREAD HAVE_MPI_INTEGER16
    HAVE_MPI_WIN_CREATE
    HAVE_PTHREAD_BARRIER_INIT HAVE_PTHREAD_H HAVE_STDARG_H HAVE_STDINT_H HAVE_STDLIB_H HAVE_STRING_H
    HAVE_SYS_RESOURCE_H HAVE_SYS_TIME_H HAVE_UNISTD_H HAVE__BOOL USE_LONG_DOUBLE_COMPLEX
    THREAD_PACKAGE_NAME=THREAD_PACKAGE_POSIX
    MPIX_Delete_error_class=MPI_Remove_error_class MPIX_Delete_error_code=MPI_Remove_error_code
    MPIX_Delete_error_string=MPI_Remove_error_string
"""


class BuildError(Exception):
    """Holds what the compiler printed."""


class Builder:
    """Keeps programs for as long as `mpi.h` and this file stay the same.

    They have no run path, so they serve any installation with that header.
    """

    def __init__(self, source: Path, prefix: Path) -> None:
        inputs = [Path(__file__), *sorted((prefix / "include").glob("*.h"))]
        key = hashlib.sha256(b"".join(file.read_bytes() for file in inputs)).hexdigest()
        self.source = source
        self.prefix = prefix
        self.output = source / "built" / key[:16]

    def prepare(self) -> None:
        """Builds the code that all tests share."""
        (self.output / "include").mkdir(parents=True, exist_ok=True)
        for header in ("include/mpitestconf.h", "dtpoolsconf.h"):
            (self.output / header).touch()
        names = ("mtest", "mtest_common", "dtypes")
        shared = [self.source / f"util/{name}.c" for name in names]
        shared += self.source.glob("dtpools/src/*.c")
        for kind in ("single", "thread"):
            sources = [*shared, self.source / f"util/mtest_{kind}.c"]
            self._compile(self.output / f"{kind}.o", ["-r", *sources])

    def program(self, test: str) -> Path:
        folder, _, name = test.rpartition("/")
        makefile = (self.source / folder / "Makefile.am").read_text().replace("\\\n", " ")

        def variable(suffix: str) -> list[str]:
            found = re.search(rf"^{name}_{suffix}\s*=(.*)", makefile, re.MULTILINE)
            return [word for word in found[1].split() if "$" not in word] if found else []

        sources = [self.source / folder / file for file in variable("SOURCES") or [f"{name}.c"]]
        threaded = "Makefile_threads.mtest" in makefile
        arguments: list[str | Path] = [*variable("CPPFLAGS"), *sources]
        arguments += ["-DMTEST_USE_THREAD"] if threaded else []
        arguments += [self.output / ("thread.o" if threaded else "single.o")]
        arguments += [f"-L{self.prefix}/lib", "-lmpi", "-lm", "-pthread"]
        return self._compile(self.output / test, arguments)

    def _compile(self, target: Path, arguments: list[str | Path]) -> Path:
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        includes = [self.output / "include", self.prefix / "include"]
        includes += [self.source / "include", self.source / "dtpools/include"]
        unfinished = target.with_suffix(f".{os.getpid()}")
        command: list[str | Path] = ["cc", "-O0", "-w", "-pipe", "-o", unfinished]
        command += [f"-D{define}" for define in DEFINES.split()]
        command += [f"-I{folder}" for folder in includes]
        result = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise BuildError(result.stderr)
        return unfinished.rename(target)
