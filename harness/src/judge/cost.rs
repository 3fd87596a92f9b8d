//! Computes the cost of a launch from one timed job and one traced job.

use std::collections::BTreeMap;

use streamgate_reports::Cost;
use streamgate_workloads::{COLLECTIVE, Job, journal::Entry};

use super::rows::read_trace;
use crate::launch::FinishedJob;

/// The slowest process's times, since a collective is as slow as its slowest rank.
pub fn times(timed: &FinishedJob) -> Cost {
    let entries = timed.processes.iter().flat_map(|process| &process.entries);
    entries.fold(Cost::default(), |slowest, entry| match *entry {
        Entry::Timing { enqueue_ns, collective_ns } => Cost {
            enqueue_ns: slowest.enqueue_ns.max(enqueue_ns),
            collective_ns: slowest.collective_ns.max(collective_ns),
            ..slowest
        },
        _ => slowest,
    })
}

/// The mean number of runtime calls for one launch, by name, that the first process made inside the
/// collective library.
pub fn calls(traced: &Job) -> Result<BTreeMap<String, f64>, String> {
    let trace = read_trace(traced, 0)?;
    let groups = trace.annotations.iter().filter(|range| *range.name == *COLLECTIVE).count();
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for (call, group) in
        trace.calls.iter().zip(trace.annotation_of_calls(|name| name == COLLECTIVE))
    {
        group.inspect(|_| *counts.entry(call.name.to_string()).or_default() += 1);
    }
    if counts.is_empty() || trace.dropped > 0 {
        return Err("the trace lacks some or all of the library's calls".into());
    }
    let launches = groups as f64 * f64::from(traced.gpus_per_process);
    Ok(counts.into_iter().map(|(name, count)| (name, count as f64 / launches)).collect())
}
