//! The C library as its users meet it: installed, compiled against and started by `mpirun`.

mod abi;
mod diagnosis;
mod installation;
mod jobs;
mod programs;
mod support;
