//! `oxmpi-bench`: microbenchmarks with the method and the columns of OSU's.

mod collective;
mod measure;
mod options;
mod pair;
mod payload;
mod plot;
mod report;

use std::error::Error;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use oxmpi::{Communicator, op};

use crate::options::Options;
use crate::report::Report;

const USAGE: u8 = 2;

fn main() -> ExitCode {
    join_and_run().unwrap_or_else(|error| {
        eprintln!("oxmpi-bench: {error}");
        ExitCode::FAILURE
    })
}

fn join_and_run() -> Result<ExitCode, Box<dyn Error>> {
    let universe = oxmpi::init()?;
    let world = universe.world();
    // Every rank comes to the same verdict, and only one of them gives it.
    let status = match Options::try_parse() {
        Ok(options) => match refusal(&options, world)? {
            None => run(&options, world)?,
            Some(reason) => complain(world, &reason, USAGE),
        },
        Err(help) if !help.use_stderr() => {
            if world.rank() == 0 {
                help.print()?;
            }
            0
        }
        Err(error) => {
            let text = error.to_string();
            let paragraph = text.split("\n\n").next().unwrap_or_default();
            let words: Vec<_> = paragraph.trim_start_matches("error:").split_whitespace().collect();
            complain(world, &format!("{}: see --help", words.join(" ")), USAGE)
        }
    };
    let is_first = world.rank() == 0;
    universe.finalize()?;
    Ok(if is_first { status.into() } else { ExitCode::SUCCESS })
}

fn complain(world: &Communicator<'_>, reason: &str, status: u8) -> u8 {
    if world.rank() == 0 {
        eprintln!("oxmpi-bench: {reason}");
    }
    status
}

/// Why this job cannot run what was asked, if it cannot.
fn refusal(options: &Options, world: &Communicator<'_>) -> oxmpi::Result<Option<String>> {
    if let Err(reason) = options.check(world.size()) {
        return Ok(Some(reason));
    }
    let host = rustix::system::sysinfo();
    let share =
        host.totalram as u128 * u128::from(host.mem_unit) / world.split_by_node()?.size() as u128;
    let needed = options.memory(world.size());
    Ok((world.allreduce_value(u8::from(needed > share), op::Max)? != 0).then(|| {
        let mebibytes = needed >> 20;
        format!("each rank would need {mebibytes} MiB, more than its host has: lower --max-size")
    }))
}

fn run(options: &Options, world: &Communicator<'_>) -> Result<u8, Box<dyn Error>> {
    let is_first = world.rank() == 0;
    let plot = options.plot.as_deref().filter(|_| is_first);
    let unwritable = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    if let Some(path) = plot {
        // Found out before the run, and without losing an earlier plot to a run that fails.
        OpenOptions::new()
            .append(true)
            .create(true)
            .open(path)
            .map_err(|it| unwritable(path, it))?;
    }
    let print = |is_wanted: bool, text: String| match is_first && is_wanted {
        true => {
            writeln!(io::stdout(), "{text}").map_err(|it| unwritable("the results".as_ref(), it))
        }
        false => Ok(()),
    };

    let mut report = Report { options, ranks: world.size(), rows: Vec::new() };
    print(!options.json, report.heading())?;
    for size in options.sizes() {
        let row = measure::measure(options, world, size)?;
        print(!options.json, report.line(&row))?;
        report.rows.push(row);
    }
    print(options.json, report.json())?;
    if let Some(path) = plot {
        fs::write(path, plot::svg(&report)?).map_err(|it| unwritable(path, it))?;
    }
    Ok(match report.rows.iter().map(|row| row.wrong.unwrap_or(0)).sum::<u64>() {
        0 => 0,
        wrong => complain(world, &format!("validation failed: {wrong} values were wrong"), 1),
    })
}
