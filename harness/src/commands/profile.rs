//! `streamgate profile`: runs a program under the collector, and makes a trace of each process.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use streamgate_reports::{counted, write_atomically};
use streamgate_trace::{Attribution, Keep, Options, Trace, spool};

use super::{
    last_line::{LastLine, ToolResult, last_line},
    trace::outcome::Outcome,
};
use crate::{
    cli::{Profile, ProgramArgs},
    error::{Context, Error, Result},
    launch::{Program, Tool},
    progress,
    result_folder::{ResultFolder, require_free_space},
    workspace::{CANNOT_UNPACK, Workspace},
};

/// The most events in a trace that is checked. A longer trace is made but not checked, since a
/// check holds the whole trace in memory.
const MOST_EVENTS_CHECKED: u64 = 200_000;

pub fn profile(arguments: &Profile) -> Result<ExitCode> {
    let workspace = Workspace::new()?;
    let collector = workspace.collector().or_machine_error(CANNOT_UNPACK)?;
    let ProgramArgs { stack, command } = &arguments.program;
    let mut program = Program::new(command, &stack.options(), Tool::Collector, &workspace)?;
    let output = ResultFolder::new(stack.out.as_deref(), SystemTime::now())?;
    let folder = &output.path;
    program.env.set("STREAMGATE_PROFILE", folder.canonicalize().or_usage_error(folder.display())?);
    program.env.set("CUDA_INJECTION64_PATH", &collector);
    program.env.surround("HSA_TOOLS_LIB", &[collector], &[], " ");
    if let Some(source) = &arguments.source {
        program.env.set("STREAMGATE_TRACE_SOURCE", source);
        if source == "hook" {
            program.env.set("ROCPROFILER_REGISTER_ENABLED", "0");
        }
    }
    let status = program.run(folder)?;
    require_free_space(folder).map_err(|error| {
        Error::Machine(format!("{error}; the program {status}, and `streamgate trace repair` can make traces of the spools there"))
    })?;

    let mut files: Vec<PathBuf> = fs::read_dir(folder)
        .or_machine_error(folder.display())?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.sort();
    let (mut traced, mut errors, mut untraced, mut cut_short) = (0, 0, 0, 0);
    let mut unproved = 0;
    for file in files {
        let problem = match file.extension().and_then(|ending| ending.to_str()) {
            Some("spool") => match make_trace(&file, arguments.attribution.into()) {
                Ok(trace) => {
                    (traced, errors) = (traced + 1, errors + trace.errors);
                    cut_short += usize::from(trace.is_cut_short);
                    unproved += trace.unproved;
                    continue;
                }
                Err(error) => format!(
                    "{error}; `streamgate trace repair` can make a trace of {}",
                    file.display()
                ),
            },
            Some("problem") => fs::read_to_string(&file).unwrap_or_default(),
            _ => continue,
        };
        progress::say(&format!(
            "streamgate: process {} has no whole trace: {problem}",
            file.file_stem().unwrap_or_default().display()
        ));
        untraced += 1;
    }
    progress::say(&format!("The program {status}. {}", program.evidence()));
    let traces = counted(traced, "trace");
    let found = match () {
        _ if errors > 0 => ToolResult::Errors(format!("{} in {traces}.", counted(errors, "error"))),
        _ if traced + untraced == 0 => ToolResult::NothingSeen("no GPU call was seen.".into()),
        _ if traced == 0 => ToolResult::NothingSeen("no process could be traced.".into()),
        _ if untraced > 0 => {
            ToolResult::Incomplete("not every process was traced to its end.".into())
        }
        _ if cut_short > 0 => ToolResult::Incomplete(
            "a process was killed or replaced by exec, and its trace may lack its last work."
                .into(),
        ),
        _ if unproved > 0 => ToolResult::Incomplete(format!(
            "{} could not be matched to a call, so the rows were not proved.",
            counted(unproved, "GPU event")
        )),
        _ => ToolResult::NoErrors(Some("PASS"), format!("0 errors in {traces}.")),
    };
    let LastLine { text, code } = last_line(found, status, &program.device_log());
    progress::say(&text);
    Ok(code)
}

/// What the checks found in one process's trace.
struct Checked {
    errors: usize,
    is_cut_short: bool,
    /// The number of GPU events whose row is not proved.
    unproved: u64,
}

/// Replaces the spool file `recorded` by a trace, and checks that.
fn make_trace(recorded: &Path, rule: Attribution) -> io::Result<Checked> {
    let unproved = spool::count_unproved(File::open(recorded)?)?;
    let stem = recorded.file_stem().unwrap_or_default().to_string_lossy();
    let named = |name: String| recorded.with_file_name(name + ".trace.json");
    let mut path = named(format!("process{}", stem.strip_suffix("-1").unwrap_or(&stem)));
    let mut summary = None;
    write_atomically(&path, |file| {
        spool::convert(File::open(recorded)?, rule, file).map(|made| summary = Some(made))
    })?;
    let summary = summary.expect("the trace was written");
    // Only the whole spool shows whether the process has a rank and did any GPU work.
    let rank = summary.header.rank.filter(|_| summary.gpu_events > 0);
    if let Some(by_rank) =
        rank.map(|rank| named(format!("rank{rank}"))).filter(|path| !path.exists())
    {
        fs::rename(path, &by_rank)?;
        path = by_rank;
    }
    fs::remove_file(recorded)?;

    if summary.gpu_events + summary.calls > MOST_EVENTS_CHECKED {
        let (events, dropped) = (summary.gpu_events, summary.header.dropped);
        progress::say(&format!(
            "{}: {events} GPU events from {}, and {} lost; `streamgate trace check` checks the rest",
            path.display(),
            summary.source,
            counted(dropped, "record")
        ));
        return Ok(Checked {
            errors: (dropped > 0).into(),
            is_cut_short: !summary.header.ended,
            unproved,
        });
    }
    let trace = Trace::open(&path, &Keep::default()).map_err(io::Error::other)?;
    let mut outcome = Outcome::new(&path, &trace);
    outcome.judged(streamgate_trace::check(&trace, Options::default()));
    outcome.findings.retain(|finding| finding.severity != streamgate_trace::Severity::Note);
    progress::say(&format!(
        "{}  traced with {}, {}",
        outcome.text(),
        trace.source,
        trace.attribution
    ));
    Ok(Checked { errors: outcome.errors(), is_cut_short: trace.cut_short, unproved })
}
