//! Compiles the constants that mpi-sys lacks, with the `mpicc` that mpi-sys uses.

fn main() {
    println!("cargo:rerun-if-env-changed=MPICC");
    println!("cargo:rerun-if-changed=src/backend/c/constants.c");
    #[cfg(feature = "c")]
    cc::Build::new()
        .compiler(std::env::var_os("MPICC").unwrap_or("mpicc".into()))
        .file("src/backend/c/constants.c")
        .compile("constants");
}
