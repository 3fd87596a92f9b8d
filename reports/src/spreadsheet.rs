//! `cells.csv`, with a line for each cell, and `samples.csv`, with a line for each latency sample.

use std::io;

use crate::{Results, text::one_line};

/// Puts a quote before text that starts like a formula, which a spreadsheet would otherwise run.
fn text(words: &str) -> String {
    let words = one_line(words);
    if words.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{words}") } else { words }
}

/// Formats a CSV table. The text is empty if there are no rows.
fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<String> {
    let (mut writer, mut rows) = (csv::Writer::from_writer(Vec::new()), rows.peekable());
    rows.peek().map_or(Ok(()), |_| writer.write_record(header))?;
    rows.try_for_each(|row| writer.write_record(row))?;
    String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?)
        .map_err(io::Error::other)
}

pub fn cells(results: &Results) -> io::Result<String> {
    let rows = results.cells.iter().map(|cell| {
        let evidence = cell.evidence.map(|evidence| evidence.to_string()).unwrap_or_default();
        let (repeat, control, outcome) =
            (cell.repeat.to_string(), cell.control.to_string(), cell.outcome.to_string());
        [
            &cell.id,
            &cell.case,
            &cell.stack(),
            &repeat,
            &control,
            &evidence,
            &outcome,
            cell.signature.as_deref().unwrap_or_default(),
            &cell.detail,
            &cell.seconds.to_string(),
        ]
        .map(text)
    });
    table(
        [
            "id",
            "case",
            "stack",
            "repeat",
            "control",
            "evidence",
            "outcome",
            "signature",
            "detail",
            "seconds",
        ],
        rows,
    )
}

pub fn samples(results: &Results) -> io::Result<String> {
    let mut rows = Vec::new();
    for latency in results.cells.iter().filter_map(|cell| cell.latency.as_ref()) {
        for size in &latency.sizes {
            let samples = &size.samples;
            for (arm, name, times) in [
                ("A", &latency.a, &samples.a),
                ("B", &latency.b, &samples.b),
                ("A again", &latency.a, &samples.a_again),
            ] {
                let row = |(round, time): (usize, &f64)| {
                    [
                        arm.into(),
                        text(name),
                        latency.gpus.to_string(),
                        size.size_bytes.to_string(),
                        round.to_string(),
                        time.to_string(),
                        latency.gpu_times.to_string(),
                    ]
                };
                rows.extend(times.iter().enumerate().map(row));
            }
        }
    }
    table(["arm", "stack", "gpus", "size_bytes", "round", "time_us", "gpu_time"], rows.into_iter())
}
