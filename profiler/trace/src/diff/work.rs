//! Describes the work on a row, and finds the default stream's rows.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    GpuEvent, GpuKind, Row, Trace,
    links::{Links, Stream},
    work::Work,
};

/// Counts events in words, such as `9 compute kernels, 1 HtoD copy`.
pub(super) fn in_words<'a>(events: impl Iterator<Item = &'a GpuEvent>) -> String {
    let mut counts: BTreeMap<(Work, &str), usize> = BTreeMap::new();
    for event in events {
        let is_direction = |name: &&str| name.len() == 4 && name.get(1..3) == Some("to");
        let direction = (event.kind == GpuKind::Copy).then(|| event.plain_name());
        let direction = direction.filter(is_direction).unwrap_or_default();
        *counts.entry((Work::of(event), direction)).or_default() += 1;
    }
    let describe = |((work, direction), count): ((Work, &str), usize)| {
        let nouns = match work {
            Work::Compute => ["compute kernel", "compute kernels"],
            Work::Rccl => ["RCCL kernel", "RCCL kernels"],
            Work::Copy => ["copy", "copies"],
            Work::Memset => ["memset", "memsets"],
        };
        let what = format!("{direction} {}", nouns[usize::from(count != 1)]);
        format!("{count} {}", what.trim_start())
    };
    counts.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// The rows of the work whose launch names its stream, each with whether that is the default stream.
/// A graph's work is left out, since its branches run on streams of the runtime's own.
pub fn default_stream_rows(trace: &Trace) -> BTreeSet<(Row, bool)> {
    let links = Links::of(trace);
    let of_event = |(index, event): (usize, &GpuEvent)| {
        links.call(trace, index).filter(|call| !call.launches_graph())?;
        Some((event.row, links.call_stream(index)?.stream == Stream::Default))
    };
    trace.gpu.iter().enumerate().filter_map(of_event).collect()
}
