//! Counts a trace's work as a launch record does: once for each thing that was issued, however many
//! GPU events it made.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{
    finding::{Check, counted, shortened},
    report::Report,
};
use crate::{GpuEvent, GpuKind, LaunchRecord, Row, Trace, WorkKind, arrows, links::Links};

/// Identifies issued work: its kind, its name, and the tag of its stream or an empty string.
pub type Key<'a> = (WorkKind, &'a str, &'a str);
/// The work that no entry of the launch record has taken yet: by key and row, one event for each
/// thing that was issued.
pub type Unmatched<'a> = BTreeMap<Key<'a>, BTreeMap<Row, Vec<&'a GpuEvent>>>;

/// Groups the events of the record's rank by what was issued. Also reports annotated work that is
/// split over rows or has lost a kernel.
pub fn group_by_issued_work<'a>(
    trace: &'a Trace,
    links: &Links,
    record: &'a LaunchRecord,
    report: &mut Report,
) -> Unmatched<'a> {
    let names: HashSet<&str> = record.annotations().collect();
    let all_work = record.streams.iter().flat_map(|stream| &stream.work);
    let annotated_kinds: HashMap<&str, WorkKind> = all_work
        .filter(|work| work.kind.is_annotated())
        .map(|work| (work.name.as_str(), work.kind))
        .collect();
    let annotations = trace.annotation_of_calls(|name| names.contains(name));
    let is_ours = |rank: Option<u32>| rank.is_none_or(|rank| rank == record.rank);
    let rows = graph_rows(trace, links);

    let (mut unmatched, mut pieces) = (Unmatched::new(), HashSet::default());
    let mut ranges: BTreeMap<usize, Vec<(Row, &GpuEvent)>> = BTreeMap::new();
    for (index, event) in trace.gpu.iter().enumerate().filter(|(_, event)| is_ours(event.rank)) {
        let (call, row) = (links.call(trace, index), rows[index]);
        let annotation = links.launch(index).and_then(|call| annotations[call]);
        let tag = annotation.map_or("", |annotation| &trace.annotations[annotation].name);
        if let Some(annotation) = annotation.filter(|_| annotated_kinds.contains_key(tag)) {
            ranges.entry(annotation).or_default().push((row, event));
            continue;
        }
        let requested = call.and_then(|call| GpuKind::issued_by(&call.name));
        let key = match (event.kind, requested) {
            // Some profilers show a memset as the kernel that does it.
            (GpuKind::Memset, _) | (_, Some(GpuKind::Memset)) => (WorkKind::Memset, "", tag),
            (GpuKind::Copy, _) => (WorkKind::Copy, event.plain_name(), tag),
            (GpuKind::Kernel, _) => (WorkKind::Kernel, event.plain_name(), tag),
        };
        // The runtime may split one copy or memset into several records.
        let is_piece = key.0 != WorkKind::Kernel
            && event.correlation != 0
            && !call.is_some_and(|call| call.launches_graph());
        if !is_piece || pieces.insert((event.correlation, key, row)) {
            unmatched.entry(key).or_default().entry(row).or_default().push(event);
        }
    }

    let mut misplaced: BTreeMap<(&str, Check, Row, Row), Vec<&GpuEvent>> = BTreeMap::new();
    for (annotation, mut events) in ranges {
        let name = &*trace.annotations[annotation].name;
        let is_kernel = |(_, event): &(Row, &GpuEvent)| event.kind == GpuKind::Kernel;
        // A collective library may stage data on streams of its own. Its kernels say where the call ran.
        if annotated_kinds[name] == WorkKind::Collective && events.iter().any(is_kernel) {
            events.retain(is_kernel);
        }
        let mut scores: BTreeMap<Row, ((usize, usize), &GpuEvent)> = BTreeMap::new();
        for placed @ &(row, event) in &events {
            let ((kernels, all), _) = scores.entry(row).or_insert(((0, 0), event));
            (*kernels, *all) = (*kernels + usize::from(is_kernel(placed)), *all + 1);
        }
        let Some((&main_row, &(_, first))) = scores.iter().max_by_key(|(_, (score, _))| *score)
        else {
            continue;
        };
        unmatched
            .entry((annotated_kinds[name], name, ""))
            .or_default()
            .entry(main_row)
            .or_default()
            .push(first);
        for placed @ &(row, event) in events.iter().filter(|(row, _)| *row != main_row) {
            let check = if is_kernel(placed) { Check::SplitStream } else { Check::MisplacedCopy };
            misplaced.entry((name, check, row, main_row)).or_default().push(event);
        }
    }
    for ((name, check, row, main_row), events) in misplaced {
        let message = format!(
            "{} issued inside `{}` {} on {row}, but its other work is on {main_row}",
            counted(events.len(), "event", "events"),
            shortened(name),
            if events.len() == 1 { "is" } else { "are" }
        );
        report.error(check, message, events);
    }

    // A range states no counts, but each kernel launch in it must have left a kernel.
    let launched: HashSet<usize> = links.pairs().map(|(_, call)| call).collect();
    let with_work: HashSet<_> = launched
        .iter()
        .map(|&call| (trace.calls[call].rank, trace.calls[call].correlation))
        .collect();
    let mut lost: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    for (call, annotation) in
        trace.calls.iter().zip(&annotations).filter(|(call, _)| is_ours(call.rank))
    {
        let name = annotation.map_or("", |annotation| &trace.annotations[annotation].name);
        if annotated_kinds.get(name) == Some(&WorkKind::Range)
            && GpuKind::issued_by(&call.name) == Some(GpuKind::Kernel)
            && !with_work.contains(&(call.rank, call.correlation))
        {
            lost.entry(name).or_default().insert(call.correlation);
        }
    }
    for (name, ids) in lost {
        let first = ids.first().copied().unwrap_or_default();
        let message = format!(
            "{} inside `{}` {} no kernel; the first has correlation {first}",
            counted(ids.len(), "kernel launch", "kernel launches"),
            shortened(name),
            if ids.len() == 1 { "has" } else { "have" }
        );
        report.error(Check::MissingWork, message, []);
    }
    unmatched
}

/// Moves a graph's side branches to the row where its launch began. Which of them get a row of their
/// own depends on what happened to overlap, so two runs can be compared only without those rows.
pub fn join_branches(trace: &mut Trace) {
    let rows = graph_rows(trace, &Links::of(trace));
    let before: Vec<_> = trace.gpu.iter().map(|event| event.row).collect();
    trace.gpu.iter_mut().zip(rows).for_each(|(event, row)| event.row = row);
    arrows::move_with_events(trace, &before);
}

/// The row that each event counts for. A graph's parallel branch counts for the row of the graph's
/// first event, unless the branch's row also holds other work or another graph's first event.
fn graph_rows(trace: &Trace, links: &Links) -> Vec<Row> {
    let mut launch_rows: Vec<Option<Row>> = vec![None; trace.gpu.len()];
    for (call, events) in trace.calls.iter().zip(links.work_of_calls(trace)) {
        if let (true, [first, rest @ ..]) = (call.launches_graph(), events.as_slice()) {
            rest.iter().for_each(|&event| launch_rows[event] = Some(trace.gpu[*first].row));
        }
    }
    let events = || trace.gpu.iter().zip(&launch_rows);
    let streams: HashSet<Row> = events()
        .filter(|(_, launch_row)| launch_row.is_none())
        .map(|(event, _)| event.row)
        .collect();
    events()
        .map(|(event, launch_row)| {
            launch_row.filter(|_| !streams.contains(&event.row)).unwrap_or(event.row)
        })
        .collect()
}
