//! Finds arrows that lack an end, have two tails, point back in time, or end on another row than
//! their work.

use foldhash::HashMap;

use super::{
    finding::{Check, Severity},
    report::Report,
};
use crate::{ArrowEnd, GpuEvent, Label, Trace, model::Micros};

pub fn check(trace: &Trace, tolerance: i64, report: &mut Report) {
    if trace.arrows.is_empty() {
        let message = "arrows were not checked: the trace has none";
        return report.add(Severity::Note, Check::BrokenArrow, message.into(), []);
    }
    report.proved.insert(Check::BrokenArrow);
    let mut events_by_start: HashMap<(Label, i64), Vec<&GpuEvent>> = HashMap::default();
    for event in &trace.gpu {
        events_by_start.entry((event.row.device, event.span.start)).or_default().push(event);
    }
    let work_at = |end: &ArrowEnd| {
        events_by_start.get(&(end.row.device, end.at)).map_or(&[][..], Vec::as_slice)
    };

    let mut ends: Vec<&ArrowEnd> = trace.arrows.iter().collect();
    ends.sort_by_key(|end| (end.kind, end.id, end.is_head, end.at));
    let [mut backward, mut several_tails, mut off_row, mut unpaired]: [Vec<&ArrowEnd>; 4] =
        Default::default();
    for arrow in ends.chunk_by(|a, b| (a.kind, a.id) == (b.kind, b.id)) {
        let (tails, heads) = arrow.split_at(arrow.partition_point(|end| !end.is_head));
        match (tails, heads) {
            ([], _) | (_, []) => unpaired.extend(arrow),
            ([tail], _) => backward
                .extend(heads.iter().filter(|head| tail.at.saturating_sub(head.at) > tolerance)),
            _ => several_tails.push(heads[0]),
        }
        off_row.extend(heads.iter().filter(|head| {
            !work_at(head).is_empty()
                && !tails.is_empty()
                && work_at(head).iter().all(|event| event.row != head.row)
        }));
    }
    for (severity, what, ends) in [
        (Severity::Error, "arrows point back in time", backward),
        (Severity::Warning, "arrows have several tails, which can stall a viewer", several_tails),
        (Severity::Warning, "arrows end on another row than their work", off_row),
        (Severity::Note, "arrow ends have no partner, as in most healthy traces", unpaired),
    ] {
        if let Some(first) = ends.first() {
            let message = format!(
                "{} {what}; the first has id {} at ts {}",
                ends.len(),
                first.id,
                Micros(first.at)
            );
            report.add(severity, Check::BrokenArrow, message, work_at(first).iter().copied());
        }
    }
}
