//! Decides whether a stopped run may be continued.

use streamgate_reports::Results;
use streamgate_workloads::identity::fingerprint;

use crate::{
    spec::{CellSpec, InputFiles, SavedSpec},
    variables::{self, Environment},
};

/// The prefix of every plan hash that is made from specifications. Earlier hashes have no prefix.
const PLAN_PREFIX: &str = "spec-";

/// A hash of all that a run is to do.
pub fn plan_hash(specs: impl Iterator<Item = CellSpec>, is_gate: bool) -> String {
    let cells: String = specs.map(|spec| spec.fingerprint()).collect();
    format!("{PLAN_PREFIX}{}", fingerprint(&format!("{cells} {is_gate}")))
}

/// Why the `stored` run cannot be continued with this plan hash and these inherited variables.
pub fn refusal(stored: &Results, plan: &str, inherited: &Environment) -> Option<String> {
    let begun_by = format!("it was begun by `{}`", stored.command);
    if stored.plan.is_empty() {
        return Some(format!("its run cannot be resumed; {begun_by}"));
    }
    if !stored.plan.starts_with(PLAN_PREFIX) {
        return Some(format!(
            "an earlier release of streamgate wrote it, and did not record all the inputs of its \
             cells; finish it with that release, or name a new folder; {begun_by}"
        ));
    }
    let mut changes = variables::differences(&stored.environment, inherited);
    if let Some((_, how)) = changes.find(|(name, _)| !variables::selects_gpus(name)) {
        return Some(how);
    }
    (stored.plan != plan)
        .then(|| format!("its cases, options or library files differ from these; {begun_by}"))
}

/// Says which file has changed that a cell of the `stored` run read, if one has.
pub fn changed_input(stored: &Results, specs: impl Iterator<Item = CellSpec>) -> Option<String> {
    let saved: Vec<_> = stored.cells.iter().filter_map(SavedSpec::of).collect();
    InputFiles::first_change(saved.iter().map(|spec| &spec.inputs), specs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::tests::{examples, plain};

    #[test]
    fn a_run_is_refused_for_its_true_reason_and_another_gpu_is_none() {
        let plan = plan_hash(examples().into_iter(), false);
        let stored = Results { plan: plan.clone(), ..Results::default() };
        let with = |name: &str| Environment::from([(name.into(), "1".into())]);
        assert_eq!(refusal(&stored, &plan, &with("HIP_VISIBLE_DEVICES")), None);

        let released = Results { plan: fingerprint("x"), ..Results::default() };
        for (stored, plan, inherited, reason) in [
            (&stored, plan.clone(), with("NCCL_ALGO"), "NCCL_ALGO was unset"),
            (&stored, plan_hash([plain()].into_iter(), false), Environment::new(), "its cases"),
            (&stored, plan_hash(examples().into_iter(), true), Environment::new(), "its cases"),
            (&released, plan.clone(), Environment::new(), "an earlier release"),
            (&Results::default(), plan.clone(), Environment::new(), "its run cannot"),
        ] {
            assert!(refusal(stored, &plan, &inherited).unwrap().starts_with(reason), "{reason}");
        }
    }
}
