//! Which `libmpi` a rank loads. The libraries here only say whose they are.

use std::fs;

use crate::MPIRUN;
use crate::harness::{Scratch, run};

const LINKED: &str =
    "int puts(const char *); const char *whose(void); int main(void) { puts(whose()); }";
const OPENING: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int main(void) {
        const char *(*whose)(void) = dlsym(dlopen("libmpi.so.12", RTLD_NOW), "whose");
        puts(whose());
    }"#;

const INSTALLED: &str = "our: mpi/bin/mpirun";

fn compile(scratch: &Scratch, source: &str, output: &str, flags: &str) {
    fs::write(scratch.path("source.c"), source).unwrap();
    run(scratch.command("cc").args(["source.c", "-o", output]).args(flags.split(' '))).output();
}

/// An installation in a folder with an awkward name, and programs tied to another library.
fn installed() -> Scratch {
    let scratch = Scratch::new();
    for folder in ["our: mpi/bin", "our: mpi/lib", "other"] {
        fs::create_dir_all(scratch.path(folder)).unwrap();
    }
    run(scratch.command("cp").args([MPIRUN, "our: mpi/bin"])).output();
    let compile =
        |source: &str, output: &str, flags: &str| compile(&scratch, source, output, flags);
    for (folder, whose, name) in [
        ("our: mpi/lib", "ours", "libmpi.so.12"),
        ("other", "theirs", "libmpi.so.12"),
        ("other", "theirs", "libmpich.so.12"),
        ("other", "theirs", "libmpifort.so.12"),
        ("other", "theirs", "libmpi.so.40"),
    ] {
        let source = format!("const char *whose(void) {{ return \"{whose}\"; }}");
        compile(&source, &format!("{folder}/{name}"), &format!("-shared -fPIC -Wl,-soname,{name}"));
    }
    let rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/other";
    compile(LINKED, "conda", &format!("other/libmpi.so.12 {rpath}"));
    compile(LINKED, "debian", &format!("other/libmpich.so.12 {rpath}"));
    compile(LINKED, "intel", &format!("other/libmpifort.so.12 {rpath}"));
    compile(LINKED, "open-mpi", &format!("other/libmpi.so.40 {rpath}"));
    compile(OPENING, "python", &format!("-ldl {rpath}"));
    scratch
}

#[test]
fn only_programs_with_our_interface_load_our_library_and_a_flag_turns_that_off() {
    let scratch = installed();
    let script = "echo $(./conda) $(./debian) $(./intel) $(./python) $(./open-mpi) \
        $(grep -c libmpi /proc/self/maps)";
    std::os::unix::fs::symlink(MPIRUN, scratch.path("inner")).unwrap();
    let job = |flags: &str| {
        let mut command = scratch.command(scratch.path(INSTALLED));
        run(command.args(flags.split(' ')).args(["sh", "-c", script])).lines()
    };
    assert_eq!(job("--host localhost,a"), ["ours ours ours ours theirs 0"; 2]);
    assert_eq!(
        job("--host localhost,a --keep-libmpi"),
        ["theirs theirs theirs theirs theirs 0"; 2]
    );
    assert_eq!(job("-n 1 ./inner -n 1 --keep-libmpi"), ["theirs theirs theirs theirs theirs 0"]);
}

#[test]
fn allocators_sanitizers_and_valgrind_are_not_disturbed() {
    let scratch = installed();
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
        run(scratch.command(scratch.path(INSTALLED)).args(["-n", "1"]).args(program.split(' ')))
            .output();
    }
}
