//! The record of one rank's results, without what the standard leaves open.

use std::fmt::Arguments;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufWriter, Write};

use super::round::Action;
use crate::call::{Call, Class, Observed, Outcome, Status};
use crate::reduction::Kind;

pub struct Transcript {
    file: BufWriter<File>,
    /// Whether calls are shown with their arguments.
    is_full: bool,
    seed: u64,
    step: usize,
}

impl Transcript {
    pub fn new(file: File, is_full: bool) -> Self {
        Self { file: BufWriter::new(file), is_full, seed: 0, step: 0 }
    }

    pub fn begin(&mut self, seed: u64, step: usize) {
        (self.seed, self.step) = (seed, step);
        self.note(format_args!("begins"));
        // So that a job that hangs or crashes shows where.
        self.file.flush().expect("the transcript can be written");
    }

    pub fn note(&mut self, text: Arguments) {
        writeln!(self.file, "seed {} step {}: {text}", self.seed, self.step)
            .expect("the transcript can be written");
    }

    pub fn record<'a>(&mut self, results: impl Iterator<Item = (&'a Action, Outcome)>) {
        // Of a race, only the order of each sender's messages is fixed. The sort is stable.
        let mut results: Vec<_> = results.collect();
        results.sort_by_key(|(action, outcome)| match outcome {
            Ok(Observed { status: Some(Status::Message { source, .. }), .. }) if action.races => {
                Some((action.comm, *source))
            }
            _ => None,
        });
        for (action, outcome) in results {
            let mut call = format!("{:?}", action.call);
            if !self.is_full {
                call.truncate(call.find(['(', ' ']).unwrap_or(call.len()));
            }
            let (form, comm) = (action.form, action.comm);
            match outcome {
                Ok(Observed { status, memory }) => {
                    let mut digest = DefaultHasher::new();
                    digest.write(defined(&action.call, &memory));
                    let digest = digest.finish();
                    self.note(format_args!("{form:?} {call} on {comm}: {status:?} {digest:016x}"));
                }
                Err(Class::Other(what)) => panic!("seed {}: {action:?}: {what}", self.seed),
                Err(class) => {
                    self.note(format_args!("{form:?} {call} on {comm}: fails, {class:?}"))
                }
            }
        }
    }
}

/// The part of a receive buffer whose contents the standard defines.
fn defined<'a>(call: &Call, memory: &'a [u8]) -> &'a [u8] {
    match call {
        Call::Reduction(it) if matches!(it.kind, Kind::Exscan { is_first: true }) => &[],
        Call::Reduction(it) => &memory[..it.results * it.scalar.size()],
        _ => memory,
    }
}
