//! `streamgate gate`: runs the cases that a policy requires, and applies its rules to the results.

use std::{fs, process::ExitCode};

use streamgate_reports::gate::{self, Ruling};

use super::{dry_run, pythons::uses_python};
use crate::{
    cell::PlannedCell,
    cli::release::Gate,
    error::{Context, Error, Result},
    input,
    launch::Launcher,
    options::{LauncherOptions, Named, RunOptions, StackOptions},
    plan::Plan,
    policy::{Policy, PolicyStack},
    rules::{Rules, RulingKind},
    sanitizer::SanitizerConfig,
    session::{Judged, SavedShard, Session},
    spec::CaseSpec,
    stack::StackMatrix,
    target::Target,
    workspace::Workspace,
};

/// The options of one of the policy's stacks. The command line fills in what the stack leaves out.
fn stack_options(stack: &PolicyStack, target: Target, given: &StackOptions) -> StackOptions {
    let either = |own: &Option<String>, given: &[Named]| {
        own.as_deref().map_or_else(|| given.into(), |own| vec![own.into()])
    };
    let env = given.env.iter().filter(|(name, _)| !stack.env.contains_key(name)).cloned();
    StackOptions {
        target,
        rocm: either(&stack.rocm, &given.rocm),
        rccl: either(&stack.rccl, &given.rccl),
        env: env.chain(stack.env.clone()).collect(),
        ..given.clone()
    }
}

/// Why the policy's target cannot be used, given the value of `--target`.
fn target_refusal(policy: &Policy, given: Target) -> Option<Ruling> {
    let reason = match given {
        Target::Auto if !policy.target.is_present() => "this machine has no such GPU".into(),
        _ if given == Target::Auto || given == policy.target => return None,
        _ => format!("this run's is {given}"),
    };
    Some(RulingKind::WeakEvidence.ruling(format!(
        "Nothing was run: the policy accepts the target {} with {} evidence, and {reason}.",
        policy.target, policy.evidence
    )))
}

/// The options of the PyTorch cases on one of the policy's stacks.
fn python_options(stack: &PolicyStack, common: &RunOptions) -> Result<RunOptions> {
    let Some(python) = &stack.python else { return Ok(common.clone()) };
    let program =
        input::python(python).or_usage_error(format_args!("stack {}: {python}", stack.name))?;
    Ok(RunOptions {
        python: Some(program),
        python_name: Some(stack.name.to_string()),
        ..common.clone()
    })
}

/// Checks that the program of each `[[command]]` exists, and returns whether there is any.
fn check_commands(policy: &Policy) -> Result<bool> {
    let mut has_any = false;
    for selected in &policy.selection {
        if let CaseSpec::Command { words, .. } = &selected.spec {
            input::program(&words[0])
                .or_usage_error(format_args!("case {}", selected.case.name))?;
            has_any = true;
        }
    }
    Ok(has_any)
}

pub fn gate(arguments: &Gate) -> Result<ExitCode> {
    let mut policy = Policy::read(&arguments.policy)?;
    if arguments.launcher_args.options() != LauncherOptions::default() {
        policy.options.launcher = arguments.launcher_args.options();
    }
    let (options, given, out) =
        (&policy.options, arguments.stack.options(), arguments.stack.out.as_deref());
    let sanitizer = SanitizerConfig::new(&options.sanitizer)?;
    let workspace = Workspace::for_ranks(&options.launcher)?;
    let launcher = Launcher::new(&workspace, &options.launcher)?;
    // The target is checked first, since the stacks' files need not exist on another machine.
    if let Some(refusal) = target_refusal(&policy, given.target) {
        if arguments.dry_run {
            return Ok(dry_run::print_gate(&policy, &[], &[refusal], 0));
        }
        let mut session = Session::resumable(out, arguments.resume, &[], &[], true)?;
        let outcome = record(&mut session, &policy, vec![refusal]);
        return session.end(outcome, false);
    }

    let open = |stack: &PolicyStack| {
        StackMatrix::new(&stack_options(stack, policy.target, &given), &workspace)
            .and_then(|matrix| matrix.require_one_stack("each stack").map(|()| matrix))
            .map_err(|error| match error {
                Error::Usage(problem) => Error::Usage(format!("stack {}: {problem}", stack.name)),
                Error::Machine(problem) => {
                    Error::Machine(format!("stack {}: {problem}", stack.name))
                }
            })
    };
    let matrices = policy.stacks.iter().map(open).collect::<Result<Vec<_>>>()?;
    let for_python = policy
        .stacks
        .iter()
        .map(|stack| python_options(stack, options))
        .collect::<Result<Vec<_>>>()?;
    // A team's command does not report its library's version, so every library is probed then.
    let probes_libraries = check_commands(&policy)? || arguments.dry_run;
    let plans = matrices
        .iter()
        .map(|matrix| Plan::new(matrix, &launcher, probes_libraries))
        .collect::<Result<Vec<_>>>()?;
    launcher.require_uninterrupted()?;

    let mut names: Vec<String> = policy.stacks.iter().map(|stack| stack.name.to_string()).collect();
    if let Some(name) =
        matrices[0].name(plans[0].first(), None).filter(|_| policy.has_default_stack)
    {
        names[0] = name;
    }
    let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
    for ((name, plan), for_python) in names.iter().zip(&plans).zip(&for_python) {
        match policy.refusal(name, plan.first()) {
            Some(refusal) => refusals.push(refusal),
            None => accepted.push((Some(name.as_str()), plan.first(), for_python)),
        }
    }
    let mut cells = Vec::new();
    for repeat in 0..policy.repeat {
        for selected in &policy.selection {
            cells.extend(accepted.iter().map(|&(stack_name, stack, for_python)| {
                let options = if uses_python(selected) { for_python } else { options };
                let cell =
                    PlannedCell::new(selected, stack, options, &launcher, sanitizer.as_ref());
                PlannedCell { repeat, stack_name, ..cell }
            }));
        }
    }
    // Latency is measured without the sanitizer, and without the options of the cases.
    let timed = RunOptions {
        timeout: options.timeout,
        launcher: options.launcher.clone(),
        ..Default::default()
    };
    let (baseline, candidates): (Vec<_>, Vec<_>) =
        accepted.into_iter().partition(|(name, ..)| *name == policy.baseline.as_deref());
    for &(stack_name, stack, _) in candidates.iter().filter(|_| !baseline.is_empty()) {
        cells.extend(policy.latency.iter().map(|bench| PlannedCell {
            baseline: Some(baseline[0].1),
            stack_name,
            ..PlannedCell::new(bench, stack, &timed, &launcher, None)
        }));
    }
    let judged =
        Judged::ByPolicy { text: &policy.redacted_text, baseline: policy.baseline.as_deref() };
    let shard = arguments.shard.map(|shard| SavedShard::take(shard, &mut cells, &judged));
    if arguments.dry_run {
        let stacks: Vec<_> = names.iter().zip(&plans).collect();
        return Ok(dry_run::print_gate(&policy, &stacks, &refusals, cells.len()));
    }

    let mut session = Session::resumable(out, arguments.resume, &matrices[0].notes, &cells, true)?;
    plans.iter().flat_map(|plan| &plan.notes).for_each(|note| session.note(note));
    session.set_rules(Rules::new(policy.level, &policy.known_failures, &cells));
    // Until the rulings are made, the saved results must not show a pass.
    let pending = RulingKind::Unfinished.ruling("The policy has not ruled yet.".into());
    let outcome = record(&mut session, &policy, vec![pending])
        .and_then(|()| session.set_shard(shard))
        .and_then(|()| session.run(&cells));
    refusals.extend(policy.rule(&session.rules, &mut session.results.cells));
    let recorded = record(&mut session, &policy, refusals);
    session.end(outcome.and(recorded), launcher.is_interrupted())
}

/// Puts the rulings in the results, and a copy of the policy in the result folder.
fn record(session: &mut Session, policy: &Policy, rulings: Vec<Ruling>) -> Result<()> {
    session.results.gate = Some(gate::Gate { policy: policy.path.display().to_string(), rulings });
    let copy = session.folder.path.join("policy.toml");
    fs::write(&copy, &policy.redacted_text)
        .or_machine_error(format_args!("cannot write {}", copy.display()))
}
