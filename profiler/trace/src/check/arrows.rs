//! Finds arrows that lack an end, have two tails, point back in time, or end on another row than
//! their work.

use super::{
    finding::{Check, Severity, counted},
    report::Report,
};
use crate::{
    ArrowEnd,
    events::Events,
    model::{Micros, is_wrapped},
};

/// How many arrows or ends have one fault, and the first of them.
#[derive(Default)]
struct Tally(usize, Option<ArrowEnd>);

impl Tally {
    fn add(&mut self, ends: impl IntoIterator<Item = ArrowEnd>) {
        ends.into_iter().for_each(|end| *self = Self(self.0 + 1, self.1.or(Some(end))));
    }
}

pub fn check(trace: &impl Events, tolerance: i64, report: &mut Report) {
    if trace.arrow_count() == 0 {
        let message = "arrows were not checked: the trace has none";
        return report.add(Severity::Note, Check::BrokenArrow, message.into(), []);
    }
    report.proved.insert(Check::BrokenArrow);
    let start = |event: &u32| trace.work(*event as usize).span.start;
    let mut by_start: Vec<u32> = (0..trace.work_count() as u32).collect();
    by_start.sort_by_key(start);
    let work_at = |end: ArrowEnd| {
        let later = &by_start[by_start.partition_point(|event| start(event) < end.at)..];
        let events = later.iter().take_while(move |event| start(event) == end.at);
        let events = events.map(|&event| event as usize);
        events.filter(move |&event| trace.work(event).row.device == end.row.device)
    };

    let end = |index: &u32| trace.arrow(*index as usize);
    let mut ends: Vec<u32> = (0..trace.arrow_count() as u32).collect();
    ends.sort_by_key(|index| {
        let end = end(index);
        (end.kind, end.id, end.is_head, end.at)
    });
    let [mut backward, mut several_tails, mut off_row, mut unpaired]: [Tally; 4] =
        Default::default();
    for arrow in ends.chunk_by(|a, b| (end(a).kind, end(a).id) == (end(b).kind, end(b).id)) {
        let (tails, heads) = arrow.split_at(arrow.partition_point(|index| !end(index).is_head));
        match (tails, heads) {
            ([], _) | (_, []) => unpaired.add(arrow.iter().map(end)),
            ([tail], _) => backward.add(heads.iter().map(end).filter(|head| {
                let from = end(tail).at;
                from.saturating_sub(head.at) > tolerance
                    && !is_wrapped(from)
                    && !is_wrapped(head.at)
            })),
            _ => several_tails.add([end(&heads[0])]),
        }
        off_row.add(heads.iter().map(end).filter(|&head| {
            !tails.is_empty()
                && work_at(head).all(|event| trace.work(event).row != head.row)
                && work_at(head).next().is_some()
        }));
    }
    for (severity, [one, many], what, Tally(count, first)) in [
        (Severity::Error, ["arrow points", "arrows point"], "back in time", backward),
        (
            Severity::Warning,
            ["arrow has", "arrows have"],
            "several tails, which can stall a viewer",
            several_tails,
        ),
        (Severity::Warning, ["arrow ends", "arrows end"], "on another row than the work", off_row),
        (
            Severity::Note,
            ["arrow end has", "arrow ends have"],
            "no partner, as in most healthy traces",
            unpaired,
        ),
    ] {
        if let Some(first) = first {
            let (count, id, at) = (counted(count, one, many), first.id, Micros(first.at));
            let message = format!("{count} {what}; the first has id {id} at ts {at}");
            report.add_at(trace, severity, Check::BrokenArrow, message, work_at(first));
        }
    }
}
