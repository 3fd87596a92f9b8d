//! `streamgate run` and `streamgate sweep`: every case on every stack, each with its control.

use std::process::ExitCode;

use crate::{
    cases::{self, Case, Selected},
    cell::Trial,
    cli::Run,
    error::Result,
    input,
    launch::Launcher,
    plan::Plan,
    rules::{KnownFailures, Rules},
    sanitizer::Watch,
    session::Session,
    stack::Axes,
    workspace::Workspace,
};

fn select(arguments: &Run) -> Result<Vec<Selected>> {
    let built_in = || cases::select(&arguments.cases, arguments.exact, &arguments.tuning);
    let Some(program) = arguments.command.first() else { return built_in() };
    input::program(program)?;
    let mut selection = if arguments.cases.is_empty() { Vec::new() } else { built_in()? };
    selection.push(Selected { case: Case::Command(arguments.command.clone()), required: true });
    Ok(selection)
}

pub fn run(arguments: &Run, is_sweep: bool) -> Result<ExitCode> {
    run_selection(arguments, &select(arguments)?, is_sweep)
}

pub fn run_selection(arguments: &Run, selection: &[Selected], is_sweep: bool) -> Result<ExitCode> {
    let (place, tuning) = (&arguments.place, &arguments.tuning);
    let known = arguments.known_failures.as_ref().map(|path| KnownFailures::read(path, selection));
    let known = known.transpose()?;
    let watch = Watch::new(tuning.sanitize, tuning.guard, &tuning.sanitizing)?;
    let workspace = Workspace::for_ranks(&tuning.launching)?;
    let launcher = Launcher::new(&workspace, &tuning.launching)?;
    let axes = Axes::new(place, &workspace)?;
    if !is_sweep {
        axes.require_one_stack("`run`")?;
    }
    let plan = Plan::new(&axes, &launcher, arguments.dry_run)?;
    if arguments.dry_run {
        return Ok(super::dry_run::print(&plan, selection));
    }
    launcher.require_uninterrupted()?;
    let mut trials = Vec::new();
    // Repeats are outermost, so that a drift in the machine falls on all stacks alike.
    for repeat in 0..arguments.repeat {
        for (platform, candidates) in &plan.platforms {
            for selected in selection {
                trials.extend(candidates.iter().map(|candidate| Trial {
                    repeat,
                    ..Trial::new(
                        selected,
                        (platform, &candidate.library),
                        place,
                        tuning,
                        &launcher,
                        &watch,
                    )
                }));
            }
        }
    }
    known.iter().try_for_each(|known| known.check_stacks(&trials))?;
    let mut session =
        Session::of_trials(place.out.as_deref(), arguments.resume, &axes.notes, &trials, "")?;
    plan.notes.iter().for_each(|note| session.note(note.clone()));
    if !arguments.is_replay {
        let entries = known.as_ref().map_or(&[][..], |known| &known.entries);
        session.follow(Rules::new(tuning.level, entries, &trials));
    }
    let copied = known.iter().try_for_each(|known| known.copy_into(&session.output.folder));
    let outcome = copied.and_then(|()| session.run(&trials));
    session.end(outcome, launcher.is_interrupted())
}
