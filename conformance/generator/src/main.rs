//! Runs seeded random MPI programs, and writes down all that the standard fixes of their results.
//!
//! Each rank writes `FOLDER/RANK`. Every MPI must write the same there, which
//! `conformance/suites/generator` checks.

mod backend;
mod call;
mod layout;
mod program;
mod reduction;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use program::Transcript;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let parsed = arguments.split_first().and_then(|(folder, seeds)| {
        Some((folder, seeds.iter().map(|seed| seed.parse().ok()).collect::<Option<Vec<u64>>>()?))
    });
    let Some((folder, seeds)) = parsed else {
        eprintln!("usage: oxmpi-generator FOLDER SEED...");
        return ExitCode::from(2);
    };
    backend::with_world(|library, world| {
        let rank = backend::Communicator::rank(world);
        if rank == 0 {
            println!("library: {library}");
        }
        let path = Path::new(folder).join(rank.to_string());
        let file = File::create(&path).unwrap_or_else(|cause| panic!("{path:?}: {cause}"));
        let mut transcript = Transcript::new(file, seeds.len() == 1);
        seeds.iter().for_each(|&seed| program::run(world, seed, &mut transcript));
    });
    ExitCode::SUCCESS
}
