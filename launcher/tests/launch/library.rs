//! Which `libmpi` a rank loads. The libraries here only say whose they are.

use std::fs;
use std::process::Command;

use oxmpi_pmi::mark;

use crate::MPIRUN;
use crate::harness::{Scratch, run, text};

const LINKED: &str =
    "int puts(const char *); const char *whose(void); int main(void) { puts(whose()); }";
const OPENING: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int argc, char **argv) {
        const char *(*whose)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "whose");
        puts(whose());
    }"#;
const HELLO: &str = r#"
    #include <mpi.h>
    #include <stdio.h>
    int main(void) { MPI_Init(0, 0); puts("ran"); return MPI_Finalize(); }"#;

/// A prefix that the loader's lists cannot hold.
const AWKWARD: &str = "our: mpi";

fn compile(scratch: &Scratch, source: &str, output: &str, flags: &str) {
    fs::write(scratch.path("source.c"), source).unwrap();
    run(scratch.command("cc").args(["source.c", "-o", output]).args(flags.split_whitespace()))
        .output();
}

fn library(scratch: &Scratch, folder: &str, name: &str, whose: &str) {
    let source = format!("const char *whose(void) {{ return \"{whose}\"; }}");
    let flags = format!("-shared -fPIC -Wl,-soname,{name}");
    compile(scratch, &source, &format!("{folder}/{name}"), &flags);
}

/// An installation in `prefix`, and programs tied to another library.
fn installed(prefix: &str) -> Scratch {
    let scratch = Scratch::new();
    let (bin, lib) = (format!("{prefix}/bin"), format!("{prefix}/lib"));
    for folder in [&bin, &lib, "other"] {
        fs::create_dir_all(scratch.path(folder)).unwrap();
    }
    run(scratch.command("cp").args([MPIRUN, &bin])).output();
    std::os::unix::fs::symlink(format!("{bin}/mpirun"), scratch.path("installed")).unwrap();
    library(&scratch, &lib, "libmpi.so.12", "ours");
    run(scratch.command(concat!(env!("CARGO_MANIFEST_DIR"), "/install-aliases")).arg(lib)).output();

    let rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/other";
    for (program, name) in
        [("conda", "libmpi.so.12"), ("debian", "libmpich.so.12"), ("intel", "libmpifort.so.12")]
    {
        library(&scratch, "other", name, "theirs");
        compile(&scratch, LINKED, program, &format!("other/{name} {rpath}"));
    }
    let runpath = "other/libmpich.so.12 -Wl,--enable-new-dtags,-rpath,$ORIGIN/other";
    compile(&scratch, LINKED, "runpath", runpath);
    compile(&scratch, OPENING, "python", &format!("-ldl {rpath}"));
    scratch
}

fn mpirun(scratch: &Scratch, words: &str) -> Command {
    let mut command = scratch.command(scratch.path("installed"));
    command.args(words.split(' '));
    command
}

#[test]
fn programs_with_our_interface_load_our_library_and_a_flag_turns_that_off() {
    let script = "echo $(./conda; ./debian; ./intel; ./runpath; ./python libmpich.so.12)";
    let [ours, theirs] = ["ours", "theirs"].map(|whose| [whose; 5].join(" "));
    for prefix in ["plain", AWKWARD] {
        let scratch = installed(prefix);
        std::os::unix::fs::symlink(MPIRUN, scratch.path("inner")).unwrap();
        let job = |flags| run(mpirun(&scratch, flags).args(["sh", "-c", script])).lines();
        assert_eq!(job("--host localhost,a"), [&*ours; 2]);
        assert_eq!(job("--host localhost,a --keep-libmpi"), [&*theirs; 2]);
        assert_eq!(job("-n 1 env ./inner -n 1 --keep-libmpi"), [&*theirs]);
        let direct = "-n 1 ./conda : -n 1 ./debian : -n 1 ./intel : -n 1 ./runpath";
        assert_eq!(
            run(mpirun(&scratch, direct).env("LD_LIBRARY_PATH", "other")).lines(),
            ["ours"; 4]
        );
    }
}

#[test]
fn a_program_in_a_user_namespace_loads_our_library() {
    let scratch = installed("plain");
    assert_eq!(run(&mut mpirun(&scratch, "-n 1 unshare --user ./conda")).lines(), ["ours"]);
}

#[test]
fn nothing_is_preloaded_into_a_program_that_is_linked_to_oxmpi() {
    let scratch = installed("plain");
    let source = r#"#include <stdlib.h>
        const char *whose(void);
        int main(void) { return *whose() != 'o' || getenv("LD_PRELOAD") || getenv("LD_AUDIT"); }"#;
    let flags = "plain/lib/libmpi.so.12 -Wl,--enable-new-dtags,-rpath,$ORIGIN/plain/lib";
    compile(&scratch, source, "linked", flags);
    run(&mut mpirun(&scratch, "-n 1 ./linked")).output();
}

#[test]
fn a_program_with_oxmpi_inside_gets_the_c_library_only_as_a_guest() {
    let scratch = installed("plain");
    for sections in [&[mark::SECTION][..], &[mark::SECTION, mark::GUEST_SECTION]] {
        let notes = sections.iter().map(|it| {
            format!(r#"asm(".pushsection {it},\"a\",@note; .long 0, 0, 0; .popsection");"#)
        });
        compile(&scratch, &(notes.collect::<String>() + "int main(void) {}"), "marked", "");
        let loaded = run(&mut mpirun(&scratch, "-n 1 -x LD_DEBUG=files ./marked")).err;
        assert!(loaded.contains("libc.so"), "{loaded}");
        assert_eq!(loaded.contains("libmpi.so"), sections.len() == 2, "{loaded}");
    }
}

#[test]
fn a_linked_profiler_comes_before_our_library() {
    let scratch = installed("plain");
    library(&scratch, "other", "libprofiler.so", "profiled");
    let flags =
        "-Wl,--no-as-needed other/libprofiler.so other/libmpi.so.12 -Wl,-rpath,$ORIGIN/other";
    compile(&scratch, LINKED, "profiled", flags);
    let job = "-n 1 ./profiled : -n 1 env ./profiled";
    assert_eq!(run(&mut mpirun(&scratch, job)).lines(), ["profiled"; 2]);
}

fn build_hello(scratch: &Scratch, compiler: &str) {
    fs::write(scratch.path("hello.c"), HELLO).unwrap();
    run(scratch.command(compiler).args(["hello.c", "-o", "hello"])).output();
}

#[test]
fn a_program_built_for_open_mpi_is_refused_by_name_even_behind_a_wrapper() {
    let scratch = Scratch::new();
    build_hello(&scratch, "mpicc.openmpi");
    run(&mut scratch.mpirun("-n 2 ./hello")).failed(126, &["hello\" was built for Open MPI"]);
    // With this, Open MPI starts no daemon and opens no port.
    let ended = run(scratch
        .shell("-n 2", "OMPI_MCA_pml=ob1 ./hello")
        .env("OMPI_MCA_ess_singleton_isolated", "1"));
    assert!(!ended.status.success() && ended.err.contains("built for Open MPI"), "{ended:?}");
    assert!(!text(ended.out).contains("ran\n"));
}

#[test]
fn a_program_that_reaches_init_on_another_library_is_refused() {
    let scratch = Scratch::new();
    build_hello(&scratch, "mpicc.mpich");
    let ended = run(&mut scratch.mpirun("-n 2 ./hello"));
    ended.failed(1, &["another MPI library", "--keep-libmpi"]);
    assert_eq!(ended.out, b"");
}

#[test]
fn allocators_sanitizers_and_valgrind_are_not_disturbed() {
    let scratch = installed(AWKWARD);
    // As much static thread-local storage as jemalloc has.
    let allocator = r#"__thread char cache[3500] __attribute__((tls_model("initial-exec")));
        const char *whose(void) { return cache; }"#;
    let smallest_thread = "#include <pthread.h>
        const char *whose(void);
        int main(void) {
            pthread_t thread;
            pthread_attr_t small;
            pthread_attr_init(&small);
            pthread_attr_setstacksize(&small, 16384);
            return pthread_create(&thread, &small, (void *(*)(void *))whose, 0) || pthread_join(thread, 0);
        }";
    compile(&scratch, allocator, "allocator.so", "-shared -fPIC");
    compile(&scratch, smallest_thread, "allocating", "./allocator.so -pthread");
    for sanitizer in ["address", "leak"] {
        compile(&scratch, "int main(void) {}", sanitizer, &format!("-fsanitize={sanitizer}"));
    }
    for program in ["allocating", "address", "leak", "nice ./leak", "valgrind -q ./conda"] {
        run(&mut mpirun(&scratch, &format!("-n 1 {program}"))).output();
    }
}
