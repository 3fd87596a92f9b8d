//! The `runtime/*` cases. They pass when every question got an answer, whatever the answer is.

use std::path::Path;

use streamgate_reports::{Cell, Observation, Outcome};
use streamgate_workloads::{Workload, conformance::Topic, journal::Signature};

use super::Trial;
use crate::{error::Result, judge::Judgement, launch::Ending};

impl Trial<'_> {
    pub(super) fn conformance(
        &self,
        topic: &Topic,
        folder: &Path,
        cell: &mut Cell,
    ) -> Result<Judgement> {
        let mut last = Judgement::default();
        for &(question, words) in topic.questions {
            let (judgement, finished) = self.launch(Workload::Ask(question), 0, folder)?;
            let answer = match (judgement.answer.clone(), finished.processes[0].ending) {
                (Some(answer), _) if judgement.outcome == Outcome::Pass => answer,
                (None, Ending::Signalled(signal))
                    if judgement.signature == Some(Signature::StaleStream.to_string()) =>
                {
                    signal.to_string()
                }
                _ => return Ok(judgement),
            };
            let version = self.platform.loaded.runtime_version.as_deref().unwrap_or_default();
            let defined = question.is_defined(self.platform.runtime.api(), version);
            cell.observations.push(Observation { question: words.into(), answer, defined });
            last = Judgement { outcome: Outcome::Pass, signature: None, ..judgement };
        }
        Ok(last)
    }
}
