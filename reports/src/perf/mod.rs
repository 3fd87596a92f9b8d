//! The output of rccl-tests and nccl-tests, of every vintage.

mod records;
mod text;

use std::collections::BTreeMap;

use encoding_rs::UTF_8;
use serde::Serialize;

use crate::latency::{Latency, Samples, Size};

/// One table line and placement.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Row {
    /// As the file names it, or `unknown`.
    pub test: String,
    pub size_bytes: u64,
    #[serde(rename = "type")]
    pub dtype: String,
    pub redop: String,
    /// `out-of-place` or `in-place`.
    pub placement: &'static str,
    pub time_us: f64,
    /// The time is the host's, as with `-C 1`.
    pub cpu_time: bool,
    pub algbw_gbps: Option<f64>,
    pub busbw_gbps: Option<f64>,
    /// How many values were wrong, if they were counted.
    pub wrong: Option<f64>,
    /// False for every line of a test that failed, was cut short or counted wrong values.
    pub valid: bool,
}

const OUT_OF_PLACE: &str = "out-of-place";
const IN_PLACE: &str = "in-place";

/// All that one file holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Import {
    /// In file order.
    pub rows: Vec<Row>,
    /// Why a test is no result, one line for each.
    pub failures: Vec<String>,
}

impl Import {
    /// Tells the format by content. The error says what is wrong, and on which line.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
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

    /// Adds one test's lines. `fault` is why it is no result, apart from its own wrong values.
    fn add_test(&mut self, name: &str, mut rows: Vec<Row>, fault: Option<String>) {
        let wrong = rows.iter().find(|row| row.wrong.is_some_and(|wrong| wrong != 0.0));
        let wrong = wrong.map(|row| {
            format!("it counted wrong values, first at {} bytes {}", row.size_bytes, row.placement)
        });
        let impossible = || {
            rows.iter()
                .find(|row| !row.time_us.is_finite() || row.time_us < 0.0)
                .map(|row| format!("its time at {} bytes is {}", row.size_bytes, row.time_us))
        };
        let fault = wrong.or(fault).or_else(impossible);
        rows.iter_mut().for_each(|row| (row.test, row.valid) = (name.into(), fault.is_none()));
        self.rows.append(&mut rows);
        self.failures.extend(fault.map(|fault| format!("{name}: {fault}")));
    }
}

/// One name for `all_reduce_perf` in a log and `AllReduce` in JSON.
fn plain(test: &str) -> String {
    test.trim_end_matches("_perf").replace('_', "").to_lowercase()
}

/// Compares the valid lines that both sides have, and counts those that only the first has. Lines that
/// repeat are samples.
pub fn compare(sides: [&[Row]; 2], budget_percent: f64) -> (Latency, usize) {
    let is_unnamed = sides.iter().any(|rows| rows.iter().all(|row| row.test == "unknown"));
    let has_one_test =
        sides.iter().all(|rows| rows.iter().all(|row| plain(&row.test) == plain(&rows[0].test)));
    let mut times: BTreeMap<_, [Vec<f64>; 2]> = BTreeMap::new();
    for (side, rows) in sides.into_iter().enumerate() {
        for row in rows.iter().filter(|row| row.valid && row.time_us > 0.0) {
            let test = if is_unnamed && has_one_test { String::new() } else { plain(&row.test) };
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
