//! The counters that the sanitizer keeps in a mapped file for each process.

use std::{collections::BTreeMap, fs, path::Path};

use streamgate_hazards::{
    Behaviours,
    log::{self, COUNTS, Count, MODULES},
};
use streamgate_reports::sanitized::{Caller, Coverage, Ordering, Sanitized};

/// One process's counters.
pub struct Counters {
    /// A row for each library that made calls, and a column for each [`Count`].
    table: Vec<u64>,
    /// The counters of findings, of those that could not be logged, and of what was checked.
    findings: Vec<u64>,
}

/// The sum of all processes' tables, by the name of the calling library.
#[derive(Default)]
pub struct Totals(BTreeMap<String, [u64; COUNTS]>);

impl Counters {
    /// Reads the counters that belong to the log at `log`.
    pub fn read(log: &Path) -> Self {
        let bytes = fs::read(log.with_extension("counts")).unwrap_or_default();
        let mut words = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        Self { table: words.by_ref().take(MODULES * COUNTS).collect(), findings: words.collect() }
    }

    pub fn finding(&self, index: usize) -> u64 {
        self.findings.get(index).copied().unwrap_or(0)
    }

    /// Adds what this process has checked to `total`.
    pub fn add_coverage(&self, total: &mut Coverage) {
        use log::Coverage::*;
        let of = |what: log::Coverage| self.finding(what as usize);
        let checked_kernels = of(InferredKernels).max(of(ExecutedKernels));
        total.transfers += of(Transfers);
        total.collectives += of(Collectives);
        total.executed_kernels += of(ExecutedKernels);
        total.inferred_kernels += checked_kernels - of(ExecutedKernels);
        total.unchecked_kernels += of(Kernels).saturating_sub(checked_kernels);
        total.unchecked_graphs += of(Graphs);
        total.unchecked_calls += of(OtherWork);
        total.overflowed |= of(Overflows) > 0;
        total.dropped_warnings += of(DroppedWarnings);
    }
}

impl Totals {
    /// `libraries` names the rows of the process's table.
    pub fn add(&mut self, counters: &Counters, libraries: &BTreeMap<usize, String>) {
        let rows = counters.table.chunks(COUNTS).enumerate();
        for (row, counts) in rows.filter(|(_, counts)| counts.iter().any(|&count| count > 0)) {
            let totals =
                self.0.entry(libraries.get(&row).cloned().unwrap_or_default()).or_default();
            for (column, (total, count)) in totals.iter_mut().zip(counts).enumerate() {
                let holds_bits = column == Count::Habits as usize;
                *total = if holds_bits { *total | count } else { *total + count };
            }
        }
    }

    /// The stored form of the totals, with no findings yet.
    pub fn into_stored(self) -> Sanitized {
        let sum = |count: Count| self.0.values().map(|counts| counts[count as usize]).sum();
        let (kept_alive, released) = (sum(Count::Kept), sum(Count::Released));
        let caller = |(library, counts): (String, [u64; COUNTS])| {
            let of = |count: Count| counts[count as usize];
            let ordering =
                Behaviours(of(Count::Habits)).matching_variants().map(|(variants, because)| {
                    Ordering {
                        resembles: variants.into_iter().map(Into::into).collect(),
                        because: because.into(),
                    }
                });
            Caller {
                library,
                launches: of(Count::Launches),
                records: of(Count::Records),
                waits: of(Count::Waits),
                other_calls: of(Count::Calls) + of(Count::EventsMade),
                ordering,
            }
        };
        let libraries = self.0.into_iter().map(caller).collect();
        Sanitized { findings: Vec::new(), libraries, kept_alive, released, coverage: None }
    }
}
