//! `streamgate profile`: runs a program under the collector, and makes a trace of each process.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use streamgate_trace::{Attribution, Keep, Options, Trace, spool};

use super::{
    conclusion::{Conclusion, Found, conclude},
    trace::outcome::Outcome,
};
use crate::{
    cli::Profile,
    error::{Context, Error, Result},
    launch::Program,
    output::{Output, require_room},
    progress,
    workspace::Workspace,
};

/// Checking holds a trace in memory, which making it does not.
const MOST_EVENTS_CHECKED: u64 = 200_000;

pub fn profile(arguments: &Profile) -> Result<ExitCode> {
    let workspace = Workspace::new()?;
    let collector = workspace.collector();
    let mut program = Program::new(&arguments.wrapped, &workspace, &collector)?;
    let output = Output::new(arguments.wrapped.place.out.as_deref(), SystemTime::now())?;
    let folder = &output.folder;
    program.env("STREAMGATE_PROFILE", folder.canonicalize().or_usage(folder.display())?);
    program.env("CUDA_INJECTION64_PATH", &collector);
    program.prepend("HSA_TOOLS_LIB", collector.as_os_str(), " ");
    if let Some(source) = &arguments.source {
        program.env("STREAMGATE_TRACE_SOURCE", source);
        if source == "hook" {
            program.env("ROCPROFILER_REGISTER_ENABLED", "0");
        }
    }
    let ended = program.run(folder)?;
    require_room(folder).map_err(|error| {
        Error::Machine(format!("{error}; the program {ended}, and `streamgate trace repair` can make traces of the spools there"))
    })?;

    let mut files: Vec<PathBuf> = fs::read_dir(folder)
        .or_machine(folder.display())?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.sort();
    let (mut traced, mut errors, mut untraced, mut cut_short) = (0, 0, 0, 0);
    let mut unproved = 0;
    for file in files {
        let problem = match file.extension().and_then(|ending| ending.to_str()) {
            Some("spool") => match finish(&file, arguments.attribution.into()) {
                Ok((found, is_cut_short, unmatched)) => {
                    unproved += unmatched;
                    (traced, errors) = (traced + 1, errors + found);
                    cut_short += usize::from(is_cut_short);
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
    progress::say(&format!("The program {ended}. {}", program.evidence()));
    let traces = format!("{traced} trace{}", if traced == 1 { "" } else { "s" });
    let found = match () {
        _ if errors > 0 => Found::Errors(format!("{errors} errors in {traces}.")),
        _ if traced + untraced == 0 => Found::Nothing("no GPU call was seen.".into()),
        _ if traced == 0 => Found::Nothing("no process could be traced.".into()),
        _ if untraced > 0 => Found::Gap("not every process was traced to its end.".into()),
        _ if cut_short > 0 => Found::Gap(
            "a process was killed or replaced by exec, and its trace may lack its last work."
                .into(),
        ),
        _ if unproved > 0 => Found::Gap(format!(
            "{unproved} GPU events could not be matched to their calls, so the rows were not proved."
        )),
        _ => Found::NoErrors(Some("PASS"), format!("0 errors in {traces}.")),
    };
    let Conclusion { line, code } = conclude(found, ended, &program.device_log());
    progress::say(&line);
    Ok(code)
}

/// Replaces a spool by its trace. Returns the number of errors in that, whether it is cut short,
/// and how many of its GPU events have no proved row.
fn finish(recorded: &Path, rule: Attribution) -> io::Result<(usize, bool, u64)> {
    let unproved = spool::count_unproved(File::open(recorded)?)?;
    let draft = recorded.with_extension("part");
    let summary = spool::convert(File::open(recorded)?, rule, File::create(&draft)?)
        .inspect_err(|_| _ = fs::remove_file(&draft))?;
    let stem = recorded.file_stem().unwrap_or_default().to_string_lossy();
    let by_process = format!("process{}", stem.strip_suffix("-1").unwrap_or(&stem));
    let by_rank =
        summary.header.rank.filter(|_| summary.gpu_events > 0).map(|rank| format!("rank{rank}"));
    let path = |name: String| recorded.with_file_name(name + ".trace.json");
    let path = by_rank.map(path).filter(|path| !path.exists()).unwrap_or_else(|| path(by_process));
    fs::rename(draft, &path)?;
    fs::remove_file(recorded)?;

    if summary.gpu_events + summary.calls > MOST_EVENTS_CHECKED {
        let (events, dropped) = (summary.gpu_events, summary.header.dropped);
        progress::say(&format!(
            "{}: {events} GPU events from {}, and {dropped} records lost; `streamgate trace check` checks the rest",
            path.display(),
            summary.source
        ));
        return Ok(((dropped > 0).into(), !summary.header.ended, unproved));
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
    Ok((outcome.errors(), trace.cut_short, unproved))
}
