//! Reads and compares the output of rccl-tests and nccl-tests, in the formats of all their
//! releases.

mod labels;
mod names;
mod records;
mod rows;
mod table;
mod text;

use std::collections::BTreeMap;

pub use rows::{Import, Row};

use crate::{
    latency::{Latency, Samples, Size},
    text::decode,
};

impl Import {
    /// Parses a log, JSON or CSV, detecting the format from the content. An error says what is
    /// wrong, and on which line.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode(bytes).map_err(|error| error.to_string())?;
        let text = anstream::adapter::strip_str(&text).to_string();
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let start = text.trim_start();
        let is_json = start.starts_with('{')
            || start
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        let import = if is_json {
            records::json(&text)?
        } else {
            records::csv(&text).unwrap_or_else(|| Ok(text::parse(&text)))?
        };
        if import.rows.is_empty() && import.failures.is_empty() {
            return Err("it holds no table of rccl-tests or nccl-tests".into());
        }
        Ok(import)
    }
}

/// Compares the valid rows that both sides have, and counts those that only the first side has.
/// Rows that repeat a test and a size are further samples.
pub fn compare(sides: [&[Row]; 2], budget_percent: f64) -> (Latency, usize) {
    let is_unnamed = sides.iter().any(|rows| rows.iter().all(|row| row.test == names::UNKNOWN));
    let has_one_test = sides.iter().all(|rows| {
        rows.iter().all(|row| names::canonical(&row.test) == names::canonical(&rows[0].test))
    });
    let mut times: BTreeMap<_, [Vec<f64>; 2]> = BTreeMap::new();
    for (side, rows) in sides.into_iter().enumerate() {
        for row in rows.iter().filter(|row| row.valid && row.time_us > 0.0) {
            let test = if is_unnamed && has_one_test {
                String::new()
            } else {
                names::canonical(&row.test)
            };
            let words: [&str; 5] = [
                &test,
                &row.dtype,
                &row.redop,
                row.placement,
                if row.cpu_time { "cpu" } else { "" },
            ];
            let name =
                words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
            times.entry((name, row.size_bytes)).or_default()[side].push(row.time_us);
        }
    }
    let (shared, alone): (Vec<_>, Vec<_>) =
        times.into_iter().partition(|(_, [a, b])| !a.is_empty() && !b.is_empty());
    let size = |((test, size_bytes), [a, b]): (_, [Vec<f64>; 2])| Size {
        test,
        size_bytes,
        samples: Samples { a, b, ..Samples::default() },
        ..Size::default()
    };
    let latency = Latency {
        gpu_times: true,
        budget_percent,
        sizes: shared.into_iter().map(size).collect(),
        ..Latency::default()
    };
    (latency.judged(), alone.iter().filter(|(_, [a, _])| !a.is_empty()).count())
}
