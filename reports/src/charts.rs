//! The charts of `report.html`, as lists of SVG shapes. The template draws them and escapes their
//! text.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    Cell, Results,
    latency::Latency,
    text::{counted, decode},
    view::{Tone, distinct},
};

/// The ends of a plot, in percent of its width.
const LEFT: f64 = 0.0;
const RIGHT: f64 = 100.0;
/// The width of the shortest bar, in percent.
const THINNEST_BAR: f64 = 0.4;
/// The room for one character of a label, and between a label and the plot, in pixels.
const CHARACTER: usize = 8;
const LINE: f64 = 22.0;
const COLOURS: usize = 10;
const TIMELINE: &str = "timeline.json";

/// Rank 0's GPU events. A cell's folder keeps them, so that `report.html` can draw a timeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The streams' names.
    pub streams: Vec<String>,
    /// Each event's row, the index of its true stream, and its start and end in nanoseconds.
    pub events: Vec<(i64, usize, i64, i64)>,
}

impl Timeline {
    /// Writes the timeline into a cell's folder.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(TIMELINE), serde_json::to_vec(self)?)
    }
}

/// One SVG element. Horizontal lengths are in percent of the plot's width and vertical ones in
/// pixels, so that text keeps its size in a narrow window.
pub enum Shape {
    Bar {
        x: f64,
        y: f64,
        width: f64,
        height: f64,
        class: String,
        tooltip: String,
    },
    Line {
        from: [f64; 2],
        to: [f64; 2],
        class: String,
    },
    Dot {
        at: [f64; 2],
        class: String,
        tooltip: String,
    },
    /// A label below the plot.
    Label {
        at: [f64; 2],
        anchor: &'static str,
        words: String,
    },
    /// A label in the margin to the left of the plot.
    SideLabel {
        y: f64,
        words: String,
    },
}

/// One SVG picture.
pub struct Chart {
    pub title: String,
    pub height: f64,
    pub shapes: Vec<Shape>,
}

/// Charts that are shown side by side, with a legend of CSS classes and what they stand for.
pub struct Figure {
    pub title: String,
    pub charts: Vec<Chart>,
    pub legend: Vec<(String, String)>,
}

fn colour(index: usize) -> String {
    format!("c{}", index % COLOURS)
}

fn round_to_tenth(length: f64) -> f64 {
    (length * 10.0).round() / 10.0
}

/// Returns a function that maps values from `low` to `high` onto the plot's width.
fn x_scale([low, high]: [f64; 2]) -> impl Fn(f64) -> f64 + Copy {
    move |value| round_to_tenth((value - low) / (high - low).max(f64::MIN_POSITIVE) * RIGHT)
}

/// The lowest and the highest of `values`.
fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| {
        [low.min(value), high.max(value)]
    })
}

impl Chart {
    /// The width, in pixels, that the labels to the left of the plot need.
    pub fn margin(&self) -> usize {
        let length = |shape: &Shape| match shape {
            Shape::SideLabel { words, .. } => words.chars().count(),
            _ => 0,
        };
        (self.shapes.iter().map(length).max().unwrap_or(0) + 1) * CHARACTER
    }

    /// Makes an empty chart with one horizontal line for each label. `ends` label the two ends of
    /// its axis.
    fn with_lines(title: String, labels: impl Iterator<Item = String>, ends: [String; 2]) -> Self {
        let mut shapes = Vec::new();
        let mut bottom = 0.0;
        for words in labels {
            bottom += LINE;
            shapes.push(Shape::SideLabel { y: bottom - 7.0, words });
            shapes.push(Shape::Line {
                from: [LEFT, bottom],
                to: [RIGHT, bottom],
                class: "rule".into(),
            });
        }
        for (words, (x, anchor)) in ends.into_iter().zip([(LEFT, "start"), (RIGHT, "end")]) {
            shapes.push(Shape::Label { at: [x, bottom + 15.0], anchor, words });
        }
        Self { title, height: bottom + LINE, shapes }
    }
}

/// Draws each GPU event as a bar on its row, in the colour of its true stream.
fn timeline(title: String, timeline: &Timeline) -> Chart {
    let mut rows = distinct(timeline.events.iter().map(|&(row, ..)| row));
    rows.sort_unstable();
    let range =
        extent(timeline.events.iter().flat_map(|&(.., start, end)| [start as f64, end as f64]));
    let ends = ["0".into(), format!("{:.2} ms", (range[1] - range[0]) / 1e6)];
    let (mut chart, x) = (
        Chart::with_lines(title, rows.iter().map(|row| format!("row {row}")), ends),
        x_scale(range),
    );
    chart.shapes.extend(timeline.events.iter().map(|&(row, stream, start, end)| Shape::Bar {
        x: x(start as f64),
        y: rows.partition_point(|&other| other < row) as f64 * LINE + 4.0,
        width: round_to_tenth(x(end as f64) - x(start as f64)).max(THINNEST_BAR),
        height: LINE - 7.0,
        class: colour(stream),
        tooltip: format!(
            "{}, {:.1} us",
            timeline.streams.get(stream).map_or("?", String::as_str),
            end.saturating_sub(start) as f64 / 1e3
        ),
    }));
    chart
}

/// Draws, for each case, the timeline of its first cell beside that of the cell's control.
pub fn timelines(results: &Results, folder: &Path) -> Vec<Figure> {
    let load = |cell: &Cell| {
        let file = fs::File::open(cell.folder_in(folder)?.join(TIMELINE)).ok()?;
        serde_json::from_str::<Timeline>(&decode(file).ok()?)
            .ok()
            .filter(|timeline| !timeline.events.is_empty())
    };
    let figure = |cell: &Cell| {
        let control =
            results.cells.iter().find(|other| Some(&other.id) == cell.control_id.as_ref())?;
        let (before, after) = (load(control)?, load(cell)?);
        let title = |role: &str, cell: &Cell| {
            format!("{role}: {}", cell.attribution.as_deref().unwrap_or_default())
        };
        Some(Figure {
            title: format!("Timeline of rank 0: {}", cell.title()),
            charts: vec![
                timeline(title("Control", control), &before),
                timeline(title("Under test", cell), &after),
            ],
            legend: after
                .streams
                .iter()
                .enumerate()
                .map(|(index, name)| (colour(index), name.clone()))
                .collect(),
        })
    };
    let cases = distinct(results.subjects().map(|cell| &cell.case));
    cases
        .into_iter()
        .filter_map(|case| results.subjects().filter(|cell| cell.case == *case).find_map(figure))
        .collect()
}

/// Draws a comparison's samples, and the change at each size against the budget.
pub fn latency(latency: &Latency) -> Figure {
    let (sizes, budget) = (&latency.sizes, latency.budget_percent);
    let labels = || sizes.iter().map(|size| format!("{} B", size.size_bytes));
    let middle = |line: usize| (line as f64 + 0.5) * LINE;

    let range = extent(
        sizes
            .iter()
            .flat_map(|size| size.samples.a.iter().chain(&size.samples.b))
            .map(|time| time.max(1e-3).ln()),
    );
    let ends = range.map(|end| format!("{:.1} us", end.exp()));
    let (mut times, x) = (
        Chart::with_lines("Every sample, on a logarithmic scale".into(), labels(), ends),
        x_scale(range),
    );
    for (line, size) in sizes.iter().enumerate() {
        for (arm, samples) in [&size.samples.a, &size.samples.b].into_iter().enumerate() {
            let y = middle(line) - 4.0 + 8.0 * arm as f64;
            times.shapes.extend(samples.iter().map(|&time| Shape::Dot {
                at: [x(time.max(1e-3).ln()), y],
                class: colour(arm),
                tooltip: format!("{time:.2} us"),
            }));
        }
    }

    let extremes = sizes.iter().flat_map(|size| {
        size.interval_percent.unwrap_or_default().into_iter().chain([size.change_percent])
    });
    let range = extent(extremes.chain([-budget, budget]).map(|percent| percent * 1.1));
    let title = format!("Change and its interval; the band is the budget of {budget}%");
    let (mut changes, x) = (
        Chart::with_lines(title, labels(), range.map(|end| format!("{end:+.1}%"))),
        x_scale(range),
    );
    let height = sizes.len() as f64 * LINE;
    changes.shapes.push(Shape::Bar {
        x: x(-budget),
        y: 0.0,
        width: round_to_tenth(x(budget) - x(-budget)),
        height,
        class: "band".into(),
        tooltip: "budget".into(),
    });
    changes.shapes.push(Shape::Line {
        from: [x(0.0), 0.0],
        to: [x(0.0), height],
        class: "zero".into(),
    });
    for (line, size) in sizes.iter().enumerate() {
        let (y, class) = (
            middle(line),
            if latency.gpu_times { size.verdict.tone() } else { Tone::Quiet }.class(),
        );
        changes.shapes.extend(size.interval_percent.map(|[low, high]| Shape::Line {
            from: [x(low), y],
            to: [x(high), y],
            class: class.into(),
        }));
        changes.shapes.push(Shape::Dot {
            at: [x(size.change_percent), y],
            class: class.into(),
            tooltip: format!("{:+.1}%", size.change_percent),
        });
    }
    Figure {
        title: format!(
            "Latency of B against A{}",
            if latency.gpu_times { "" } else { ": not GPU times" }
        ),
        charts: vec![times, changes],
        legend: vec![
            (colour(0), format!("A: {}", latency.a)),
            (colour(1), format!("B: {}", latency.b)),
        ],
    }
}

/// Draws one line for each named series that `values` returns. `runs` must be in the order of their
/// start.
fn trend_figure(
    title: &str,
    runs: &[&Results],
    values: impl Fn(&Results) -> Vec<(String, f64)>,
    class: impl Fn(usize) -> String,
) -> Option<Figure> {
    const HEIGHT: f64 = 150.0;
    let points: Vec<_> = runs
        .iter()
        .enumerate()
        .flat_map(|(run, results)| {
            values(results).into_iter().map(move |(name, value)| (run, name, value))
        })
        .collect();
    let names = distinct(points.iter().map(|(_, name, _)| name));
    let top = points.iter().map(|&(.., value)| value).reduce(f64::max)?.max(1.0);
    let (x, y) = (x_scale([0.0, (runs.len() - 1) as f64]), |value: f64| {
        round_to_tenth(10.0 + (1.0 - value / top) * HEIGHT)
    });
    let mut shapes = Vec::new();
    for value in [0.0, top] {
        shapes
            .push(Shape::SideLabel { y: y(value) + 4.0, words: round_to_tenth(value).to_string() });
        shapes.push(Shape::Line {
            from: [LEFT, y(value)],
            to: [RIGHT, y(value)],
            class: "rule".into(),
        });
    }
    for (run, anchor) in [(0, "start"), (runs.len() - 1, "end")] {
        shapes.push(Shape::Label {
            at: [x(run as f64), HEIGHT + 28.0],
            anchor,
            // The seconds are left out, so that both times fit in a narrow window.
            words: format!("{:.16}", runs[run].started).replace('T', " "),
        });
    }
    for (index, &name) in names.iter().enumerate() {
        let line: Vec<_> = points
            .iter()
            .filter(|(_, other, _)| other == name)
            .map(|&(run, _, value)| ([x(run as f64), y(value)], run, value))
            .collect();
        shapes.extend(line.windows(2).map(|pair| Shape::Line {
            from: pair[0].0,
            to: pair[1].0,
            class: class(index),
        }));
        shapes.extend(line.iter().map(|&(at, run, value)| Shape::Dot {
            at,
            class: class(index),
            tooltip: format!("{name}: {}, {}", round_to_tenth(value), runs[run].started),
        }));
    }
    let chart = Chart { title: counted(runs.len(), "run"), height: HEIGHT + 36.0, shapes };
    Some(Figure {
        title: title.into(),
        charts: vec![chart],
        legend: names
            .into_iter()
            .enumerate()
            .map(|(index, name)| (class(index), name.clone()))
            .collect(),
    })
}

/// Draws how outcomes and times changed over `runs`, which must be in the order of their start.
pub fn trend(runs: &[&Results]) -> Vec<Figure> {
    // The tables draw an excused failure in grey, and so does the trend.
    const OUTCOMES: [(&str, Tone); 4] = [
        ("pass", Tone::Good),
        ("fail", Tone::Bad),
        ("no-verdict", Tone::Unsure),
        ("skip or excused", Tone::Quiet),
    ];
    let outcomes = |results: &Results| {
        let count = |tone| results.subjects().filter(|cell| cell.status().tone == tone).count();
        OUTCOMES.map(|(name, tone)| (name.into(), count(tone) as f64)).into()
    };
    // A series is named after its evidence too, so that simulated and hardware times never join.
    let times = |results: &Results| {
        let mut series = Vec::new();
        for cell in results.subjects() {
            let name = |what: String| {
                format!(
                    "{what}, {} ({})",
                    cell.stack(),
                    cell.evidence.map(|evidence| evidence.to_string()).unwrap_or_default()
                )
            };
            if let Some(latency) = &cell.latency {
                series.extend(latency.sizes.iter().map(|size| {
                    (
                        name(format!("{} B on {}", size.size_bytes, counted(latency.gpus, "GPU"))),
                        size.b_us,
                    )
                }));
            }
            series.extend(
                cell.cost
                    .iter()
                    .filter(|_| cell.repeat == 0)
                    .map(|cost| (name("enqueue".into()), cost.enqueue_ns as f64 / 1e3)),
            );
        }
        series
    };
    let class = |index: usize| OUTCOMES[index].1.class().into();
    let mut figures =
        Vec::from_iter(trend_figure("Trend: cells by outcome", runs, outcomes, class));
    // A figure has no more series than there are colours, so that each colour names one.
    let names = distinct(runs.iter().flat_map(|run| times(run)).map(|(name, _)| name));
    for own in names.chunks(COLOURS) {
        let values =
            |run: &Results| times(run).into_iter().filter(|(name, _)| own.contains(name)).collect();
        figures.extend(trend_figure("Trend: microseconds", runs, values, colour));
    }
    figures
}
