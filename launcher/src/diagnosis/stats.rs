//! `--stats`: the ranks' totals, added up.

use std::fmt::Write;

use oxmpi_diagnosis::{Counter, Stats};

/// One counter over all ranks.
struct Row {
    name: String,
    total: u64,
    most: u64,
    most_on: u32,
}

/// Rows in the order in which ranks first named them.
#[derive(Default)]
struct Table(Vec<Row>);

impl Table {
    fn add(&mut self, rank: u32, counters: impl IntoIterator<Item = Counter>) {
        for Counter { name, value } in counters {
            let Some(row) = self.0.iter_mut().find(|row| row.name == name) else {
                self.0.push(Row { name, total: value, most: value, most_on: rank });
                continue;
            };
            row.total = row.total.saturating_add(value);
            if value > row.most || (value == row.most && rank < row.most_on) {
                (row.most, row.most_on) = (value, rank);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Summary {
    ranks: usize,
    times: Table,
    totals: Table,
    peaks: Table,
}

impl Summary {
    pub(super) fn add(&mut self, rank: u32, stats: Stats) {
        let waited = stats.waiting.iter().fold(0u64, |sum, call| sum.saturating_add(call.value));
        let overall = [("from init to finalize", stats.elapsed), ("waiting", waited)];
        let by_call =
            stats.waiting.into_iter().map(|call| (format!("  in {}", call.name), call.value));
        let times =
            overall.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(by_call);
        self.ranks += 1;
        self.times.add(rank, times.map(|(name, value)| Counter { name, value }));
        self.totals.add(rank, stats.totals);
        self.peaks.add(rank, stats.peaks);
    }

    pub(super) fn render(&self, size: usize) -> String {
        if self.ranks == 0 {
            return "no statistics: no rank reached finalize".into();
        }
        let mut text = match size - self.ranks.min(size) {
            0 => format!("statistics of {size} {}", if size == 1 { "rank" } else { "ranks" }),
            _ => format!("statistics of the {} of {size} ranks that reached finalize", self.ranks),
        };
        let tables = [&self.times, &self.totals, &self.peaks];
        let names = tables.iter().flat_map(|table| &table.0).map(|row| row.name.len());
        let width = names.max().unwrap_or(0);
        let mut line = |name: &str, middle: &str, most: &str, rank: &str| {
            // Writing to a string cannot fail.
            let _ = write!(text, "\n  {name:width$} {middle:>15} {most:>15} {rank:>8}");
        };
        let ranks = self.ranks as u64;
        let seconds = |nanoseconds: u64| format!("{:.3}", nanoseconds as f64 / 1e9);
        let mut section = |title, middle, table: &Table, cells: &dyn Fn(&Row) -> [String; 2]| {
            line(title, middle, "most", "on rank");
            for row in &table.0 {
                let [middle, most] = cells(row);
                line(&row.name, &middle, &most, &row.most_on.to_string());
            }
        };
        section("SECONDS", "mean", &self.times, &|row| [row.total / ranks, row.most].map(seconds));
        section("COUNTS", "total", &self.totals, &|row| {
            [row.total, row.most].map(|n| n.to_string())
        });
        section("HIGH-WATER MARKS", "mean", &self.peaks, &|row| {
            [row.total / ranks, row.most].map(|n| n.to_string())
        });
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_summed_or_averaged_and_their_largest_is_placed() {
        let one = |name: &str, value| vec![Counter { name: name.into(), value }];
        let mut summary = Summary::default();
        for (rank, n) in [(2, 1), (0, 3)] {
            let waiting = one("recv", n * 500_000_000);
            let (totals, peaks) = (one("bytes", 10 * n), one("queue", 4 - n));
            summary.add(rank, Stats { elapsed: 2_000_000_000, waiting, totals, peaks });
        }
        let text = summary.render(3);
        let lines: Vec<_> = text
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        assert_eq!(lines[0], "statistics of the 2 of 3 ranks that reached finalize");
        for row in
            ["waiting 1.000 1.500 0", "in recv 1.000 1.500 0", "bytes 40 30 0", "queue 2 3 2"]
        {
            assert!(lines.iter().any(|line| line == row), "{row} is not in {text}");
        }
    }
}
