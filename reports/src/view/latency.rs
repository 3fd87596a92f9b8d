//! The table of an A/B comparison.

use super::table::{Table, Text, Tone};
use crate::{
    Results,
    latency::{Latency, Size, Standing},
    statistics::median,
};

impl Standing {
    pub(crate) fn tone(self) -> Tone {
        match self {
            Self::Equivalent | Self::Improvement => Tone::Good,
            Self::Inconclusive => Tone::Unsure,
            Self::Regression => Tone::Bad,
        }
    }
}

/// An arm with a longer name than this is called A or B in the header.
const LONGEST_NAME: usize = 20;

/// The medians of A and of B as the table shows them, and the change from one to the other in percent.
fn shown_times(size: &Size) -> [f64; 3] {
    let rounded = [size.a_us, size.b_us].map(|time| (time * 100.0).round() / 100.0);
    let [a, b] = if rounded[0] > 0.0 { rounded } else { [size.a_us, size.b_us] };
    [a, b, if a == b { 0.0 } else { (b / a - 1.0) * 100.0 }]
}

/// A table for each candidate of a run, with the rows of all its `-g`.
pub fn comparisons(results: &Results) -> Vec<(Table, Vec<&Latency>)> {
    let mut groups: Vec<(String, Vec<&Latency>)> = Vec::new();
    for cell in results.subjects() {
        let (stack, Some(latency)) = (cell.stack(), &cell.latency) else { continue };
        let belongs = |(known, group): &&mut (String, Vec<&Latency>)| {
            *known == stack
                && group.iter().all(|other| other.gpus != latency.gpus && other.a == latency.a)
        };
        match groups.iter_mut().find(belongs) {
            Some((_, group)) => group.push(latency),
            None => groups.push((stack, vec![latency])),
        }
    }
    groups.into_iter().map(|(_, group)| (table(&group), group)).collect()
}

pub fn comparison(latency: &Latency) -> Table {
    table(&[latency])
}

/// `all` compare the same two arms.
fn table(all: &[&Latency]) -> Table {
    let (first, sizes) = (all[0], || all.iter().flat_map(|latency| &latency.sizes));
    let is_imported = first.gpus == 0;
    let has_enqueue = sizes().any(|size| !size.samples.a_enqueue.is_empty());
    let is_shown = |column: &str| match column {
        "test" => is_imported,
        "gpus" | "delta/G us" | "A/A noise" => !is_imported,
        _ => has_enqueue || !column.contains("enqueue"),
    };
    let columns = [
        "test",
        "gpus",
        "size",
        "A us",
        "B us",
        "delta us",
        "delta/G us",
        "change",
        "interval",
        "A/A noise",
        "A enqueue us",
        "B enqueue us",
        "verdict",
    ];
    let shows_names = !is_imported
        && first.a != first.b
        && [&first.a, &first.b].iter().all(|name| name.chars().count() <= LONGEST_NAME);
    let heading = |column: &str| match column {
        "A us" if shows_names => format!("{} us", first.a),
        "B us" if shows_names => format!("{} us", first.b),
        _ => column.into(),
    };
    let row = |latency: &Latency, size: &Size| {
        let ([a, b, change], time) = (shown_times(size), |time: f64| format!("{time:.2}"));
        let words = [
            size.test.clone(),
            latency.gpus.to_string(),
            size.size_bytes.to_string(),
            time(a),
            time(b),
            time(b - a),
            time((b - a) / f64::from(latency.gpus)),
            format!("{change:+.1}%"),
            size.interval_percent.map_or("too few samples".into(), |[low, high]| {
                format!("{low:+.1}% to {high:+.1}%")
            }),
            size.noise_percent.map_or("-".into(), |noise| format!("{noise:.1}%")),
            time(median(&size.samples.a_enqueue)),
            time(median(&size.samples.b_enqueue)),
        ];
        let verdict = match latency.gpu_times {
            true => Text { tone: size.verdict.tone(), ..size.verdict.to_string().into() },
            false => Text { tone: Tone::Quiet, .."not GPU times".into() },
        };
        let texts = words.map(Text::from).into_iter().chain([verdict]).zip(columns);
        texts.filter(|(_, column)| is_shown(column)).map(|(text, _)| text).collect()
    };
    Table {
        title: format!("Latency: A is {}, and B is {}", first.a, first.b),
        header: columns.into_iter().filter(|column| is_shown(column)).map(heading).collect(),
        rows: (all.iter())
            .flat_map(|latency| latency.sizes.iter().map(move |size| row(latency, size)))
            .collect(),
        footnote: Some(footnote(all)),
    }
}

fn footnote(all: &[&Latency]) -> String {
    let sizes = || all.iter().flat_map(|latency| &latency.sizes);
    let fewest =
        sizes().map(|size| size.samples.a.len().min(size.samples.b.len())).min().unwrap_or(0);
    let samples = if fewest == 1 { "1 sample".into() } else { format!("{fewest} samples") };
    let is_unpaired = sizes().any(|size| size.samples.a_again.is_empty());
    let ratios = if is_unpaired { "of all pairs of samples" } else { "within rounds" };
    let scope = if all.len() > 1 { " for each number of GPUs" } else { "" };
    let mut lines = vec![
        format!(
            "Medians of {samples}, none discarded. The delta and the change are those of the medians."
        ),
        format!("The intervals are of the ratios {ratios}, and hold together at 95%{scope}."),
    ];
    let is_outside = |size: &Size| {
        let change = (size.b_us / size.a_us - 1.0) * 100.0;
        size.interval_percent.is_some_and(|[low, high]| change < low - 0.05 || change > high + 0.05)
    };
    if sizes().any(is_outside) {
        lines.push("Where a change lies outside its interval, the times were unsteady, and the interval is the better guide.".into());
    }
    lines.extend(all.iter().map(|latency| match all.len() {
        1 => format!("Verdict: {}.", latency.summary()),
        _ => format!("Verdict for -g {}: {}.", latency.gpus, latency.summary()),
    }));
    lines.join("\n")
}
