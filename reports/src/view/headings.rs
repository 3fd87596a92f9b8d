//! Short names for a run's stacks, to head the columns and rows of its tables.

use super::table::distinct;
use crate::{Cell, Results};

/// A heading that is longer than this is shortened, and a footnote explains it.
const LONGEST_HEADING: usize = 24;
/// A name that the user chose, or a shortened path, becomes a number only past this length.
const LONGEST_NAME: usize = 40;
/// The folders in which any build or tree keeps its library.
const COMMON_FOLDERS: [&str; 8] =
    ["usr", "lib", "lib64", "build", "release", "x86_64-linux-gnu", "bin", "."];

/// The part of `path` that tells it from the other `paths`: `b` for `builds/b/lib/librccl.so.1`.
fn short_path(path: &str, paths: &[&str]) -> String {
    let parts = |path| Vec::from_iter(str::split(path, '/').filter(|part| !part.is_empty()));
    let is_common = |part: &str| {
        COMMON_FOLDERS.contains(&part)
            || ["librccl.so", "libnccl.so"].iter().any(|stem| part.starts_with(stem))
    };
    let own_parts = |path| {
        let all = parts(path);
        all[..all.iter().rposition(|part| !is_common(part)).map_or(all.len(), |last| last + 1)]
            .to_vec()
    };
    let others = || paths.iter().filter(|other| **other != path);
    let unique_end = |own: Vec<&str>, theirs: Vec<Vec<&str>>| {
        let mut ends = (0..own.len()).rev().map(|start| &own[start..]);
        ends.find(|end| theirs.iter().all(|other| !other.ends_with(end))).map(|end| end.join("/"))
    };
    unique_end(own_parts(path), others().map(|other| own_parts(other)).collect())
        .or_else(|| unique_end(parts(path), others().map(|other| parts(other)).collect()))
        .unwrap_or(path.into())
}

/// Pairs each stack with a short heading, which leaves out what all stacks share. Also returns the
/// legend for headings that were shortened or became numbers.
pub fn stack_names(results: &Results) -> (Vec<(String, String)>, Option<String>) {
    let mut cells: Vec<(String, &Cell)> = Vec::new();
    for (stack, cell) in results.subjects().map(|cell| (cell.stack(), cell)) {
        if cells.iter().all(|(known, _)| *known != stack) {
            cells.push((stack, cell));
        }
    }
    let runtimes = distinct(cells.iter().map(|(_, cell)| &*cell.runtime));
    let libraries = distinct(cells.iter().map(|(_, cell)| &*cell.rccl));
    let shares_env = distinct(cells.iter().map(|(_, cell)| &cell.env)).len() == 1;
    let library_only = runtimes.len() == 1 && shares_env && results.gate.is_none();
    let shortened = |cell: &Cell| {
        let is_trees_own =
            cell.rccl.starts_with(&format!("{}/", cell.runtime.trim_end_matches('/')));
        let parts = [
            (runtimes.len() > 1).then(|| short_path(&cell.runtime, &runtimes)),
            (runtimes.len() == 1 || libraries.len() > 1 && !is_trees_own)
                .then(|| short_path(&cell.rccl, &libraries)),
        ];
        let variables = if shares_env { String::new() } else { cell.variables() };
        parts.into_iter().flatten().collect::<Vec<_>>().join(" + ") + &variables
    };
    let length = |name: &str| name.chars().count();
    let whole = |(stack, cell): &(String, &Cell)| {
        if library_only && cell.stack_name.is_none() { cell.rccl.clone() } else { stack.clone() }
    };
    // If one heading is shortened, all are, so that they can be compared.
    let is_long =
        cells.iter().any(|one| one.1.stack_name.is_none() && length(&whole(one)) > LONGEST_HEADING);
    let short: Vec<String> = (cells.iter())
        .map(
            |one| if is_long && one.1.stack_name.is_none() { shortened(one.1) } else { whole(one) },
        )
        .collect();
    let mut legend = Vec::new();
    let named = cells.iter().zip(&short).zip(1..).map(|((one, name), number)| {
        let is_unique = short.iter().filter(|&other| other == name).count() == 1;
        let (stack, whole) = (one.0.clone(), whole(one));
        if !is_unique || length(name) > LONGEST_NAME {
            legend.push(format!("[{number}] {whole}"));
            return (stack, format!("[{number}]"));
        }
        legend.extend((*name != whole).then(|| format!("{name} is {whole}")));
        (stack, name.clone())
    });
    (named.collect(), (!legend.is_empty()).then(|| legend.join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stack is written as `runtime library`, perhaps followed by a name.
    fn headings(stacks: &[&str]) -> Vec<String> {
        let cell = |stack: &&str| {
            let mut words = stack.split(' ').map(String::from);
            let (runtime, rccl) = (words.next().unwrap(), words.next().unwrap());
            Cell { runtime, rccl, stack_name: words.next(), ..Cell::default() }
        };
        let results = Results { cells: stacks.iter().map(cell).collect(), ..Results::default() };
        stack_names(&results).0.into_iter().map(|(_, heading)| heading).collect()
    }

    #[test]
    fn a_long_path_is_headed_by_the_part_that_tells_it_apart() {
        for (stacks, expected) in [
            (&["r builds/a", "r ref:tag mine"][..], &["builds/a", "mine"][..]),
            (
                &["r /ci/pr-1234/lib/librccl.so.1", "r /ci/b/", "r ref:tag"],
                &["pr-1234", "b", "ref:tag"],
            ),
            (
                &["r /ci/mon/rccl/build/librccl.so", "r /ci/tue/rccl/librccl.so"],
                &["mon/rccl", "tue/rccl"],
            ),
            (
                &["r /ci/rccl/build/release/librccl.so", "r /ci/rccl/build/debug"],
                &["rccl", "debug"],
            ),
            (
                &["r /ci/nightly/a/lib/librccl.so", "r /ci/nightly/a/lib64"],
                &["librccl.so", "lib64"],
            ),
            (
                &[
                    "/opt/rocm-7.1 /opt/rocm-7.1/lib/librccl.so",
                    "/opt/rocm-7.2 /opt/rocm-7.1/lib/librccl.so",
                ],
                &["rocm-7.1", "rocm-7.2"],
            ),
            (&["/trees/7.2 /trees/7.2/usr/lib/x86_64-linux-gnu/librccl.so"], &["7.2"]),
            (&["r /ci/nightly/fix/lib/librccl.so", "r ref:tag fix"], &["[1]", "[2]"]),
        ] {
            assert_eq!(headings(stacks), expected);
        }
    }
}
