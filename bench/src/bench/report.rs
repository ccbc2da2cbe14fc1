//! Results as a table and as JSON.

use serde_json::{Value, json};

use crate::options::{Benchmark, Options};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The results at one size. Times are seconds an iteration, over the ranks that keep time.
pub struct Row {
    pub size: usize,
    pub iterations: u32,
    pub mean: f64,
    pub least: f64,
    pub most: f64,
    /// The values that validation found wrong, if it ran.
    pub wrong: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Column {
    Latency,
    Bandwidth,
    Messages,
}

impl Column {
    pub fn title(self) -> &'static str {
        match self {
            Self::Latency => "Avg Latency(us)",
            Self::Bandwidth => "Bandwidth (MB/s)",
            Self::Messages => "Messages/s",
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::Latency => "latency_us",
            Self::Bandwidth => "megabytes_per_second",
            Self::Messages => "messages_per_second",
        }
    }
}

pub struct Report<'a> {
    pub options: &'a Options,
    pub ranks: usize,
    pub rows: Vec<Row>,
}

impl Report<'_> {
    pub fn title(&self) -> String {
        let plural = if self.ranks == 1 { "" } else { "s" };
        format!("oxmpi {VERSION} {}, {} rank{plural}", self.options.benchmark.name(), self.ranks)
    }

    /// The columns of figures. The last is the benchmark's main result.
    pub fn columns(&self) -> &'static [Column] {
        match self.options.benchmark {
            Benchmark::Rate => &[Column::Bandwidth, Column::Messages],
            Benchmark::Bw | Benchmark::Bibw => &[Column::Bandwidth],
            _ => &[Column::Latency],
        }
    }

    pub fn figure(&self, column: Column, row: &Row) -> f64 {
        let benchmark = self.options.benchmark;
        let senders = if benchmark == Benchmark::Bibw { 2 } else { self.ranks / 2 };
        let messages = senders as f64 * f64::from(self.options.window) / row.mean;
        match column {
            Column::Latency if benchmark == Benchmark::Latency => row.mean / 2.0 * 1e6,
            Column::Latency => row.mean * 1e6,
            Column::Bandwidth => messages * row.size as f64 / 1e6,
            Column::Messages => messages,
        }
    }

    fn lay_out(
        &self,
        size: &str,
        cells: impl Iterator<Item = String>,
        verdict: Option<&str>,
    ) -> String {
        let cells: String =
            cells.chain(verdict.map(String::from)).map(|cell| format!("{cell:>20}")).collect();
        let has_sizes = self.options.benchmark.has_sizes();
        if has_sizes { format!("{size:<10}{cells}") } else { cells }
    }

    pub fn heading(&self) -> String {
        let titles = self.columns().iter().map(|column| column.title().into());
        let titles = self.lay_out("# Size", titles, self.options.validate.then_some("Validation"));
        format!("# {}\n#{}", self.title(), &titles[1..])
    }

    pub fn line(&self, row: &Row) -> String {
        let figures =
            self.columns().iter().map(|&column| format!("{:.2}", self.figure(column, row)));
        let verdict = row.wrong.map(|wrong| if wrong == 0 { "Pass" } else { "Fail" });
        self.lay_out(&row.size.to_string(), figures, verdict)
    }

    pub fn json(&self) -> String {
        let benchmark = self.options.benchmark;
        let result = |row: &Row| {
            let mut result = json!({ "iterations": row.iterations });
            if benchmark.has_sizes() {
                result["size"] = row.size.into();
            }
            for &column in self.columns() {
                result[column.key()] = self.figure(column, row).into();
            }
            if benchmark.is_collective() {
                result["min_latency_us"] = (row.least * 1e6).into();
                result["max_latency_us"] = (row.most * 1e6).into();
            }
            if let Some(wrong) = row.wrong {
                result["valid"] = (wrong == 0).into();
            }
            result
        };
        let results: Vec<Value> = self.rows.iter().map(result).collect();
        let mut all = json!({ "version": VERSION, "benchmark": benchmark.name(), "ranks": self.ranks, "results": results });
        if benchmark.is_stream() {
            all["window"] = self.options.window.into();
        }
        format!("{all:#}")
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn line(benchmark: &str, ranks: usize, wrong: Option<u64>) -> String {
        let options = &Options::parse_from(["oxmpi-bench", benchmark]);
        let row = Row { size: 1000, iterations: 1, mean: 64e-6, least: 0.0, most: 0.0, wrong };
        let line = Report { options, ranks, rows: Vec::new() }.line(&row);
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_iteration_of_64_microseconds_gives_these_figures() {
        assert_eq!(line("latency", 2, None), "1000 32.00");
        assert_eq!(line("bw", 2, None), "1000 1000.00");
        assert_eq!(line("bibw", 2, None), "1000 2000.00");
        assert_eq!(line("rate", 6, None), "1000 3000.00 3000000.00");
        assert_eq!(line("allreduce", 5, Some(0)), "1000 64.00 Pass");
        assert_eq!(line("split", 5, Some(1)), "64.00 Fail");
    }
}
