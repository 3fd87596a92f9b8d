//! Compares the arrows of two traces that hold the same work.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::difference::{Change, Difference};
use crate::{ArrowKind, Example, GpuEvent, Label, Row, Trace, check::shortened};

/// Identifies an arrow by its kind, the work at its tail if it is a wait, and the work at its head.
/// Rows have the second trace's numbers.
type Arrow<'a> = (ArrowKind, Option<(Row, &'a str)>, (Row, &'a str));

fn arrows<'a>(trace: &'a Trace, rename: impl Fn(Row) -> Row) -> Vec<(Arrow<'a>, &'a GpuEvent)> {
    let mut anchors: HashMap<(bool, Label, i64), Vec<&GpuEvent>> = HashMap::default();
    for event in &trace.gpu {
        for (is_head, at) in [(true, event.span.start), (false, event.span.last())] {
            anchors.entry((is_head, event.row.device, at)).or_default().push(event);
        }
    }
    let work_at = |end: &crate::ArrowEnd| {
        let events = anchors.get(&(end.is_head, end.row.device, end.at))?;
        events
            .iter()
            .copied()
            .max_by_key(|event| (event.row == end.row, event.correlation == end.id))
    };
    let named = |event: &'a GpuEvent| (rename(event.row), event.plain_name());
    let tails: HashMap<_, _> = trace
        .arrows
        .iter()
        .filter(|end| !end.is_head)
        .map(|end| ((end.kind, end.id), end))
        .collect();
    let whole = |head: &crate::ArrowEnd| {
        let (tail, event) = (tails.get(&(head.kind, head.id))?, work_at(head)?);
        let from = work_at(tail).filter(|_| head.kind == ArrowKind::Wait).map(named);
        Some(((head.kind, from, named(event)), event))
    };
    trace.arrows.iter().filter(|end| end.is_head).filter_map(whole).collect()
}

/// Compares the arrows of two files of one format. Different formats hold different arrows, and are
/// not compared.
pub fn differences([a, b]: [&Trace; 2], row_pairs: &HashMap<Row, Row>) -> Vec<Difference> {
    if a.format != b.format {
        return Vec::new();
    }
    let sides =
        [arrows(a, |row| row_pairs.get(&row).copied().unwrap_or(row)), arrows(b, |row| row)];
    let mut surplus: BTreeMap<Arrow<'_>, (isize, &GpuEvent)> = BTreeMap::new();
    for (side, step) in sides.into_iter().zip([-1, 1]) {
        side.into_iter()
            .for_each(|(arrow, event)| surplus.entry(arrow).or_insert((0, event)).0 += step);
    }
    let describe = |((_, from, (row, name)), (surplus, event)): (Arrow<'_>, (isize, &GpuEvent))| {
        let from =
            from.map_or("a launch".into(), |(row, name)| format!("`{}` on {row}", shortened(name)));
        let (count, how) = (surplus.unsigned_abs(), if surplus < 0 { "fewer" } else { "more" });
        let arrows = if count == 1 { "arrow" } else { "arrows" };
        let message =
            format!("B has {count} {how} {arrows} from {from} to `{}` on {row}", shortened(name));
        Difference { change: Change::Arrows, count, message, events: Example::few([event]) }
    };
    surplus.into_iter().filter(|(_, (surplus, _))| *surplus != 0).map(describe).collect()
}
