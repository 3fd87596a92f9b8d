//! `streamgate trace check`: checks each trace, then the set of ranks, and gives one verdict.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    path::Path,
    process::ExitCode,
};

use serde_json::json;
use streamgate_reports::Verdict;
use streamgate_trace::{
    Check, Keep, LaunchRecord, OVERLAP_TOLERANCE, Options, PackedTrace, Severity, check_ranks,
    counted,
};

use super::{
    inputs::{self, Input},
    outcome::Outcome,
    records::Records,
};
use crate::{
    cli::trace::{Checking, Denied},
    error::{Error, Result, exit_code},
    progress,
};

/// The state of one `trace check` command. A run is one trace file, or the CSV tables that
/// rocprofv3 wrote for one process.
struct Checker<'a> {
    arguments: &'a Checking,
    records: Records,
    /// One outcome for each file that was read.
    outcomes: Vec<Outcome>,
    /// The path of each file that could not be read, and the cause.
    unreadable: Vec<(String, String)>,
    /// For each run with GPU work, the index of the outcome that holds its findings.
    runs: Vec<usize>,
    /// The indices of the command-line paths in which GPU work was found.
    arguments_with_work: BTreeSet<usize>,
    /// A `.problem` file, which `profile` leaves for a process that it could not trace.
    problem_file: Option<String>,
    /// For a command-line path, a skipped file under it that is a profile of another format, and what to do with it.
    foreign_files: BTreeMap<usize, String>,
    named_ranks: BTreeSet<u32>,
    /// A trace with no GPU work of a process whose launches were recorded.
    trace_without_work: Option<String>,
    /// How many runs have GPU work but state no rank.
    unnamed_ranks: usize,
}

/// The files of one run that have been read.
struct Run {
    trace: PackedTrace,
    /// The indices of their outcomes, and of the command-line paths that name them.
    outcomes: Vec<usize>,
    arguments: Vec<usize>,
}

pub fn check(arguments: &Checking) -> Result<ExitCode> {
    let mut checker = Checker {
        arguments,
        records: Records::read(&arguments.launches)?,
        outcomes: Vec::new(),
        unreadable: Vec::new(),
        runs: Vec::new(),
        arguments_with_work: BTreeSet::new(),
        problem_file: None,
        foreign_files: BTreeMap::new(),
        named_ranks: BTreeSet::new(),
        trace_without_work: None,
        unnamed_ranks: 0,
    };
    let keep = Keep::Annotations(
        checker
            .records
            .counted
            .values()
            .flat_map(LaunchRecord::annotations)
            .map(Into::into)
            .collect(),
    );
    inputs::runs(&arguments.paths)?.iter().for_each(|run| checker.read(run, &keep));
    checker.ranks();
    let (verdict, summary) = checker.verdict();

    if arguments.json {
        let unreadable: Vec<_> = checker
            .unreadable
            .iter()
            .map(|(path, cause)| json!({ "path": path, "cause": cause }))
            .collect();
        progress::print(&format!(
            "{:#}\n",
            json!({ "schema": 1, "traces": checker.outcomes, "unreadable": unreadable })
        ));
    } else {
        progress::print(&checker.outcomes.iter().map(Outcome::text).collect::<String>());
    }
    if !checker.unreadable.is_empty() {
        let causes: Vec<_> = checker
            .unreadable
            .iter()
            .map(|(path, cause)| format!("cannot read {path}: {cause}"))
            .collect();
        return Err(Error::Usage(causes.join("\nstreamgate: ")));
    }
    if arguments.json {
        progress::say(&summary)
    } else {
        progress::print(&(summary + "\n"))
    }
    Ok(exit_code(verdict))
}

impl Checker<'_> {
    /// Reads and checks one run, or each run in an archive. Every file gets an outcome, but the
    /// tables of one run are checked together.
    fn read(&mut self, inputs: &[Input], keep: &Keep) {
        let mut tables = BTreeMap::<String, Run>::new();
        for file in inputs {
            PackedTrace::for_each_in(&file.path, file.is_from_folder, keep, &mut |member, read| {
                let member = (member != Path::new("")).then(|| file.member(member));
                let input = member.as_ref().unwrap_or(file);
                let Some(run) = self.take(input, read) else { return };
                match input.run().map(|name| tables.entry(name)) {
                    None => self.judge(run),
                    Some(Entry::Vacant(entry)) => _ = entry.insert(run),
                    Some(Entry::Occupied(entry)) => {
                        let merged = entry.into_mut();
                        merged.trace.append(run.trace);
                        merged.outcomes.extend(run.outcomes);
                        merged.arguments.extend(run.arguments);
                    }
                }
            });
        }
        tables.into_values().for_each(|run| self.judge(run));
    }

    /// Notes what came of reading one file, and returns its trace if it has one.
    fn take(
        &mut self,
        input: &Input,
        read: std::result::Result<PackedTrace, streamgate_trace::ReadError>,
    ) -> Option<Run> {
        let path = input.path.display().to_string();
        match read {
            _ if input.is_problem_file() => self.problem_file = Some(path),
            Ok(mut trace) => {
                trace.assume_rank(input.rank_in_name());
                let outcomes = vec![self.outcomes.len()];
                self.outcomes.push(Outcome::with_rows(&input.path, trace.distinct(), trace.rows()));
                return Some(Run { trace, outcomes, arguments: input.arguments.clone() });
            }
            Err(error) if !input.is_unrelated_file(&error) => {
                self.unreadable.push((path, error.to_string()))
            }
            Err(error) if error.is_foreign_format() => {
                let advice = format!(" {path} was skipped: {error}.");
                self.foreign_files
                    .extend(input.arguments.iter().map(|&index| (index, advice.clone())));
            }
            Err(_) => {}
        }
        None
    }

    fn judge(&mut self, run: Run) {
        let trace = run.trace.distinct();
        let ranks: BTreeSet<u32> =
            trace.ranks().into_iter().chain(trace.rank.filter(|_| trace.gpu.is_empty())).collect();
        let is_its_record = |record: &&LaunchRecord| {
            ranks.contains(&record.rank)
                || ranks.is_empty() && !trace.gpu.is_empty() && self.records.counted.len() == 1
        };
        let records: Vec<_> = self.records.counted.values().filter(is_its_record).collect();
        let recordings = self.records.recordings_of(trace, &ranks);
        let report = run.trace.check(
            Options {
                records: &records,
                tolerance: self.arguments.tolerance.unwrap_or(OVERLAP_TOLERANCE),
            },
            &recordings,
        );
        let main_file = run
            .outcomes
            .iter()
            .copied()
            .max_by_key(|&index| self.outcomes[index].gpu_events)
            .unwrap_or_default();
        self.outcomes[main_file].judged(report);
        let denied = &self.arguments.deny;
        self.outcomes[main_file].deny(|check| {
            denied.contains(&Denied::Warnings) || denied.contains(&Denied::Check(check))
        });
        // A launcher's own process has a trace with no rank and no launch.
        let is_of_a_worker = !ranks.is_empty() || !trace.calls.is_empty();
        if trace.gpu.is_empty() && is_of_a_worker && !recordings.is_empty() {
            self.trace_without_work = Some(self.outcomes[main_file].path.clone());
        }
        if !trace.gpu.is_empty() {
            self.runs.push(main_file);
            self.arguments_with_work.extend(run.arguments);
            self.unnamed_ranks += usize::from(ranks.is_empty());
            self.named_ranks.extend(ranks);
        }
    }

    /// Reports missing ranks. Each launch record requires its own rank, and if a folder was named,
    /// every rank of its job.
    fn ranks(&mut self) {
        let has_folder =
            self.arguments.paths.iter().chain(&self.arguments.launches).any(|path| path.is_dir());
        let job = self.records.world_size().filter(|_| has_folder);
        let expected: BTreeSet<u32> = (0..self.arguments.ranks.or(job).unwrap_or(0))
            .chain(self.records.counted.keys().copied())
            .collect();
        if !expected.is_empty() {
            self.outcomes
                .iter_mut()
                .for_each(|outcome| _ = outcome.proved.insert(Check::MissingRank));
        }
        if let (Some(first), Some(finding)) = (
            self.outcomes.first_mut(),
            check_ranks(&self.named_ranks, self.unnamed_ranks, &expected),
        ) {
            first.findings.insert(0, finding);
        }
    }

    fn verdict(&self) -> (Verdict, String) {
        let runs = || self.runs.iter().map(|&index| &self.outcomes[index]);
        let lacking = |check: Check| {
            runs().filter(|outcome| !outcome.proved.contains(&check)).collect::<Vec<_>>()
        };
        let (errors, count) =
            (self.outcomes.iter().map(Outcome::errors).sum::<usize>(), self.runs.len());
        let argument_without_work = self
            .arguments
            .paths
            .iter()
            .enumerate()
            .find(|(index, _)| !self.arguments_with_work.contains(index));
        let unmet = self
            .arguments
            .require
            .iter()
            .find_map(|&check| Some((check, *lacking(check).first()?)));
        // Launch records that match no trace prove nothing, so they must not lead to a pass.
        let unmatched = !self.records.is_empty() && lacking(Check::MissingWork).len() == count;
        if errors > 0 {
            (Verdict::Defect, format!("FAIL: {}.", counted(errors, "error", "errors")))
        } else if let Some((index, path)) = argument_without_work {
            let advice = self.foreign_files.get(&index).map_or("", String::as_str);
            (
                Verdict::Unproven,
                format!("NO VERDICT: {} holds no GPU events.{advice}", path.display()),
            )
        } else if let Some(path) = &self.problem_file {
            (Verdict::Unproven, format!("NO VERDICT: a process was not traced, as {path} tells."))
        } else if let Some(path) = &self.trace_without_work {
            let why = "holds no GPU events, although its process has a launch record";
            (Verdict::Unproven, format!("NO VERDICT: {path} {why}."))
        } else if let Some((check, outcome)) = unmet {
            (
                Verdict::Unproven,
                format!(
                    "NO VERDICT: {check} is required, and was not proved: {} has no evidence for it.",
                    outcome.path
                ),
            )
        } else if let Some(outcome) =
            runs().find(|outcome| !self.records.is_empty() && outcome.has_unproved_work())
        {
            let why = match self.records.has_recordings() {
                true => "as its warning explains",
                false => "so it was not compared with a launch record",
            };
            let path = &outcome.path;
            (Verdict::Unproven, format!("NO VERDICT: the rows of {path} were not proved, {why}."))
        } else if let Some(outcome) =
            lacking(Check::MissingWork).first().filter(|_| self.records.has_recordings())
        {
            let path = &outcome.path;
            (
                Verdict::Unproven,
                format!(
                    "NO VERDICT: no single launch record has the rank or the process id of {path}."
                ),
            )
        } else if unmatched {
            (Verdict::Unproven, "NO VERDICT: no trace states a rank, so none could be matched to its launch record.".into())
        } else {
            let caveat = match lacking(Check::SharedRow).len() {
                0 => String::new(),
                unproved if unproved == count => ", but the rows were not proved".into(),
                unproved => format!(", but the rows of {unproved} were not proved"),
            };
            let warnings = match self.outcomes.iter().map(|one| one.count(Severity::Warning)).sum()
            {
                0usize => String::new(),
                count => format!(
                    " There {} {}.",
                    if count == 1 { "is" } else { "are" },
                    counted(count, "warning", "warnings")
                ),
            };
            let traces = counted(count, "trace", "traces");
            (Verdict::Pass, format!("PASS: no errors in {traces}{caveat}.{warnings}"))
        }
    }
}
