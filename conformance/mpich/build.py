"""Compiles MPICH's tests on demand, without the cost of its configure and libtool."""

import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

# What MPICH's configure finds on Linux with GCC, and MPI 4.1's names for three of its extensions.
DEFINES = """
    HAVE_DOUBLE__COMPLEX HAVE_FLOAT__COMPLEX HAVE_FORTRAN_BINDING HAVE_GETRUSAGE HAVE_LONG_DOUBLE
    HAVE_LONG_DOUBLE__COMPLEX HAVE_LONG_LONG HAVE_MPI_INIT_THREAD HAVE_MPI_INTEGER16
    HAVE_MPI_WIN_CREATE F77_NAME_LOWER_USCORE
    HAVE_PTHREAD_BARRIER_INIT HAVE_PTHREAD_H HAVE_STDARG_H HAVE_STDINT_H HAVE_STDLIB_H HAVE_STRING_H
    HAVE_SYS_RESOURCE_H HAVE_SYS_TIME_H HAVE_UNISTD_H HAVE__BOOL USE_LONG_DOUBLE_COMPLEX
    THREAD_PACKAGE_NAME=THREAD_PACKAGE_POSIX
    MPIX_Delete_error_class=MPI_Remove_error_class MPIX_Delete_error_code=MPI_Remove_error_code
    MPIX_Delete_error_string=MPI_Remove_error_string
"""
# The same for the headers of its Fortran tests.
KINDS = {
    "@F77_MPI_ADDRESS@": "integer (kind=MPI_ADDRESS_KIND)",
    "@F77_MPI_OFFSET@": "integer (kind=MPI_OFFSET_KIND)",
}
BINDINGS = {"f77": "f", "f90": "f90", "f08": "f90"}


class BuildError(Exception):
    """Holds what the compiler printed."""


class Builder:
    """Keeps programs for as long as `mpi.h` and this file stay the same.

    The jobs' library path comes before any run path, so they serve any installation with that header.
    """

    def __init__(self, source: Path, prefix: Path) -> None:
        inputs = [Path(__file__), *sorted((prefix / "include").glob("*.h"))]
        inputs += sorted((prefix / "include").glob("*.mod"))
        key = hashlib.sha256(b"".join(file.read_bytes() for file in inputs)).hexdigest()
        self.source = source
        self.prefix = prefix
        self.output = source / "built" / key[:16]

    def prepare(self) -> None:
        """Builds the code that all tests share."""
        (self.output / "include").mkdir(parents=True, exist_ok=True)
        (self.source / "include/mpitestconf.h").touch()
        (self.output / "dtpoolsconf.h").touch()
        names = ("mtest", "mtest_common", "dtypes")
        shared = [self.source / f"util/{name}.c" for name in names]
        shared += self.source.glob("dtpools/src/*.c")
        for kind in ("single", "thread"):
            sources = [*shared, self.source / f"util/mtest_{kind}.c"]
            self._compile(self.output / f"{kind}.o", ["-r", *sources])
        for template in self.source.glob("f77/*/*.h.in"):
            text = re.sub(r"@\w+@", lambda name: KINDS[name[0]], template.read_text())
            (self.output / "include" / template.stem).write_text(text)
        # Most of the Fortran tests of files come from templates, in the folder that they are run from.
        for template in self.source.glob("f??/io/ioharness.tlt"):
            script = (self.source / "maint/testmerge.in").read_text().partition("\n")[2]
            command = ["perl", "-e", script, "--", f"-defn={self.source}/maint/common.defn"]
            command += ["ioharness.defn", template.name]
            subprocess.run(command, cwd=template.parent, capture_output=True, check=True)

    def program(self, test: str) -> Path:
        folder, _, name = test.rpartition("/")
        makefile = (self.source / folder / "Makefile.am").read_text().replace("\\\n", " ")

        def variable(suffix: str) -> list[str]:
            found = re.search(rf"^{name}_{suffix}\s*=(.*)", makefile, re.MULTILINE)
            return [word for word in found[1].split() if "$" not in word] if found else []

        binding = next((part for part in folder.split("/") if part in BINDINGS), None)
        files = variable("SOURCES") or [f"{name}.{BINDINGS[binding] if binding else 'c'}"]
        sources = [self._find(folder, file) for file in files]
        if binding and any(source.suffix != ".c" for source in sources):
            utilities = self.source / f"util/mtest_{binding}.{BINDINGS[binding]}"
            return self._compile(self.output / test, ["-fcray-pointer", utilities, *sources], True)
        threaded = "Makefile_threads.mtest" in makefile
        arguments: list[str | Path] = [*variable("CPPFLAGS"), *sources]
        arguments += ["-DMTEST_USE_THREAD"] if threaded else []
        arguments += [self.output / ("thread.o" if threaded else "single.o")]
        arguments += [f"-L{self.prefix}/lib", "-lmpi", "-lm", "-pthread"]
        return self._compile(self.output / test, arguments)

    def _find(self, folder: str, file: str) -> Path:
        """A source. If it is C, MPICH's makefiles may copy it from the folder of another binding."""
        others = self.source.glob(f"f??/{Path(folder).name}/{file}")
        own = self.source / folder / file
        return own if own.exists() or own.suffix != ".c" else next(others, own)

    def _compile(self, target: Path, arguments: list[str | Path], is_fortran: bool = False) -> Path:
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        includes = [self.output / "include", self.prefix / "include"]
        includes += [self.source / "include", self.source / "dtpools/include"]
        unfinished = target.with_suffix(f".{os.getpid()}")
        compiler = self.prefix / "bin/mpifort" if is_fortran else "cc"
        command: list[str | Path] = [compiler, "-O0", "-w", "-pipe", "-o", unfinished]
        command += [f"-D{define}" for define in DEFINES.split()]
        command += [f"-I{folder}" for folder in includes]
        command += arguments
        # Fortran's modules are written to the current folder.
        with tempfile.TemporaryDirectory() as work:
            result = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise BuildError(result.stderr)
        return unfinished.rename(target)
