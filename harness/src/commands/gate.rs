//! `streamgate gate`: runs what a policy asks for, and rules on it.

use std::{fs, process::ExitCode};

use streamgate_reports::{
    Verdict,
    gate::{self, Ruling},
};

use crate::{
    cases::{Case, Selected},
    cell::Trial,
    cli::{Place, Starter, Tuning, release::Gate},
    error::{Context, Error, Result},
    launch::Launcher,
    plan::Plan,
    policy::{Policy, Stack},
    rules::Rules,
    sanitizer::Watch,
    session::Session,
    stack::Axes,
    target::Target,
    workspace::Workspace,
};

/// The command line fills in what a stack leaves out.
fn place(stack: &Stack, policy: &Policy, given: &Place) -> Place {
    let either = |own: &Option<String>, given: &[String]| {
        own.clone().map_or_else(|| given.into(), |own| vec![own])
    };
    let env = given
        .env
        .iter()
        .filter(|(name, _)| !stack.env.contains_key(name))
        .cloned()
        .chain(stack.env.clone());
    // A machine without the policy's GPU shows as what it is, and is refused for that.
    let target = if given.target == Target::Auto && policy.target.is_present() {
        policy.target
    } else {
        given.target
    };
    Place {
        target,
        rocm: either(&stack.rocm, &given.rocm),
        rccl: either(&stack.rccl, &given.rccl),
        env: env.collect(),
        ..given.clone()
    }
}

pub fn gate(arguments: &Gate) -> Result<ExitCode> {
    let mut policy = Policy::read(&arguments.policy)?;
    if arguments.launching.launcher != Starter::Local
        || !arguments.launching.launcher_arg.is_empty()
    {
        policy.tuning.launching = arguments.launching.clone();
    }
    let tuning = &policy.tuning;
    // Nothing may watch a run that is timed.
    let untouched = Tuning {
        timeout: tuning.timeout,
        launching: tuning.launching.clone(),
        ..Tuning::default()
    };
    let (watch, no_watch) = (
        Watch::new(tuning.sanitize, tuning.guard, &tuning.sanitizing)?,
        Watch::new(false, false, &untouched.sanitizing)?,
    );
    let workspace = Workspace::for_ranks(&tuning.launching)?;
    let launcher = Launcher::new(&workspace, &tuning.launching)?;

    let names: Vec<&str> =
        policy.stacks.iter().map(|stack| stack.name.get_ref().as_str()).collect();
    let places: Vec<_> =
        policy.stacks.iter().map(|stack| place(stack, &policy, &arguments.place)).collect();
    // What is refused for its target need not exist here.
    let elsewhere = |place: &Place| {
        place.target != Target::Auto && place.target != policy.target
            || place.target == Target::Auto && !policy.target.is_present()
    };
    if let Some(place) = places.iter().find(|place| elsewhere(place)) {
        let reason = if place.target == Target::Auto {
            "this machine has no such GPU".into()
        } else {
            format!("this run's is {}", place.target)
        };
        let message = format!(
            "Nothing was run: the policy accepts the target {} with {} evidence, and {reason}.",
            policy.target, policy.evidence
        );
        return refuse(arguments, &policy, message);
    }
    let open = |(place, name): (&Place, &&str)| {
        let axes = Axes::new(place, &workspace)
            .and_then(|axes| axes.require_one_stack("each stack").map(|()| axes));
        axes.map_err(|error| match error {
            Error::Usage(problem) => Error::Usage(format!("stack {name}: {problem}")),
            Error::Machine(problem) => Error::Machine(format!("stack {name}: {problem}")),
        })
    };
    let axes = places.iter().zip(&names).map(open).collect::<Result<Vec<_>>>()?;
    let plans =
        axes.iter().map(|axes| Plan::new(axes, &launcher, false)).collect::<Result<Vec<_>>>()?;
    launcher.require_uninterrupted()?;

    let refusals: Vec<_> = (0..names.len())
        .map(|stack| {
            policy.refusal(names[stack], plans[stack].first(), !places[stack].rccl.is_empty())
        })
        .collect();
    let accepted = || (0..names.len()).filter(|&stack| refusals[stack].is_none());
    let trial = |stack: usize, selected, repeat| Trial {
        repeat,
        stack_name: Some(names[stack]),
        ..Trial::new(selected, plans[stack].first(), &places[stack], tuning, &launcher, &watch)
    };
    let mut trials = Vec::new();
    for repeat in 0..policy.repeat {
        policy.selection.iter().for_each(|selected| {
            trials.extend(accepted().map(|stack| trial(stack, selected, repeat)))
        });
    }
    let bench = policy
        .latency
        .clone()
        .map(|measure| Selected { case: Case::Bench(measure), required: true });
    if let Some((bench, baseline)) = bench
        .as_ref()
        .zip(accepted().find(|&stack| Some(names[stack]) == policy.baseline.as_deref()))
    {
        let compare = |stack| Trial {
            baseline: Some(plans[baseline].first()),
            tuning: &untouched,
            watch: &no_watch,
            ..trial(stack, bench, 0)
        };
        trials.extend(accepted().filter(|&stack| stack != baseline).map(compare));
    }

    // Known failures and the like may be edited between two parts of a run, since they change no cell.
    let mut session = Session::of_trials(
        arguments.place.out.as_deref(),
        arguments.resume,
        &axes[0].notes,
        &trials,
        "gate",
    )?;
    plans.iter().flat_map(|plan| &plan.notes).for_each(|note| session.note(note.clone()));
    session.follow(Rules::new(tuning.level, &policy.known_failures, &trials));
    // Until the rulings are made, what is saved must not read as a pass.
    let pending = Ruling {
        kind: "unfinished".into(),
        verdict: Verdict::Unproven,
        message: "The policy has not ruled yet.".into(),
    };
    let outcome = record(&mut session, &policy, vec![pending]).and_then(|()| session.run(&trials));
    let rulings = policy.rule(&session.rules, &mut session.results.cells);
    let rulings = refusals.iter().flatten().cloned().chain(rulings).collect();
    let recorded = record(&mut session, &policy, rulings);
    session.end(outcome.and(recorded), launcher.is_interrupted())
}

fn refuse(arguments: &Gate, policy: &Policy, message: String) -> Result<ExitCode> {
    let mut session =
        Session::of_trials(arguments.place.out.as_deref(), arguments.resume, &[], &[], "gate")?;
    let outcome = record(
        &mut session,
        policy,
        vec![Ruling { kind: "weak-evidence".into(), verdict: Verdict::Unproven, message }],
    );
    session.end(outcome, false)
}

fn record(session: &mut Session, policy: &Policy, rulings: Vec<Ruling>) -> Result<()> {
    session.results.gate = Some(gate::Gate { policy: policy.path.display().to_string(), rulings });
    let copy = session.output.folder.join("policy.toml");
    fs::write(&copy, &policy.text).or_machine(format_args!("cannot write {}", copy.display()))
}
