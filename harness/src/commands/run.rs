//! `streamgate run` and `streamgate sweep`: every case on every stack, each with its control.

use std::process::ExitCode;

use streamgate_reports::Level;

use super::{
    dry_run,
    pythons::{PythonAxis, uses_python},
};
use crate::{
    cases,
    cell::{PlannedCell, Selected},
    error::Result,
    launch::Launcher,
    options::RunRequest,
    plan::Plan,
    rules::{KnownFailures, Rules},
    sanitizer::SanitizerConfig,
    session::{Judged, SavedShard, Session},
    stack::{Stack, StackMatrix},
    workspace::Workspace,
};

pub fn run(request: &RunRequest) -> Result<ExitCode> {
    let RunRequest { filters, command, options, .. } = request;
    let mut selection = Vec::new();
    if command.is_empty() || !filters.is_empty() {
        selection = cases::select_for(
            &request.stacks.env,
            cases::built_in(options),
            filters,
            request.exact,
            options,
        )?;
    }
    if !command.is_empty() {
        selection.push(cases::command::select(command)?);
    }
    // A Python that cannot run a case must not leave the comparison green.
    for selected in selection.iter_mut().filter(|selected| uses_python(selected)) {
        selected.required |= request.pythons.len() > 1;
    }
    run_selection(request, &selection)
}

/// Runs `selection`, whatever cases the request names.
pub fn run_selection(request: &RunRequest, selection: &[Selected]) -> Result<ExitCode> {
    let options = &request.options;
    let known = request.known_failures.as_ref().map(|path| KnownFailures::read(path, selection));
    let known = known.transpose()?;
    let pythons = PythonAxis::new(request)?;
    let sanitizer = SanitizerConfig::new(&options.sanitizer)?;
    let workspace = Workspace::for_ranks(&options.launcher)?;
    let launcher = Launcher::new(&workspace, &options.launcher)?;
    let matrix = StackMatrix::new(&request.stacks, &workspace)?;
    if !request.is_sweep {
        matrix.require_one_stack("`run`")?;
    }
    // A user's program does not report its library's version, which a sweep's table shows.
    let needs_versions = request.is_sweep && !request.command.is_empty();
    let mut plan = Plan::new(&matrix, &launcher, request.dry_run || needs_versions)?;
    plan.notes.extend(pythons.note(selection).map(Into::into));
    if request.dry_run {
        let note = "The count below is that of the whole run, and not of this shard.";
        plan.notes.extend(request.shard.map(|_| note.into()));
        return Ok(dry_run::print(&plan, &matrix.notes, selection, &pythons));
    }
    launcher.require_uninterrupted()?;
    let mut one_repeat = Vec::new();
    for (platform, candidates) in &plan.platforms {
        for selected in selection {
            for candidate in candidates {
                let stack = Stack { platform, library: &candidate.library };
                one_repeat.extend(pythons.choices(selected).iter().map(|python| {
                    let cell = PlannedCell::new(
                        selected,
                        stack,
                        &python.options,
                        &launcher,
                        sanitizer.as_ref(),
                    );
                    let name = || matrix.name(stack, python.name.as_deref());
                    (cell, request.stack_name.clone().or_else(name))
                }));
            }
        }
    }
    let mut cells = Vec::new();
    // Repeats are the outermost loop, so that a drift in the machine affects all stacks alike.
    for repeat in 0..=request.extra_repeats {
        cells.extend(one_repeat.iter().map(|(cell, name)| PlannedCell {
            repeat,
            stack_name: name.as_deref(),
            ..*cell
        }));
    }
    known.iter().try_for_each(|known| known.check_stacks(&cells))?;
    let rules = format!(
        "{:?} {}",
        request.level.unwrap_or(Level::Strict),
        known.as_ref().map_or("", KnownFailures::text)
    );
    let shard =
        request.shard.map(|shard| SavedShard::take(shard, &mut cells, &Judged::AsRun(&rules)));
    let mut session =
        Session::resumable(request.out.as_deref(), request.resume, &matrix.notes, &cells, false)?;
    plan.notes.iter().for_each(|note| session.note(note));
    if !request.is_replay {
        let entries = known.as_ref().map_or(&[][..], |known| &known.entries);
        session.set_rules(Rules::new(request.level, entries, &cells));
    }
    let copied = known.iter().try_for_each(|known| known.copy_into(&session.folder.path));
    let outcome = copied.and_then(|()| session.set_shard(shard)).and_then(|()| session.run(&cells));
    session.end(outcome, launcher.is_interrupted())
}
