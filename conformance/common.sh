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
        if [[ $library -ef $3 ]]; then
            started=$((started + 1))
        # Behind a wrapper, our aliases and the libraries of all our interfaces are loaded.
        elif [[ $3 != "$PREFIX"/* || $(realpath -- "$library") != "$PREFIX"/lib/* ]]; then
            fail "$1" "it loaded $library"
        fi
    done < <(sed -n 's/.*calling init: \(.*\/libmpi\(ch\|_abi\)\?\.so[.0-9]*\)$/\1/p' "$1".loader.*)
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
    loaded_only "$label" "$ranks" "$PREFIX/lib/${library:-libmpi.so.12}"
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

# from_conda_forge PACKAGE... FOLDER
from_conda_forge() {
    micromamba create --quiet --yes --channel conda-forge "${@:1:$#-1}" --prefix "${*: -1}"
}

# Installs MPICH 5 in $cache/mpich-5.
need_mpich() {
    once mpich-5 from_conda_forge mpich=5
}

# mpich/exceptions.txt is written for this version, which is Debian 12's.
mpich_version=4.0.2
mpich_source=$cache/mpich-source-$mpich_version

# A private copy of apt's sources and lists leaves the system's alone, and needs no root.
fetch_mpich_source() (
    mkdir -p "$1"/apt/{sources,lists/partial}
    cd "$1/apt"
    # shellcheck disable=SC2016 # The fields are apt's.
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' \
        'Release: bookworm' | sort -u >sources/debian.list
    apt=(
        apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/sources"
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)"
    )
    "${apt[@]}" update
    "${apt[@]}" source --download-only mpich >/dev/null
    if [[ ! -f mpich_$mpich_version.orig.tar.xz ]]; then
        echo "This suite needs MPICH $mpich_version, as in Debian 12, and apt gave:" mpich_*.orig.* >&2
        exit 1
    fi
    tar -C "$1" -xf "mpich_$mpich_version.orig.tar.xz" --strip-components=3 "mpich-$mpich_version/test/mpi"
    mkdir "$1/romio"
    tar -C "$1/romio" -xf "mpich_$mpich_version.orig.tar.xz" --strip-components=5 "mpich-$mpich_version/src/mpi/romio/test"
    rm -r "$1/apt"
)
# Puts MPICH's tests in $mpich_source, with ROMIO's in the folder romio.
need_mpich_source() {
    once "${mpich_source##*/}" fetch_mpich_source
}

# on_mpich LABEL RANKS COMMAND...: as `job`, but under MPICH 5, or the one in $mpich_prefix.
on_mpich() {
    local label=$1 ranks=$2 mpich=${mpich_prefix:-$cache/mpich-5}
    shift 2
    UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=lo timeout 900 \
        "$mpich/bin/mpiexec" -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n "$ranks" \
        env "LD_LIBRARY_PATH=$mpich/lib" LD_DEBUG=files "LD_DEBUG_OUTPUT=$PWD/$label.loader" \
        "$@" >"$label.log" 2>&1 </dev/null || fail "$label" "the reference failed"
    loaded_only "$label" "$ranks" "$mpich/lib/libmpi.so.12"
}

# Has later jobs run on two hosts of two slots, in namespaces of their own and each with an sshd. They
# go when the script does.
use_two_hosts() {
    mkdir hosts
    coproc HOSTS { cd hosts && exec unshare --pid --net --uts --mount --mount-proc --kill-child \
        sh "$root/tests/tests/cluster/hosts.sh" 2; } 2>hosts.log
    read -r -u "${HOSTS[0]}" _ready || fail hosts "making hosts needs root, iproute2 and sshd"
    mpirun=(nsenter --target "$HOSTS_PID" --net --uts --mount "--pid=/proc/$HOSTS_PID/ns/pid_for_children"
        "--wdns=$PWD" env "PATH=$PWD/hosts/bin:$PATH" OXMPI_TCP_IF=eth0 "$PREFIX/bin/mpirun" --host "h1:2,h2:2")
}

# compile NAME: builds one of our own C programs, in this folder.
compile() {
    "$PREFIX/bin/mpicc" -g -O1 -pthread "$root/mpi-c/tests/programs/$1.c" -o "$1"
}

# Has later jobs run on two nodes of two slots, both of which are this machine.
use_two_nodes() {
    mpirun=("$PREFIX/bin/mpirun" --host "first:2,second:2" --launch-agent "$root/tests/local-agent")
}

# from_debian PACKAGE... FOLDER: unpacks these packages, and installs nothing.
from_debian() (
    mkdir -p "${*: -1}"
    cd "${*: -1}"
    apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "${@:1:$#-1}"
    for package in *.deb; do dpkg --extract "$package" .; done
    rm ./*.deb
)

# on_debian MPI LABEL RANKS COMMAND...: as `job`, but under Debian's mpich or openmpi.
on_debian() {
    local launcher=(mpirun.mpich -launcher fork -iface lo)
    [[ $1 == mpich ]] || launcher=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1
        --mca btl "self,vader" --mca oob_tcp_if_include lo)
    UCX_TLS=self,sm timeout 900 "${launcher[@]}" -n "$3" "${@:4}" >"$2.log" 2>&1 </dev/null ||
        fail "$2" "the reference failed"
}

# agree LABEL REFERENCE PATTERN: both jobs printed the same matches, and some.
agree() {
    expect "$1" "$3"
    diff <(grep -Eo -- "$3" "$1.log") <(grep -Eo -- "$3" "$2.log") >"$1.diff" || fail "$1" "it differs from $2"
}

# Installs these of Debian's packages, which needs root unless they are there.
need_packages() {
    dpkg --status "$@" >/dev/null 2>&1 ||
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >packages.log
}
