# shellcheck shell=bash
# What the suites share. conformance/run starts each in a folder for its logs, with PREFIX and QUICK set.
set -euo pipefail

root=$(realpath -- "$(dirname "${BASH_SOURCE[0]}")/..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/oxmpi-conformance
suite=${0##*/}
mkdir -p "$cache"
export OXMPI_TCP_IF=lo OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# fail LABEL REASON
fail() {
    tail -n 40 "$1.log" >&2
    echo "FAILED $suite $1: $2" >&2
    exit 1
}

# passed LABEL [DETAIL]
passed() {
    printf 'ok  %-10s %-32s %4d s  %s\n' "$suite" "$1" "$SECONDS" "${2-}"
    SECONDS=0
}

# loaded_only LABEL RANKS LIBRARY: the loader's own record shows that every rank started LIBRARY, and
# that no process started another MPI. An MPICH program would pass just as well on MPICH.
loaded_only() {
    local started=0 library
    while read -r library; do
        # An alias is empty, and only leads the loader to the library beside its folder.
        [[ ${library%/*} -ef ${3%/*}/oxmpi-aliases ]] && continue
        [[ $library -ef $3 ]] || fail "$1" "it loaded $library"
        started=$((started + 1))
    done < <(sed -n 's/.*calling init: \(.*\/libmpi\(ch\)\?\.so[.0-9]*\)$/\1/p' "$1".loader.*)
    ((started >= $2)) || fail "$1" "only $started of $2 ranks loaded $3"
    rm "$1".loader.*
}

# job LABEL RANKS COMMAND...: runs COMMAND under oxmpi, with its output in LABEL.log.
mpirun=("$PREFIX/bin/mpirun")
job() {
    local label=$1 ranks=$2
    shift 2
    "${mpirun[@]}" --timeout 1800 -n "$ranks" \
        env LD_DEBUG=files "LD_DEBUG_OUTPUT=$PWD/$label.loader" "$@" >"$label.log" 2>&1 </dev/null ||
        fail "$label" "it ended with status $?"
    loaded_only "$label" "$ranks" "$PREFIX/lib/libmpi.so.12"
}

# expect LABEL PATTERN: the job printed a line that matches.
expect() {
    grep -Eq -- "$2" "$1.log" || fail "$1" "it printed nothing like '$2'"
}

# once NAME COMMAND...: has COMMAND fill the folder $cache/NAME, unless an earlier run did.
once() {
    local folder=$cache/$1
    shift
    [[ -e $folder/.complete ]] && return
    rm -rf "$folder"
    "$@" "$folder"
    touch "$folder/.complete"
    SECONDS=0
}

# from_pypi PACKAGE... FOLDER: a virtual environment with these packages and no others, so with no MPI.
from_pypi() {
    python3 -m venv "${*: -1}"
    "${*: -1}/bin/pip" install --quiet --disable-pip-version-check --no-deps "${@:1:$#-1}"
}

# Installs MPICH 5 in $cache/mpich-5.
need_mpich() {
    once mpich-5 micromamba create --quiet --yes --channel conda-forge mpich=5 --prefix
}

# compile NAME: builds one of our own C programs, in this folder.
compile() {
    "$PREFIX/bin/mpicc" -g -O1 -pthread "$root/mpi-c/tests/programs/$1.c" -o "$1"
}
