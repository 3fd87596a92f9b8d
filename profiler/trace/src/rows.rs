//! Judges a trace's rows against a launch record.
//!
//! Events are matched to streams by what they are, never by the stream that the profiler gave them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use crate::{GpuEvent, GpuKind, LaunchRecord, Row, StreamRecord, Trace, WorkKind};

/// The checks, in the order in which their findings are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// The source lost records.
    DroppedRecords,
    /// Work was issued and is not in the trace.
    MissingWork,
    /// Work is in the trace and was not issued.
    ExtraWork,
    /// Two streams are on one row.
    SharedRow,
    /// One stream's kernels are on several rows.
    SplitStream,
    /// A copy or memset is not on its stream's row.
    MisplacedCopy,
    /// The default stream is not row 0, or the other rows do not count up from 1.
    RowNumber,
}

impl Check {
    /// The name that reports use as a signature.
    pub fn name(self) -> &'static str {
        match self {
            Self::DroppedRecords => "dropped-records",
            Self::MissingWork => "missing-work",
            Self::ExtraWork => "extra-work",
            Self::SharedRow => "shared-row",
            Self::SplitStream => "split-stream",
            Self::MisplacedCopy => "misplaced-copy",
            Self::RowNumber => "row-number",
        }
    }

    /// Whether the check is about where work is shown, and not about whether it is.
    pub fn concerns_rows(self) -> bool {
        self >= Self::SharedRow
    }
}

/// One thing that is wrong with a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Finding {
    pub check: Check,
    pub message: String,
}

/// Where one stream's work of one kind was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The stream's name in the launch record.
    pub stream: String,
    /// The sort of work.
    pub kind: WorkKind,
    /// How much of it was issued.
    pub issued: u64,
    /// How much of it is on each row.
    pub found: BTreeMap<Row, u64>,
}

/// The verdict on one trace. No findings means that every row and count is right.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct RowReport {
    pub placements: Vec<Placement>,
    pub findings: Vec<Finding>,
}

type Key<'a> = (WorkKind, &'a str);
/// The trace's work that no stream has claimed yet.
type Pool<'a> = BTreeMap<(Key<'a>, Row), u64>;

/// Judges a trace from streamgate's collector, whose row numbers are part of its promise.
pub fn check_rows(trace: &Trace, record: &LaunchRecord) -> RowReport {
    let mut report = RowReport::default();
    let mut pool = observe(trace, record);
    let issued = |stream: &StreamRecord| stream.work.iter().map(|work| work.count).sum::<u64>();
    let mut streams: Vec<_> = record.streams.iter().filter(|stream| issued(stream) > 0).collect();
    if streams.is_empty() {
        report.find(
            Check::MissingWork,
            "the launch record lists no work, so no row is proved".into(),
        );
    }
    if trace.dropped > 0 {
        report.find(Check::DroppedRecords, format!("{} records were lost", trace.dropped));
    }
    for work in streams.iter().flat_map(|stream| stream.work.iter().map(move |work| (stream, work)))
    {
        report.placement(work.0, work.1.kind).issued += work.1.count;
    }

    // The busiest stream chooses first, so that a smaller one with the same kernels gets what is left.
    streams.sort_by_key(|stream| Reverse(issued(stream)));
    let mut homes: Vec<(&StreamRecord, Row)> = Vec::new();
    let mut owed = Vec::new();
    for stream in streams {
        let home = home_row(stream, &pool, &homes);
        homes.extend(home.map(|row| (stream, row)));
        for work in &stream.work {
            let key = (work.kind, work.name.as_str());
            let at_home =
                home.map_or(0, |row| report.claim(&mut pool, stream, key, row, work.count));
            owed.push((stream, home, key, work.count, work.count - at_home));
        }
    }
    for (stream, home, key @ (kind, name), count, mut left) in owed {
        let name_of = &stream.name;
        for row in rows_holding(&pool, key) {
            let strays = report.claim(&mut pool, stream, key, row, left);
            left -= strays;
            if let (1.., Some(home)) = (strays, home) {
                let check =
                    if kind < WorkKind::Copy { Check::SplitStream } else { Check::MisplacedCopy };
                let message = format!(
                    "{strays} of {count} {name} {kind} events of stream `{name_of}` are on {row}, but the stream is on {home}"
                );
                report.find(check, message);
            }
        }
        if left > 0 {
            report.find(Check::MissingWork, format!("{left} of {count} {name} {kind} events of stream `{name_of}` are not in the trace"));
        }
    }
    for (((kind, name), row), count) in pool.into_iter().filter(|&(_, count)| count > 0) {
        report.find(
            Check::ExtraWork,
            format!("{row} holds {count} {name} {kind} events that were not issued"),
        );
    }
    report.check_homes(&homes, trace);
    report.findings.sort_by_key(|finding| finding.check);
    report
}

impl RowReport {
    fn find(&mut self, check: Check, message: String) {
        self.findings.push(Finding { check, message });
    }

    fn placement(&mut self, stream: &StreamRecord, kind: WorkKind) -> &mut Placement {
        let known = self
            .placements
            .iter()
            .position(|placed| placed.stream == stream.name && placed.kind == kind);
        let index = known.unwrap_or_else(|| {
            self.placements.push(Placement {
                stream: stream.name.clone(),
                kind,
                issued: 0,
                found: BTreeMap::new(),
            });
            self.placements.len() - 1
        });
        &mut self.placements[index]
    }

    /// Gives `stream` up to `wanted` of the pool's work on `row`, and says how much that was.
    fn claim<'a>(
        &mut self,
        pool: &mut Pool<'a>,
        stream: &StreamRecord,
        key: Key<'a>,
        row: Row,
        wanted: u64,
    ) -> u64 {
        let Some(available) = pool.get_mut(&(key, row)) else { return 0 };
        let taken = wanted.min(*available);
        *available -= taken;
        if taken > 0 {
            *self.placement(stream, key.0).found.entry(row).or_default() += taken;
        }
        taken
    }

    fn check_homes(&mut self, homes: &[(&StreamRecord, Row)], trace: &Trace) {
        let mut tenants: BTreeMap<Row, Vec<String>> = BTreeMap::new();
        for &(stream, row) in homes {
            tenants.entry(row).or_default().push(format!("`{}`", stream.name));
            if stream.default != (row.number == 0) {
                let role =
                    if stream.default { "the default stream" } else { "not the default stream" };
                self.find(
                    Check::RowNumber,
                    format!("stream `{}` is {role}, but is on {row}", stream.name),
                );
            }
        }
        for (row, names) in tenants.into_iter().filter(|(_, names)| names.len() > 1) {
            self.find(Check::SharedRow, format!("streams {} share {row}", names.join(" and ")));
        }
        let rows: BTreeSet<Row> = trace.gpu.iter().map(|event| event.row).collect();
        for row in rows.iter().filter(|row| {
            row.number > 1 && !rows.contains(&Row { number: row.number - 1, ..**row })
        }) {
            self.find(Check::RowNumber, format!("{row} follows a gap in the numbering"));
        }
    }
}

fn rows_holding<'a>(pool: &Pool<'a>, key: Key<'a>) -> Vec<Row> {
    pool.range((key, Row::default())..)
        .take_while(|((found, _), _)| *found == key)
        .map(|((_, row), _)| *row)
        .collect()
}

/// The row with most of the stream's kernels. Copies only break ties, since they are what strays.
fn home_row<'a>(
    stream: &'a StreamRecord,
    pool: &Pool<'a>,
    homes: &[(&StreamRecord, Row)],
) -> Option<Row> {
    let mut scores: BTreeMap<Row, [u64; 2]> = BTreeMap::new();
    for work in &stream.work {
        let key = (work.kind, work.name.as_str());
        for row in rows_holding(pool, key) {
            scores.entry(row).or_default()[usize::from(work.kind >= WorkKind::Copy)] +=
                pool[&(key, row)].min(work.count);
        }
    }
    let free = |row: Row| homes.iter().all(|&(_, taken)| taken != row);
    (scores.into_iter().filter(|&(_, score)| score != [0, 0]))
        .max_by_key(|&(row, score)| {
            (score, free(row), stream.default == (row.number == 0), Reverse(row))
        })
        .map(|(row, _)| row)
}

/// Counts the trace's work in the launch record's terms.
fn observe<'a>(trace: &'a Trace, record: &'a LaunchRecord) -> Pool<'a> {
    let mut by_correlation: HashMap<u64, Vec<&GpuEvent>> = HashMap::new();
    for event in &trace.gpu {
        by_correlation.entry(event.correlation).or_default().push(event);
    }
    let mut pool = Pool::new();
    let all_work = record.streams.iter().flat_map(|stream| &stream.work);
    let collectives: BTreeSet<&str> = all_work
        .filter(|work| work.kind == WorkKind::Collective)
        .map(|work| work.name.as_str())
        .collect();
    for name in collectives {
        for calls in trace.calls_within(name) {
            let events: Vec<_> = calls
                .iter()
                .filter_map(|call| by_correlation.remove(&call.correlation))
                .flatten()
                .collect();
            // A library may stage data on streams of its own. Its kernels say where the call ran,
            // and a call whose kernels are on two rows counts on both, which is then a finding.
            let has_kernel = events.iter().any(|event| event.kind == GpuKind::Kernel);
            let rows: BTreeSet<Row> = events
                .iter()
                .filter(|event| !has_kernel || event.kind == GpuKind::Kernel)
                .map(|event| event.row)
                .collect();
            rows.into_iter()
                .for_each(|row| *pool.entry(((WorkKind::Collective, name), row)).or_default() += 1);
        }
    }
    let mut pieces = HashSet::new();
    for event in by_correlation.into_values().flatten() {
        let key = match event.kind {
            GpuKind::Kernel => (WorkKind::Kernel, event.name.as_str()),
            GpuKind::Copy => (WorkKind::Copy, event.name.split(' ').nth(1).unwrap_or_default()),
            GpuKind::Memset => (WorkKind::Memset, ""),
        };
        // The runtime may split one copy into several records.
        if event.kind == GpuKind::Kernel || pieces.insert((event.correlation, event.row)) {
            *pool.entry((key, event.row)).or_default() += 1;
        }
    }
    pool
}
