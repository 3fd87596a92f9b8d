//! The table of an A/B comparison.

use super::table::{Table, Text, Tone};
use crate::{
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

pub fn comparison(latency: &Latency) -> Table {
    let is_imported = latency.gpus == 0;
    let has_enqueue = latency.sizes.iter().any(|size| !size.samples.a_enqueue.is_empty());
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
    let row = |size: &Size| {
        let (delta, time) = (size.b_us - size.a_us, |time: f64| format!("{time:.2}"));
        let words = [
            size.test.clone(),
            latency.gpus.to_string(),
            size.size_bytes.to_string(),
            time(size.a_us),
            time(size.b_us),
            time(delta),
            time(delta / f64::from(latency.gpus)),
            format!("{:+.1}%", size.change_percent),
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
        words
            .map(Text::from)
            .into_iter()
            .chain([verdict])
            .zip(columns)
            .filter(|(_, column)| is_shown(column))
            .map(|(text, _)| text)
            .collect()
    };
    let fewest = latency
        .sizes
        .iter()
        .map(|size| size.samples.a.len().min(size.samples.b.len()))
        .min()
        .unwrap_or(0);
    Table {
        title: format!("Latency: A is {}, and B is {}", latency.a, latency.b),
        header: columns.into_iter().filter(|column| is_shown(column)).map(Into::into).collect(),
        rows: latency.sizes.iter().map(row).collect(),
        footnote: Some(format!(
            "Medians of {fewest} samples, none discarded. The intervals hold together at 95%.\nVerdict: {}.",
            latency.summary()
        )),
    }
}
