//! The C library's test programs, compiled against the made-up interface.

#[path = "../../tests/c/jobs.rs"]
mod jobs;

use std::path::Path;

use jobs::{BUILT, command, compile_with, mpirun_from, passes};

#[test]
fn the_test_programs_pass_with_other_handles_constants_and_statuses() {
    let libraries = BUILT.join("deps");
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs");
    let shared =
        ["messages", "collectives", "objects", "datatypes", "errors", "threads", "profiler"];
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/differs.c");
    for source in
        shared.map(|name| programs.join(name).with_extension("c")).into_iter().chain([own])
    {
        let name = format!("pointer-abi-{}", source.file_stem().unwrap().display());
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let mut cc = command("cc");
        cc.args(["-I", env!("OUT_DIR"), "-I"]).arg(&programs);
        cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
        cc.arg("-Wl,--no-as-needed").arg(libraries.join("libmpi_pointer_abi.so"));
        compile_with(&mut cc, &source, &program);
        passes(&source, &mut mpirun_from(&BUILT, 3, &program));
    }
}
