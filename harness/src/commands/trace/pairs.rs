//! Reads the two sides of `trace diff`, and pairs their traces by rank or by file name.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use streamgate_trace::{Keep, PackedTrace, Trace};

use super::inputs;
use crate::error::{Context, Error, Result};

/// One trace before and after. A side that lacks the rank has an empty trace.
pub struct Pair {
    pub rank: Option<u32>,
    /// The rank's number, or else the file's name. Empty if each side has only this trace.
    pub name: String,
    pub traces: [Trace; 2],
}

impl Pair {
    /// What a message calls the pair. `None` if it is the only one.
    pub fn title(&self) -> Option<String> {
        let word = if self.rank.is_some() { "rank " } else { "" };
        (!self.name.is_empty()).then(|| format!("{word}{}", self.name))
    }
}

/// The traces that one argument names.
pub struct Side<'a> {
    path: &'a Path,
    /// Each trace, with the path of its file inside the folder.
    traces: Vec<(String, Trace)>,
    /// A `.problem` file, which `profile` leaves for a process that it could not trace.
    pub problem_file: Option<PathBuf>,
}

impl<'a> Side<'a> {
    /// Reads a file, or the traces in a folder or an archive.
    pub fn read(path: &'a Path) -> Result<Self> {
        let mut files = Vec::new();
        for file in inputs::runs(&[path.into()])?.iter().flatten() {
            let keep = Keep::default();
            PackedTrace::for_each_in(
                &file.path,
                file.is_from_folder,
                &keep,
                &mut |member, read| {
                    let member = (member != Path::new("")).then(|| file.member(member));
                    let input = member.as_ref().unwrap_or(file);
                    let is_problem = input.is_from_folder && input.is_problem_file();
                    if is_problem
                        || !read.as_ref().is_err_and(|error| input.is_unrelated_file(error))
                    {
                        let read = (!is_problem).then_some(read);
                        files.push((input.path.clone(), input.run(), input.rank_in_name(), read));
                    }
                },
            );
        }
        inputs::remove_jax_copies(&mut files, |(path, ..)| path);
        let mut side = Self { path, traces: Vec::new(), problem_file: None };
        let mut runs = BTreeMap::new();
        for (file, run, rank, read) in files {
            let Some(read) = read else {
                side.problem_file = Some(file);
                continue;
            };
            let mut trace = read.or_usage_error(file.display())?.unpack();
            trace.rank = trace.rank.or(rank);
            // The tables of one rocprofv3 run make one trace.
            let next = side.traces.len();
            match side.traces.get_mut(run.map_or(next, |run| *runs.entry(run).or_insert(next))) {
                Some((_, merged)) => merged.append(trace),
                None => {
                    let name = file.strip_prefix(path).unwrap_or(&file);
                    side.traces.push((name.to_string_lossy().into(), trace));
                }
            }
        }
        if side.traces.is_empty() && side.problem_file.is_none() {
            return Err(Error::Usage(format!("{} holds no trace", path.display())));
        }
        // A launcher's own process has a trace with no rank and no GPU work.
        side.traces.retain(|(_, trace)| trace.rank.is_some() || !trace.gpu.is_empty());
        Ok(side)
    }

    fn has_distinct_file_names(&self) -> bool {
        let names: BTreeSet<_> = self.traces.iter().map(|(path, _)| file_name(path)).collect();
        names.len() == self.traces.len()
    }

    fn has_one_trace_for_each_rank(&self) -> bool {
        let ranks: BTreeSet<u32> =
            self.traces.iter().filter_map(|(_, trace)| rank_of(trace)).collect();
        ranks.len() == self.traces.len()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The trace's rank. `None` if it states none, or merges several.
fn rank_of(trace: &Trace) -> Option<u32> {
    let ranks = trace.ranks();
    ranks.first().copied().or(trace.rank).filter(|_| ranks.len() <= 1)
}

pub fn pair(sides: [Side<'_>; 2]) -> Result<Vec<Pair>> {
    if sides.iter().all(|side| side.traces.len() <= 1) {
        let traces = sides.map(|mut side| side.traces.pop().unwrap_or_default().1);
        return Ok(vec![Pair { rank: None, name: String::new(), traces }]);
    }
    let by_rank = sides.iter().all(Side::has_one_trace_for_each_rank);
    // The folders around the files can differ, as when they are named after the time of the run.
    let by_name_alone = sides.iter().all(Side::has_distinct_file_names);
    let paths = sides.each_ref().map(|side| side.path.display());
    let mut pairs: BTreeMap<_, [Option<Trace>; 2]> = BTreeMap::new();
    for (index, side) in sides.into_iter().enumerate() {
        for (file, trace) in side.traces {
            let rank = rank_of(&trace).filter(|_| by_rank);
            let file = if by_name_alone { file_name(&file).into() } else { file };
            let name = rank.map_or(file, |rank| rank.to_string());
            pairs.entry((rank, name)).or_default()[index] = Some(trace);
        }
    }
    if !by_rank && pairs.values().flatten().any(Option::is_none) {
        return Err(Error::Usage(format!(
            "cannot pair the traces of {} and {}: they do not each state a rank of their own, and \
             their file names differ; name them rank0.json, rank1.json and so on, or compare two files",
            paths[0], paths[1]
        )));
    }
    let pair = |((rank, name), traces): (_, [Option<Trace>; 2])| Pair {
        rank,
        name,
        traces: traces.map(Option::unwrap_or_default),
    };
    Ok(pairs.into_iter().map(pair).collect())
}
