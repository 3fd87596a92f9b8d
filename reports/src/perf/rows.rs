//! The measurements that the readers of all formats produce.

use serde::Serialize;

/// One measurement: the in-place or the out-of-place half of one line of a test's table.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Row {
    /// The test's name in the file or in the file's name, or `unknown`.
    pub test: String,
    pub size_bytes: u64,
    #[serde(rename = "type")]
    pub dtype: String,
    pub redop: String,
    /// `out-of-place` or `in-place`.
    pub placement: &'static str,
    pub time_us: f64,
    /// Whether the time is the host's, as with `-C 1`.
    pub cpu_time: bool,
    pub algbw_gbps: Option<f64>,
    pub busbw_gbps: Option<f64>,
    /// How many values were wrong, if they were counted.
    pub wrong: Option<f64>,
    /// False for every line of a test that failed, was cut short or counted wrong values.
    pub valid: bool,
}

impl Row {
    /// What the samples of one measurement share, besides their test.
    pub(super) fn line(&self) -> (u64, &str, &str, &str, bool) {
        (self.size_bytes, &self.dtype, &self.redop, self.placement, self.cpu_time)
    }
}

pub const OUT_OF_PLACE: &str = "out-of-place";
pub const IN_PLACE: &str = "in-place";

/// The measurements and the failures in one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Import {
    /// The measurements, in the order of the file.
    pub rows: Vec<Row>,
    /// One line for each test that gave no valid result, with the reason.
    pub failures: Vec<String>,
}

impl Import {
    /// Adds one test's rows. They are invalid if the reader found a `fault`, or if they hold wrong
    /// values or impossible times.
    pub(super) fn add_test(&mut self, name: &str, mut rows: Vec<Row>, fault: Option<String>) {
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
