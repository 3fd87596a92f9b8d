//! `streamgate bench`: the first stack is the baseline, and each other is compared with it.

use std::process::ExitCode;

use crate::{
    cases::{Case, Selected},
    cell::Trial,
    cli::{Place, Tuning, release::Bench},
    error::{Error, Result},
    launch::Launcher,
    plan::Plan,
    sanitizer::Watch,
    session::Session,
    stack::Axes,
    workspace::Workspace,
};

/// Each arm's own place, in the order typed. An option that is given once holds for all.
fn arms(place: &Place) -> Result<Vec<Place>> {
    let count = place.rccl.len().max(place.rocm.len());
    if count < 2
        || place.discover.is_some()
        || [&place.rccl, &place.rocm].iter().any(|given| ![0, 1, count].contains(&given.len()))
    {
        return Err(Error::Usage("`bench` compares stacks: give --rccl A --rccl B, or --rocm A --rocm B, or both as often".into()));
    }
    let nth = |given: &[String], arm: usize| {
        given.get(arm).or(given.first()).cloned().into_iter().collect()
    };
    Ok((0..count)
        .map(|arm| Place {
            rccl: nth(&place.rccl, arm),
            rocm: nth(&place.rocm, arm),
            ..place.clone()
        })
        .collect())
}

pub fn bench(arguments: &Bench) -> Result<ExitCode> {
    arguments.measure.validate()?;
    let mut places = arms(&arguments.place)?;
    for (arm, place) in places.iter_mut().enumerate() {
        place.env.extend_from_slice(if arm == 0 { &arguments.env_a } else { &arguments.env_b });
    }
    let tuning = Tuning {
        timeout: arguments.timeout,
        launching: arguments.launching.clone(),
        ..Tuning::default()
    };
    let watch = Watch::new(false, false, &tuning.sanitizing)?;
    let workspace = Workspace::for_ranks(&tuning.launching)?;
    let launcher = Launcher::new(&workspace, &tuning.launching)?;
    let axes =
        places.iter().map(|place| Axes::new(place, &workspace)).collect::<Result<Vec<_>>>()?;
    axes.iter().try_for_each(|axes| axes.require_one_stack("each arm of `bench`"))?;
    let plans =
        axes.iter().map(|axes| Plan::new(axes, &launcher, false)).collect::<Result<Vec<_>>>()?;
    launcher.require_uninterrupted()?;

    let selected = Selected { case: Case::Bench(arguments.measure.clone()), required: true };
    let trials: Vec<_> = (plans.iter().zip(&places).skip(1))
        .map(|(plan, place)| Trial {
            baseline: Some(plans[0].first()),
            ..Trial::new(&selected, plan.first(), place, &tuning, &launcher, &watch)
        })
        .collect();
    let mut session =
        Session::of_trials(arguments.place.out.as_deref(), false, &axes[0].notes, &trials, "")?;
    plans.iter().flat_map(|plan| &plan.notes).for_each(|note| session.note(note.clone()));
    let outcome = session.run(&trials);
    session.end(outcome, launcher.is_interrupted())
}
