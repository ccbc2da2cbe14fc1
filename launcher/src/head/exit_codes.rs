//! The line of `-print-all-exitcodes`.

use crate::roster::Roster;
use crate::sys::children::Exit;

/// How each rank ended, as far as that is known.
pub struct ExitCodes(Vec<Option<Exit>>);

impl ExitCodes {
    pub fn new(size: u32) -> Self {
        Self(vec![None; size as usize])
    }

    pub fn record(&mut self, rank: u32, exit: Exit) {
        self.0[rank as usize] = Some(exit);
    }

    /// The statuses in rank order, with the host before each run of its ranks.
    pub fn line(&self, roster: &Roster) -> String {
        let ranks: Vec<_> = (0..).zip(&self.0).collect();
        let runs = ranks.chunk_by(|(a, _), (b, _)| roster.node_of(*a) == roster.node_of(*b));
        let status = |exit: &Option<Exit>| exit.map_or("?".into(), |e| e.status().to_string());
        let runs = runs.map(|run| {
            let statuses: Vec<_> = run.iter().map(|(_, exit)| status(exit)).collect();
            format!(" [{}] {}", roster.host_of(run[0].0), statuses.join(","))
        });
        format!("Exit codes:{}", runs.collect::<String>())
    }
}
