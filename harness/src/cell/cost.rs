//! The `launch-cost` case: a timed job, a traced one, and on the virtual device two that are counted.

use std::path::Path;

use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::{CostPass, Workload};

use super::Trial;
use crate::{
    error::Result,
    judge::{self, Judgement},
    target::Target,
};

impl Trial<'_> {
    pub(super) fn cost(&self, folder: &Path, cell: &mut Cell) -> Result<Judgement> {
        macro_rules! passed {
            ($pass:expr) => {
                match self.launch(Workload::LaunchCost($pass), 0, folder)? {
                    (judgement, _) if judgement.outcome != Outcome::Pass => return Ok(judgement),
                    ran => ran,
                }
            };
        }
        let cost = cell.cost.insert(judge::cost::times(&passed!(CostPass::Timed).1));
        if self.platform.runtime.target == Target::Virtual {
            // Start-up and the final wait are the same in both jobs, and so cancel.
            let counts = [passed!(CostPass::Plain(1)), passed!(CostPass::Plain(101))];
            if let [Some(few), Some(many)] =
                counts.each_ref().map(|(_, finished)| finished.processes[0].device.packets)
            {
                cost.packets_per_100 =
                    Some((many as f64 - few as f64) / f64::from(counts[0].1.job.gpus_per_process));
            }
        }
        let (mut traced, finished) = passed!(CostPass::Traced);
        match traced.untraced.clone().map_or_else(|| judge::cost::calls(&finished.job), Err) {
            Ok(calls) => cost.calls = Some(calls),
            Err(reason) => traced.notes.push(format!("calls were not counted: {reason}")),
        }
        Ok(traced)
    }
}
