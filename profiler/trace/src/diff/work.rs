//! Sorts GPU work into the classes by which a reader knows a row: compute, RCCL and copies.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    GpuEvent, GpuKind, Row, Trace,
    links::{Links, Stream},
};

/// Parts of the function names of RCCL's and NCCL's kernels.
const LIBRARY_MARKS: [&str; 4] = ["nccl", "rccl", "msccl", "oneRankReduce"];
/// The kernels of the reference librccl.
const REFERENCE_KERNELS: [&str; 3] = ["sg_all_reduce", "sg_collective", "sg_send_recv"];

/// A class of GPU work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// Any kernel but a collective library's.
    Compute,
    /// A kernel of RCCL or NCCL.
    Rccl,
    /// A copy in any direction.
    Copy,
    /// A memset.
    Memset,
}

impl Work {
    /// The class of `event`. A kernel's arguments and template parameters do not count.
    pub fn of(event: &GpuEvent) -> Self {
        match event.kind {
            GpuKind::Copy => Self::Copy,
            GpuKind::Memset => Self::Memset,
            GpuKind::Kernel => {
                let name = event.plain_name();
                let name = name.strip_prefix("void (anonymous namespace)::").unwrap_or(name);
                let function = name.split(['(', '<']).next().unwrap_or(name);
                let is_rccl = REFERENCE_KERNELS.contains(&function)
                    || LIBRARY_MARKS.iter().any(|mark| function.contains(mark));
                if is_rccl { Self::Rccl } else { Self::Compute }
            }
        }
    }
}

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
