//! The cases that are scenarios. A scenario's needs and level follow from its steps.

use std::str::FromStr;

use streamgate_ordering::Variant;
use streamgate_reports::Level;
use streamgate_workloads::scenario::{self, Load, Scenario};

use crate::{
    cell::{Case, Control, Layout, LibraryUse, Needs, Work},
    options::RunOptions,
};

pub fn cases(options: &RunOptions) -> Vec<Case> {
    let case = |(index, smallest)| {
        define(smallest, move |load| scenario::builtin(load).swap_remove(index), options)
            .expect("a built-in scenario's control is a reference variant")
    };
    scenario::builtin(Load::LEAST).iter().enumerate().map(case).collect()
}

/// `sized` makes the scenario for a load, and `smallest` is what it makes for the least load.
/// Fails if the scenario's control is no reference variant.
pub fn define(
    smallest: &Scenario,
    sized: impl Fn(Load) -> Scenario + 'static,
    options: &RunOptions,
) -> Result<Case, <Variant as FromStr>::Err> {
    let mut layout = Layout::chosen(options);
    layout.ranks = options.ranks.or(smallest.ranks).unwrap_or(layout.ranks);
    if smallest.needs_one_process() && options.gpus_per_process.is_none() {
        layout.gpus_per_process = layout.ranks;
    }
    let library = match smallest.validate(layout.ranks) {
        Ok(1..) => LibraryUse::Collectives,
        _ => LibraryUse::Communicators,
    };
    Ok(Case {
        name: smallest.name.clone(),
        description: smallest.description.clone(),
        needs: Needs { library, ..Needs::collectives(layout) },
        level: Some(if smallest.is_strict(layout.ranks) { Level::Strict } else { Level::Promised }),
        control: match &smallest.control {
            Some(control) => Control::Variant {
                variant: control.variant.parse()?,
                signature: control.signature,
                unless_destroy_blocks: control.unless_destroy_blocks,
            },
            None => Control::NotGiven,
        },
        work: Work::Scenario(Box::new(sized)),
    })
}
