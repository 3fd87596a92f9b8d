//! Ends a scenario that has lost an edge and does not finish. Collectives that ran out of order can
//! deadlock a real library, and waiting for the deadline would show nothing more.

use std::time::{Duration, Instant};

use streamgate_workloads::{
    Job, Workload,
    journal::{self, Entry, Signature},
};

const READ_INTERVAL: Duration = Duration::from_secs(1);
/// How long a scenario may go on after it has lost an edge.
const GRACE: Duration = Duration::from_secs(5);

pub struct LostEdgeWatch<'a> {
    job: &'a Job,
    last_read: Instant,
    found: Option<Instant>,
}

impl<'a> LostEdgeWatch<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, last_read: Instant::now(), found: None }
    }

    pub fn is_overdue(&mut self) -> bool {
        let is_scenario = matches!(self.job.workload, Workload::Scenario(_));
        if is_scenario && self.found.is_none() && self.last_read.elapsed() > READ_INTERVAL {
            self.last_read = Instant::now();
            let mut entries = (0..self.job.processes())
                .flat_map(|process| journal::read(&self.job.scratch, process).0);
            self.found = entries
                .any(|entry| matches!(entry, Entry::Failure(Signature::LostEdge, _)))
                .then(Instant::now);
        }
        self.found.is_some_and(|found| found.elapsed() > GRACE)
    }
}
