//! Starts an MPI job.

fn main() -> std::process::ExitCode {
    oxmpi_launcher::main("mpiexec")
}
