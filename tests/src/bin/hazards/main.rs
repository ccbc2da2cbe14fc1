//! Legal MPI programs of the kinds that have crashed, hung or corrupted data in other MPIs.
//!
//! `hazards [--shrink N] CASE...` runs on two or more ranks, with each case's volume divided by `N`.
//! Rank 0 prints `CASE ok` for each. A wrong value ends the job.

mod context;
mod pages;
mod traffic;
mod types;

use std::process::ExitCode;

use context::Context;
use oxmpi::Result;

type Case = fn(&Context) -> Result<()>;

const CASES: [(&str, Case); 10] = [
    ("flood", traffic::flood),
    ("runaway", traffic::runaway),
    ("storm", traffic::storm),
    ("early", traffic::early),
    ("order", traffic::order),
    ("huge", traffic::huge),
    ("remap", pages::remap),
    ("reductions", types::reductions),
    ("empty", types::empty),
    ("many", types::many),
];

fn parse(arguments: &[String]) -> Option<(usize, Vec<(&'static str, Case)>)> {
    let (shrink, names) = match arguments {
        [flag, value, names @ ..] if flag == "--shrink" => (value.parse().ok()?, names),
        names => (1, names),
    };
    let find = |name: &String| CASES.into_iter().find(|(known, _)| known == name);
    let cases: Vec<_> = names.iter().map(find).collect::<Option<_>>()?;
    (shrink > 0 && !cases.is_empty()).then_some((shrink, cases))
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let Some((shrink, cases)) = parse(&arguments) else {
        eprintln!("usage: hazards [--shrink N] {}...", CASES.map(|(name, _)| name).join("|"));
        return Ok(ExitCode::from(2));
    };
    let (universe, threads) = if cases.iter().any(|&(name, _)| name == "remap") {
        oxmpi::init_with_threads().map(|(universe, threads)| (universe, Some(threads)))?
    } else {
        (oxmpi::init()?, None)
    };
    let world = universe.world();
    assert!(world.size() >= 2, "the hazards need two ranks or more");
    for (name, case) in cases {
        case(&Context { world, threads, shrink })?;
        world.barrier()?;
        if world.rank() == 0 {
            println!("{name} ok");
        }
    }
    universe.finalize().map(|()| ExitCode::SUCCESS)
}
