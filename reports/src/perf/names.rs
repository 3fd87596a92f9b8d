//! Finds out which collective a table measures. Releases before 2025 do not print its name.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{Import, Row};

/// The name of a test that nothing names.
pub const UNKNOWN: &str = "unknown";

/// A longer line is not taken for a heading, which keeps a large debug log quick to read.
const LONGEST_HEADING: usize = 100;

/// The programs of rccl-tests and nccl-tests, without their `_perf`.
const COLLECTIVES: [&str; 13] = [
    "all_gather",
    "all_gatherv",
    "all_reduce",
    "all_reduce_bias",
    "alltoall",
    "alltoallv",
    "broadcast",
    "gather",
    "hypercube",
    "reduce",
    "reduce_scatter",
    "scatter",
    "sendrecv",
];

/// Gives `all_reduce_perf` in a log and `AllReduce` in JSON the same name.
pub fn canonical(test: &str) -> String {
    test.trim_end_matches("_perf").replace('_', "").to_lowercase()
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|letter: char| !letter.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The program of the one collective that `text` names, in any spelling, such as `All-Gather`.
fn program_in(text: &str) -> Option<String> {
    let (words, mut found) = (words(text), BTreeSet::new());
    let mut rest = &words[..];
    while !rest.is_empty() {
        let longest = (1..=rest.len().min(3)).rev().find_map(|length| {
            let joined = rest[..length].concat();
            Some((length, COLLECTIVES.into_iter().find(|name| canonical(name) == joined)?))
        });
        found.extend(longest.map(|(_, name)| name));
        rest = &rest[longest.map_or(1, |(length, _)| length)..];
    }
    found.pop_first().filter(|_| found.is_empty()).map(|name| format!("{name}_perf"))
}

/// The test that a script's line announces: by the command that it echoes, or by a heading that is
/// only a collective's name.
pub fn announced_by(line: &str) -> Option<String> {
    if line.contains("_perf") {
        let names = line.split(|letter: char| !letter.is_alphanumeric() && !"_/".contains(letter));
        let files = names.filter_map(|path| path.rsplit('/').next());
        let programs: Vec<_> = files.filter(|file| file.contains("_perf")).collect();
        return program_in(&programs.join(" "));
    }
    let heading = (line.len() <= LONGEST_HEADING).then(|| words(line).concat())?;
    COLLECTIVES.iter().find(|name| canonical(name) == heading).map(|name| format!("{name}_perf"))
}

impl Import {
    /// Joins the files of one set of runs, each given with its name without the extension.
    ///
    /// A test with no name takes that of the collective in its file's name. If that has none, and
    /// the files form several numbered series such as `ag.1` and `a2a.1`, it takes its series' name.
    pub fn join(files: impl IntoIterator<Item = (String, Self)>) -> Self {
        let mut files: Vec<_> = files.into_iter().collect();
        for (stem, import) in &mut files {
            program_in(stem).inspect(|name| import.name_unknown_tests(name));
        }
        let series_of = |stem: &str| words(stem).join("-");
        let mut samples: BTreeMap<String, Vec<&Row>> = BTreeMap::new();
        for (stem, import) in &files {
            for row in import.rows.iter().filter(|row| row.test == UNKNOWN) {
                samples.entry(series_of(stem)).or_default().push(row);
            }
        }
        let is_repeated = |rows: &Vec<&Row>| {
            let mut seen = BTreeSet::new();
            rows.iter().filter(|row| row.size_bytes > 0).any(|row| !seen.insert(row.line()))
        };
        let has_series = samples.len() > 1 && samples.values().any(is_repeated);
        let mut all = Self::default();
        for (stem, mut import) in files {
            if has_series {
                import.name_unknown_tests(&series_of(&stem));
            }
            all.rows.append(&mut import.rows);
            all.failures.append(&mut import.failures);
        }
        all
    }

    fn name_unknown_tests(&mut self, name: &str) {
        let unknown = self.rows.iter_mut().filter(|row| row.test == UNKNOWN);
        unknown.for_each(|row| row.test = name.into());
    }

    /// Checks that the rows that would be samples of one measurement can come from one collective.
    /// The collective and the number of ranks fix the ratio of the two bandwidths.
    pub fn require_comparable_samples(&self) -> Result<(), String> {
        // A bandwidth is printed with two decimals, or with fewer if it is large.
        let bounds = |bandwidth: f64| [bandwidth * 0.99 - 0.005, bandwidth * 1.01 + 0.005];
        let mut ratios = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row.valid) {
            let Some((algbw, busbw)) = row.algbw_gbps.zip(row.busbw_gbps) else { continue };
            let (algbw, busbw) = (bounds(algbw), bounds(busbw));
            if algbw[0] <= 0.0 {
                continue;
            }
            let key = (canonical(&row.test), row.line());
            let (low, high) = ratios.entry(key).or_insert((0.0, f64::INFINITY));
            (*low, *high) = ((busbw[0] / algbw[1]).max(*low), (busbw[1] / algbw[0]).min(*high));
            if low > high {
                return Err(format!(
                    "its runs of `{}` at {} bytes differ in busbw/algbw, so they measure different \
                     collectives or numbers of ranks; keep one number of ranks in a folder, and \
                     name each file after its collective, such as all_gather.1.log",
                    row.test, row.size_bytes
                ));
            }
        }
        Ok(())
    }
}
