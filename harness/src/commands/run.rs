//! `streamgate run` and `streamgate sweep`: every case on every stack, each with its control.

use std::process::ExitCode;

use crate::{
    cases,
    cell::Trial,
    cli::Run,
    embedded::Workspace,
    error::Result,
    launch::Launcher,
    sanitizer::Watch,
    session::Session,
    stack::{Axes, Plan},
};

pub fn run(arguments: &Run, is_sweep: bool) -> Result<ExitCode> {
    let selection = cases::select(&arguments.cases, &arguments.tuning)?;
    let watch = Watch::new(
        arguments.tuning.sanitize,
        arguments.tuning.guard,
        &arguments.tuning.sanitizing,
    )?;
    let workspace = Workspace::new()?;
    let launcher = Launcher::new(&workspace)?;
    let axes = Axes::new(&arguments.place, &workspace)?;
    if !is_sweep {
        axes.require_one_stack("`run`")?;
    }
    let plan = Plan::new(&axes, &launcher, arguments.dry_run)?;
    if arguments.dry_run {
        return Ok(super::dry_run::print(&plan, &selection));
    }
    let cells = selection.len()
        * axes.runtimes.len()
        * axes.environments.len()
        * axes.libraries.len().max(1);
    let mut session = Session::begin(arguments.place.out.as_deref(), &axes, cells)?;
    plan.notes.iter().for_each(|note| session.note(note.clone()));

    let outcome = plan.platforms.iter().try_for_each(|(platform, candidates)| {
        for selected in &selection {
            // All libraries of one case on one platform share a control.
            let mut control = None;
            for library in
                candidates.iter().map(|one| &one.library).take_while(|_| !launcher.is_interrupted())
            {
                let trial = Trial {
                    selected,
                    platform,
                    library,
                    place: &arguments.place,
                    tuning: &arguments.tuning,
                    launcher: &launcher,
                    watch: &watch,
                    control: false,
                };
                session.cell(trial, &mut control)?;
            }
        }
        Ok(())
    });
    session.end(outcome, launcher.is_interrupted())
}
