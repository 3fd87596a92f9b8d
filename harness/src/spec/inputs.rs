//! The files that a cell reads besides its libraries and its scenario, so that `--resume` can tell
//! when a finished cell no longer stands for what would run now.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use streamgate_workloads::identity::sha256;

use super::types::{CaseSpec, CellSpec};
use crate::{input, secrets};

/// The largest file that is hashed. A larger one, such as a data set, is compared by size and time.
const LARGEST_HASHED: u64 = 64 << 20;

/// Each file's path, without secrets, and what happened to it while the cell ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputFiles(BTreeMap<String, FileState>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FileState {
    /// The file had the contents that this text identifies, from the cell's start to its end.
    Unchanged(String),
    Created,
    /// The cell wrote to the file, or someone else did at the same time.
    Modified,
}

/// The files that a cell names, as they are before it starts.
pub struct Snapshot(Vec<(String, Option<(String, SystemTime)>)>);

/// Returns a text that identifies the file's contents, and its time of last change. Returns `None`
/// unless `path` is a regular file that can be read.
fn identify(path: &str) -> Option<(String, SystemTime)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let modified = file.modified().ok()?;
    let contents = match file.len() {
        ..=LARGEST_HASHED => sha256(Path::new(path)).ok()?,
        bytes => format!("{bytes} bytes at {:?}", modified.duration_since(UNIX_EPOCH).ok()?),
    };
    Some((contents, modified))
}

/// The parts of an argument or a variable that may be paths of inputs: itself, the words of a
/// script, the value in `--flag=VALUE`, and the entries of a list. The target of a `>` is left out.
fn possible_paths(text: &str) -> Vec<String> {
    let mut paths = vec![text.to_owned()];
    for (index, part) in text.split('>').enumerate() {
        for word in shlex::Shlex::new(part).skip(usize::from(index > 0)) {
            paths.extend(word.split(|letter| "=:,;<()&|`".contains(letter)).map(Into::into));
            paths.push(word);
        }
    }
    paths
}

impl Snapshot {
    pub fn take(spec: &CellSpec) -> Self {
        let (program, words) = match &spec.case {
            CaseSpec::Command { words, .. } => (words.first(), &words[..]),
            CaseSpec::Bench(bench) => (bench.all_reduce_perf.as_ref(), &[][..]),
            _ => (None, &[][..]),
        };
        let (program, options) =
            (program.and_then(|name| input::program(name).ok()), &spec.options);
        let files =
            [&program, &options.python, &options.sanitizer.suppressions].into_iter().flatten();
        let variables =
            spec.baseline.iter().chain([&spec.stack]).flat_map(|stack| stack.env.values());
        let paths: BTreeSet<String> = (files.map(|path| path.to_string_lossy().into()))
            .chain(words.iter().chain(variables).flat_map(|text| possible_paths(text)))
            .collect();
        Self(paths.into_iter().map(|path| (path.clone(), identify(&path))).collect())
    }

    /// Compares the files with what they are now that the cell has ended.
    pub fn finish(self) -> InputFiles {
        let compare = |(path, before): (String, Option<_>)| {
            let state = match (before, identify(&path)) {
                (None, None) => return None,
                (None, Some(_)) => FileState::Created,
                (Some(before), Some(after)) if before == after => FileState::Unchanged(after.0),
                (Some(_), _) => FileState::Modified,
            };
            Some((secrets::redact_text(&path).into(), state))
        };
        InputFiles(self.0.into_iter().filter_map(compare).collect())
    }
}

impl InputFiles {
    /// Says which input of the `finished` cells has changed, if one has. `specs` name the files.
    ///
    /// A file is taken for output if a cell created it, or if it was modified during each of several
    /// cells. One that was modified during only some may be a script that someone edited.
    pub fn first_change<'a>(
        finished: impl Iterator<Item = &'a Self>,
        specs: impl Iterator<Item = CellSpec>,
    ) -> Option<String> {
        let mut history: BTreeMap<&String, Vec<&FileState>> = BTreeMap::new();
        for (path, state) in finished.flat_map(|cell| &cell.0) {
            history.entry(path).or_default().push(state);
        }
        let now: BTreeMap<_, _> = specs.flat_map(|spec| Snapshot::take(&spec).finish().0).collect();
        history.into_iter().find_map(|(path, states)| {
            let modified = states.iter().filter(|&&state| *state == FileState::Modified).count();
            if states.contains(&&FileState::Created) || modified > 1 && modified == states.len() {
                None
            } else if modified > 0 {
                Some(format!("{path} was modified while a cell ran, and may be one of its inputs"))
            } else {
                let has_changed = states.iter().any(|&state| Some(state) != now.get(path));
                has_changed.then(|| format!("{path} has changed since a finished cell read it"))
            }
        })
    }
}
