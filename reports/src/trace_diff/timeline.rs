//! Lays out two traces on one time scale. Events that are too close to tell apart become one bar, so
//! the page's size does not grow with the traces.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::text::one_line;

/// The CSS class and the name of each class of work, and last of the mark under a changed event.
pub const CLASSES: [(&str, &str); 5] = [
    ("compute", "compute kernel"),
    ("rccl", "RCCL kernel"),
    ("copy", "copy"),
    ("memset", "memset"),
    ("changed", "moved, lost or added"),
];
const CHANGED: usize = CLASSES.len() - 1;
/// The width of a row, in the units of its `viewBox`. One unit is about a pixel at the largest zoom.
const WIDTH: u32 = 16384;
/// The height of a row's work, in pixels. The marks are below it.
const HEIGHT: u32 = 24;
const MOST_ROWS: usize = 48;
const LONGEST_NAME: usize = 80;

/// One GPU event.
pub struct Event<'a> {
    /// The index of its row.
    pub row: usize,
    /// Its class: 0 for compute, 1 for RCCL, 2 for a copy and 3 for a memset.
    pub class: usize,
    /// Its name.
    pub name: &'a str,
    /// Its start and its end, in nanoseconds.
    pub span: [i64; 2],
    /// Whether it moved, went or appeared.
    pub is_changed: bool,
}

/// The drawing of one trace before and after.
pub struct Timelines {
    pub(super) title: String,
    pub(super) width: u32,
    pub(super) length: String,
    pub(super) sides: [Timeline; 2],
}

pub(super) struct Timeline {
    pub name: &'static str,
    pub rows: Vec<(String, Vec<Bar>)>,
    /// How many rows the trace has, drawn or not.
    pub all_rows: usize,
}

pub(super) struct Bar {
    pub x: u32,
    pub width: u32,
    pub y: u32,
    pub height: u32,
    pub class: &'static str,
    pub tooltip: String,
}

/// The events of one row, by class and in the order of their start.
type Lanes<'a> = BTreeMap<usize, Vec<&'a Event<'a>>>;

/// Maps a trace's times onto a row's width.
#[derive(Clone, Copy)]
struct Scale {
    origin: i64,
    length_ns: u64,
    /// Bars begin and end at multiples of this many units.
    step: u32,
}

impl Scale {
    fn ends(self, event: &Event<'_>) -> [u32; 2] {
        let [start, end] = event.span.map(|time| {
            let share = time.max(self.origin).abs_diff(self.origin) as f64 / self.length_ns as f64;
            (share * f64::from(WIDTH / self.step)) as u32 * self.step
        });
        let start = start.min(WIDTH - self.step);
        [start, end.clamp(start + self.step, WIDTH)]
    }

    /// Groups a lane's events into bars. An event joins the bar before it if the two would overlap.
    fn bars<'a>(self, events: &'a [&'a Event<'a>]) -> Vec<([u32; 2], &'a [&'a Event<'a>])> {
        let (mut bars, mut first) = (Vec::<([u32; 2], &[&Event<'_>])>::new(), 0);
        for (index, event) in events.iter().enumerate() {
            let [start, end] = self.ends(event);
            match bars.last_mut() {
                Some(([_, last_end], joined)) if start < *last_end => {
                    (*last_end, *joined) = (end.max(*last_end), &events[first..=index]);
                }
                _ => {
                    first = index;
                    bars.push(([start, end], &events[index..=index]));
                }
            }
        }
        bars
    }

    fn draw(self, lanes: &Lanes<'_>) -> Vec<Bar> {
        let height = HEIGHT / lanes.keys().filter(|&&class| class != CHANGED).count() as u32;
        let mut drawn = Vec::new();
        for (place, (&class, events)) in (0..).zip(lanes) {
            let (y, height) =
                if class == CHANGED { (HEIGHT + 1, 5) } else { (place * height, height) };
            drawn.extend(self.bars(events).into_iter().map(|([x, end], events)| Bar {
                x,
                width: end - x,
                y,
                height,
                class: CLASSES[class].0,
                tooltip: self.tooltip(events),
            }));
        }
        drawn
    }

    fn tooltip(self, events: &[&Event<'_>]) -> String {
        let (first, [start, end]) = (events[0], events[0].span);
        let name: String = first.name.chars().take(LONGEST_NAME).collect();
        let dots = if name.len() < first.name.len() { "..." } else { "" };
        let more = match events.len() - 1 {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        format!(
            "{}{dots} at {:.3} ms for {:.1} us{more}",
            one_line(&name),
            start.abs_diff(self.origin) as f64 / 1e6,
            end.saturating_sub(start) as f64 / 1e3
        )
    }
}

/// The rows to draw. Of too many, those with changes come first, and then the fullest.
fn chosen_rows<'a>(events: &'a [Event<'a>]) -> Vec<(usize, Lanes<'a>)> {
    let mut in_order: Vec<_> = events.iter().collect();
    in_order.sort_by_key(|event| event.span);
    let mut rows: BTreeMap<usize, Lanes<'_>> = BTreeMap::new();
    for event in in_order {
        for class in [event.class].into_iter().chain(event.is_changed.then_some(CHANGED)) {
            rows.entry(event.row).or_default().entry(class).or_default().push(event);
        }
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|(_, lanes)| {
        Reverse((lanes.contains_key(&CHANGED), lanes.values().map(Vec::len).sum::<usize>()))
    });
    rows.truncate(MOST_ROWS);
    rows.sort_by_key(|&(row, _)| row);
    rows
}

impl Timelines {
    /// Lays out two traces, each given as the names of its rows and its events, in about
    /// `most_bars` bars. Each trace begins at its own first event.
    pub fn new(
        title: String,
        traces: [(Vec<String>, Vec<Event<'_>>); 2],
        most_bars: usize,
    ) -> Self {
        let extents = traces.each_ref().map(|(_, events)| {
            let first = events.iter().map(|event| event.span[0]).min().unwrap_or_default();
            (first, events.iter().flat_map(|event| event.span).max().unwrap_or(first))
        });
        let length_ns = extents.iter().map(|(first, last)| last.abs_diff(*first)).fold(1, u64::max);
        let side = |side: usize| {
            let (names, events) = &traces[side];
            let (rows, origin) = (chosen_rows(events), extents[side].0);
            let mut scale = Scale { origin, length_ns, step: 1 };
            let lanes = || rows.iter().flat_map(|(_, lanes)| lanes.values());
            while scale.step < WIDTH
                && lanes().map(|events| scale.bars(events).len()).sum::<usize>() > most_bars / 2
            {
                scale.step *= 2;
            }
            Timeline {
                name: ["before", "after"][side],
                rows: rows
                    .iter()
                    .map(|(row, lanes)| (names[*row].clone(), scale.draw(lanes)))
                    .collect(),
                all_rows: names.len(),
            }
        };
        let length = format!("{:.3} ms", length_ns as f64 / 1e6);
        Self { title, width: WIDTH, length, sides: [0, 1].map(side) }
    }
}
