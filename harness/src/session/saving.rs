//! Decides when the results and the reports are written again, so that the cost for each cell stays
//! constant however long a run is.

use std::time::{Duration, Instant};

use streamgate_reports::{self as reports, Results};

use crate::{
    error::{Error, Result},
    result_folder::ResultFolder,
};

/// Up to this many cells, `results.json` is saved after each. A longer run may have one unsaved
/// cell for each this many.
const SAVED_ONE_BY_ONE: usize = 500;
/// However long the run, the first cell that ends after this much time is saved.
const LONGEST_UNSAVED: Duration = Duration::from_secs(60);
const SHORTEST_REPORT_PERIOD: Duration = Duration::from_secs(2);
/// The pause after writing the reports is at least this many times as long as the writing took.
const REPORT_PAUSE_FACTOR: u32 = 20;

pub struct Saver {
    /// Cells that started processes since the last save. Other cells cost nothing to make again.
    unsaved: usize,
    last_save: Instant,
    next_reports: Instant,
}

impl Saver {
    pub fn new() -> Self {
        Self { unsaved: 0, last_save: Instant::now(), next_reports: Instant::now() }
    }

    /// Counts one more cell that started processes, and returns whether to save a run of `cells`.
    pub fn is_due_after_cell(&mut self, cells: usize) -> bool {
        self.unsaved += 1;
        self.unsaved * SAVED_ONE_BY_ONE >= cells || self.last_save.elapsed() > LONGEST_UNSAVED
    }

    /// Writes `results.json`, and the reports too if they are due or this is the run's last save.
    pub fn save(&mut self, results: &Results, folder: &ResultFolder, is_last: bool) -> Result<()> {
        let failed = |error: reports::Error| Error::Machine(error.to_string());
        reports::save_results(results, &folder.path).map_err(failed)?;
        (self.unsaved, self.last_save) = (0, Instant::now());
        if is_last || self.last_save >= self.next_reports {
            reports::save_reports(results, &folder.path, &[]).map_err(failed)?;
            let pause = self.last_save.elapsed() * REPORT_PAUSE_FACTOR;
            self.next_reports = Instant::now() + pause.max(SHORTEST_REPORT_PERIOD);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of the run at each save.
    fn saves(cells: usize) -> Vec<usize> {
        let mut saver = Saver::new();
        let is_saved = |&length: &usize| {
            saver.is_due_after_cell(length).then(|| saver = Saver::new()).is_some()
        };
        (1..=cells).filter(is_saved).collect()
    }

    #[test]
    fn a_usual_run_saves_every_cell_and_a_long_run_writes_no_more_for_each() {
        assert_eq!(saves(SAVED_ONE_BY_ONE).len(), SAVED_ONE_BY_ONE);
        let written: usize = saves(100_000).iter().sum();
        assert!((100_000..=100_000 * SAVED_ONE_BY_ONE).contains(&written), "{written}");
    }
}
