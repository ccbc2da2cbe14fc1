//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use oxmpi_tuning::settings::parse_size;

/// Above this size, fewer iterations are enough.
const LARGE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Benchmark {
    /// Half a round trip between 2 ranks
    Latency,
    /// Bandwidth from one rank to another
    Bw,
    /// Bandwidth between 2 ranks, both ways at once
    Bibw,
    /// Messages a second from the first half of the ranks to the second
    Rate,
    /// The time of a barrier
    Barrier,
    /// The time of a broadcast from rank 0
    Bcast,
    /// The time of a sum of 32-bit floats
    Allreduce,
    /// The time of an allgather, of this size from each rank
    Allgather,
    /// The time to split a communicator in two and free it
    Split,
}

impl Benchmark {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn has_sizes(self) -> bool {
        !matches!(self, Self::Barrier | Self::Split)
    }

    /// Whether it sends windows of messages, and reports a rate.
    pub fn is_stream(self) -> bool {
        matches!(self, Self::Bw | Self::Bibw | Self::Rate)
    }

    pub fn is_collective(self) -> bool {
        self != Self::Latency && !self.is_stream()
    }
}

/// Measures oxmpi, as in: mpirun -n 2 oxmpi-bench latency
#[derive(Debug, Parser)]
#[command(name = "oxmpi-bench", version)]
pub struct Options {
    #[arg(ignore_case = true)]
    pub benchmark: Benchmark,

    /// The first message size, such as 0, 64 or 4K; each next one is double [default: one element]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    min_size: Option<usize>,

    /// The greatest message size [default: 4M, or 1M for collectives]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    max_size: Option<usize>,

    /// Timed iterations at each size [default: by benchmark and size]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    iterations: Option<u32>,

    /// Untimed iterations before those [default: by benchmark and size]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,

    /// Messages in flight for bw, bibw and rate
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    pub window: u16,

    /// Also check every byte, in untimed iterations
    #[arg(long)]
    pub validate: bool,

    /// Print one JSON object in place of the table
    #[arg(long)]
    pub json: bool,

    /// Also draw the results
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size(text.trim()).filter(|&bytes| bytes <= 1 << 40);
    bytes
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or("give a size such as 512, 64K or 4M, up to 1024G")
}

impl Options {
    fn element(&self) -> usize {
        if self.benchmark == Benchmark::Allreduce { size_of::<f32>() } else { 1 }
    }

    /// The message sizes, in whole elements. A benchmark without messages has the one size 0.
    pub fn sizes(&self) -> Vec<usize> {
        if !self.benchmark.has_sizes() {
            return vec![0];
        }
        let element = self.element();
        let first = self.min_size.unwrap_or(element.min(self.max_size.unwrap_or(element)));
        let first = first.next_multiple_of(element);
        let usual = if self.benchmark.is_collective() { 1 << 20 } else { 4 << 20 };
        let last = self.max_size.unwrap_or(first.max(usual));
        let next = |&size: &usize| size.checked_mul(2).map(|size| size.max(element));
        std::iter::successors(Some(first), next).take_while(|&size| size <= last).collect()
    }

    /// The untimed and the timed iterations at `size`.
    pub fn iterations(&self, size: usize) -> (u32, u32) {
        let (warmup, timed) = match (self.benchmark, size > LARGE) {
            (Benchmark::Latency, false) => (100, 10_000),
            (Benchmark::Latency, true) => (10, 1000),
            (stream, false) if stream.is_stream() => (10, 100),
            (stream, true) if stream.is_stream() => (2, 20),
            (_, false) => (100, 1000),
            (_, true) => (10, 100),
        };
        let timed = self.iterations.unwrap_or(timed);
        (self.warmup.unwrap_or(warmup.min(timed)), timed)
    }

    /// The bytes of buffers that a rank needs.
    pub fn memory(&self, ranks: usize) -> u128 {
        let messages = match self.benchmark {
            Benchmark::Allgather => ranks as u128 + 1,
            stream if stream.is_stream() => u128::from(self.window) + 1,
            _ => 2,
        };
        messages * self.sizes().last().map_or(0, |&size| size as u128)
    }

    /// Says why these options make no sense for a job of `ranks`, if they do not.
    pub fn check(&self, ranks: usize) -> Result<(), String> {
        let name = self.benchmark.name();
        match self.benchmark {
            Benchmark::Rate if !ranks.is_multiple_of(2) => Err(format!(
                "rate needs an even number of ranks, not {ranks}: run it under mpirun -n 2"
            )),
            Benchmark::Latency | Benchmark::Bw | Benchmark::Bibw if ranks != 2 => {
                Err(format!("{name} needs 2 ranks, not {ranks}: run it under mpirun -n 2"))
            }
            _ if self.sizes().is_empty() => Err(format!(
                "there is no size of whole {}-byte elements from --min-size to --max-size",
                self.element()
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(line: &str) -> Vec<usize> {
        Options::parse_from(["oxmpi-bench"].into_iter().chain(line.split(' '))).sizes()
    }

    #[test]
    fn sizes_double_in_whole_elements_between_the_bounds() {
        assert_eq!(sizes("latency --min-size 0 --max-size 5"), [0, 1, 2, 4]);
        assert_eq!(sizes("allreduce --min-size 0 --max-size 8"), [0, 4, 8]);
        assert_eq!(sizes("allreduce --min-size 9 --max-size 50"), [12, 24, 48]);
        assert_eq!(sizes("Bcast --min-size 512k"), [512 << 10, 1 << 20]);
        assert_eq!(sizes("bw --min-size 16M"), [16 << 20]);
        assert_eq!(sizes("latency --max-size 0"), [0]);
        assert_eq!(sizes("latency").len(), 23);
        assert!(sizes("allreduce --max-size 3").is_empty());
    }
}
