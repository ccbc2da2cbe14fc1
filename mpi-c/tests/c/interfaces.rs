//! The libraries of the standard's binary interface and of Open MPI's, and the choice among all three.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::jobs::{compile_with, passes};
use crate::support::{PREFIX, command, mpirun, scratch, source, succeed};

fn compilers() -> [PathBuf; 3] {
    ["mpicc.mpich".into(), PREFIX.join("bin/mpicc_abi"), "mpicc.openmpi".into()]
}

/// Each of the test programs checks that the library is ours.
fn build(compiler: &Path, name: &str, label: &str, flags: &[&str]) -> PathBuf {
    let program = scratch(&format!("{label}-{}", compiler.file_name().unwrap().display()));
    succeed(
        command(compiler)
            .args(["-w", "-pthread", "-o"])
            .arg(&program)
            .arg(source(name))
            .args(flags),
    );
    program
}

#[test]
fn the_test_programs_pass_on_the_standard_s_interface() {
    for name in [
        "messages",
        "collectives",
        "objects",
        "datatypes",
        "errors",
        "threads",
        "profiler",
        "partitioned",
    ] {
        let (source, program) = (source(&format!("{name}.c")), scratch(&format!("abi-{name}")));
        compile_with(&mut command(PREFIX.join("bin/mpicc_abi")), &source, &program);
        passes(&source, &mut mpirun(&PREFIX, 3, &program));
    }
}

#[test]
fn programs_of_all_interfaces_work_together_however_they_are_started() {
    for (label, flags) in
        [("runpath", &[][..]), ("rpath", &["-Wl,--disable-new-dtags,-rpath,/usr/lib"])]
    {
        let [first, others @ ..] = compilers().map(|it| build(&it, "interfaces.c", label, flags));
        for wrapper in [&[][..], &["sh", "-c", "$0"]] {
            let mut job = mpirun(&PREFIX, 1, &first);
            others.iter().for_each(|it| _ = job.args([":", "-n", "1"]).args(wrapper).arg(it));
            passes(&source("interfaces.c"), &mut job);
        }
        for program in others.iter().chain([&first]) {
            passes(&source("interfaces.c"), command(PREFIX.join("bin/oxmpi-exec")).arg(program));
        }
    }
}

/// As Python loads mpi4py.
#[test]
fn a_module_of_any_interface_gets_its_own_library() {
    let (host, text) = (scratch("module-host"), scratch("module-host.c"));
    let loader = "#include <dlfcn.h>
        int main(int argc, char **argv) {
            return ((int (*)(int, char **))dlsym(dlopen(argv[1], RTLD_NOW), \"main\"))(1, argv);
        }";
    fs::write(&text, loader).unwrap();
    succeed(command("cc").arg(text).arg("-o").arg(&host).arg("-ldl"));
    for module in compilers().map(|it| build(&it, "interfaces.c", "module", &["-shared", "-fPIC"]))
    {
        passes(&source("interfaces.c"), mpirun(&PREFIX, 2, &host).arg(module));
    }
}

#[test]
fn a_cxx_program_for_open_mpi_loads_and_its_script_has_open_mpi_s_variables() {
    let program =
        build("mpicxx.openmpi".as_ref(), "cmake/sum.cpp", "sum", &["-Wl,--no-as-needed,-z,now"]);
    let script = "[ $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE = $PMI_RANK/2 ] && exec $0";
    assert_eq!(
        succeed(mpirun(&PREFIX, 2, "sh".as_ref()).args(["-c", script]).arg(program)),
        "sum ok\n"
    );
}

#[test]
fn tools_see_settings_and_counters_through_every_interface() {
    for program in compilers().map(|it| build(&it, "tools.c", "tools", &[])) {
        passes(
            &source("tools.c"),
            mpirun(&PREFIX, 2, &program).env("OXMPI_TUNE", "wait.spin_polls=77"),
        );
    }
}

#[test]
fn open_mpi_s_own_splits_follow_the_hardware() {
    let program = build("mpicc.openmpi".as_ref(), "open_mpi.c", "splits", &[]);
    let mut job = mpirun(&PREFIX, 2, "--bind-to".as_ref());
    passes(&source("open_mpi.c"), job.arg("hwthread").arg(program));
}

/// Each exported name, with an object's size.
fn exports(library: &Path) -> BTreeSet<(String, String)> {
    let listed = succeed(command("nm").args(["-DP", "--defined-only"]).arg(library));
    let export = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        let is_handle = words[0].starts_with("ompi_") && "BDR".contains(words[1]);
        (words[0].into(), if is_handle { words[3].into() } else { String::new() })
    };
    listed.lines().map(export).collect()
}

#[track_caller]
fn assert_exports(ours: &str, theirs: &[&str], is_public: impl Fn(&str) -> bool) {
    let folder = PathBuf::from(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let theirs = BTreeSet::from_iter(
        theirs.iter().flat_map(|it| exports(&folder.join(it))).filter(|it| is_public(&it.0)),
    );
    assert!(theirs.len() > 3000, "only {} were compared", theirs.len());
    assert_eq!(&theirs - &exports(&PREFIX.join(ours)), BTreeSet::new());
}

fn is_of_mpi(name: &str) -> bool {
    name.to_lowercase().trim_start_matches('p').starts_with("mpi_")
}

#[test]
fn what_programs_import_from_mpich_is_exported() {
    let is_internal = |name: &str| name.starts_with("MPI_F_ARG") || name == "MPI_F_ERRCODES_IGNORE";
    assert_exports("lib/libmpi.so.12", &["libmpich.so.12", "libmpichfort.so.12"], |name| {
        let is_listed = [
            "MPIX_",
            "PMPIX_",
            "pmpir_",
            "MPIR_F08_",
            "mpipriv",
            "mpifcmb",
            "__mpi_sizeofs",
            "__mpi_f08_link",
            "__mpi_f08_call",
        ];
        (is_of_mpi(name) || is_listed.iter().any(|it| name.starts_with(it))) && !is_internal(name)
    });
}

#[test]
fn what_programs_import_from_open_mpi_is_exported_with_its_size() {
    let header =
        succeed(command("sh").args(["-c", "echo '#include <mpi.h>' | mpicc.openmpi -E -x c -"]));
    let libraries = [
        "libmpi.so.40",
        "libmpi_mpifh.so.40",
        "libmpi_usempi_ignore_tkr.so.40",
        "libmpi_usempif08.so.40",
    ];
    assert_exports("lib/oxmpi/libmpi.so.40", &libraries, |name| {
        let is_internal = ["_f", "_f08"].iter().any(|it| name.ends_with(it))
            || name.to_lowercase().trim_end_matches('_').ends_with("_f90");
        let is_handle = name.starts_with("ompi_") && header.contains(&format!("_t {name};"));
        (is_of_mpi(name) && !is_internal)
            || is_handle
            || name.starts_with("OMPI_C_")
            || name.contains("_op_eq")
    });
}
