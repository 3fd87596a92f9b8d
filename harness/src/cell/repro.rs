//! The command that runs a trial again, and what else must stay the same for it to be the same trial.

use streamgate_ordering::Variant;
use streamgate_workloads::identity::sha256;

use super::Trial;
use crate::{
    cases::{Case, catalogue},
    cli::Starter,
    input, secrets,
};

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn given<'a>(flags: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Vec<String> {
    flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
}

impl Trial<'_> {
    /// The words after the program's name, without secrets.
    pub fn arguments(&self) -> Vec<String> {
        let words = |words: &[&str]| words.iter().map(|&word| word.into()).collect::<Vec<String>>();
        let (head, tail) = match (&self.selected.case, self.baseline) {
            (Case::File(path, _), _) => (words(&["run", path]), Vec::new()),
            (Case::Command(command), _) => {
                (words(&["run"]), [&["--".into()], &command[..]].concat())
            }
            (Case::Bench(measure), Some((platform, library))) => {
                let trees = platform.runtime.label != self.platform.runtime.label;
                let baseline = [
                    ("--rocm", trees.then(|| platform.runtime.label.clone())),
                    ("--rccl", Some(library.label.clone())),
                ];
                let sweep = [
                    ("-b", text(Some(measure.minbytes))),
                    ("-e", text(Some(measure.maxbytes))),
                    ("-f", text(Some(measure.stepfactor))),
                    ("-g", text(Some(measure.ngpus))),
                    ("-n", text(measure.iters)),
                    ("-w", text(measure.warmup_iters)),
                    ("--ranks", text(measure.ranks)),
                    ("--rounds", text(measure.rounds)),
                    ("--budget", text(Some(measure.budget))),
                    ("--call-budget", text(measure.call_budget)),
                    ("--all-reduce-perf", measure.all_reduce_perf.clone()),
                ];
                ([words(&["bench"]), given(baseline)].concat(), given(sweep))
            }
            (case, _) => {
                let is_ambiguous =
                    catalogue().iter().filter(|other| other.name().contains(case.name())).count()
                        > 1;
                (words(&["run", case.name()]), words(if is_ambiguous { &["--exact"] } else { &[] }))
            }
        };
        secrets::words([head, self.flags(), tail].concat())
    }

    fn flags(&self) -> Vec<String> {
        let (runtime, tuning, launching) =
            (self.platform.runtime, self.tuning, &self.tuning.launching);
        // For PyTorch and for a user's program, naming a library is what swaps it in.
        let brings_own = matches!(self.selected.case, Case::Torch(_) | Case::Command(_));
        // A run that names a library and never calls it would have no verdict.
        let is_unused = !self.issues_collectives() && self.library.variant != Some(Variant::Safe);
        let flags = [
            ("--target", Some(runtime.target.to_string())),
            (
                "--rocm",
                (runtime.is_tree && (!brings_own || self.names_runtime()))
                    .then(|| runtime.label.clone()),
            ),
            (
                "--rccl",
                (!is_unused && (!brings_own || self.names_library()))
                    .then(|| self.library.label.clone()),
            ),
            ("--python", tuning.python.as_ref().map(|path| path.to_string_lossy().into())),
            ("--virtual-gpus", runtime.device.as_ref().map(|device| device.gpus.to_string())),
            ("--virtual-chip", runtime.device.as_ref().map(|device| device.chip.clone())),
            ("--quarantine", text(tuning.sanitizing.quarantine).filter(|_| !self.control)),
            (
                "--suppressions",
                text(tuning.sanitizing.suppressions.as_ref().map(|path| path.display()))
                    .filter(|_| !self.control),
            ),
            ("--ranks", text(tuning.ranks)),
            ("--gpus-per-process", text(tuning.gpus_per_process)),
            ("--timeout", text(tuning.timeout.map(|time| time.as_secs_f64()))),
            ("--size", text(tuning.size)),
            ("--iterations", text(tuning.iterations)),
            ("--width", text(tuning.width)),
            ("--bucket", text(tuning.bucket)),
            (
                "--launcher",
                text(Some(launching.launcher).filter(|&starter| starter != Starter::Local)),
            ),
        ];
        let arms = match self
            .baseline
            .map(|(platform, _)| platform.env)
            .filter(|&env| env != self.platform.env)
        {
            Some(baseline) => vec![("--env-a", baseline), ("--env-b", self.platform.env)],
            None => vec![("--env", self.platform.env)],
        };
        let env = arms.into_iter().flat_map(|(flag, env)| {
            env.iter().map(move |(name, value)| (flag, Some(format!("{name}={value}"))))
        });
        let switches = [("--sanitize", tuning.sanitize), ("--guard", tuning.guard)];
        let mut words = given(flags.into_iter().chain(env));
        words.extend(launching.launcher_arg.iter().map(|word| format!("--launcher-arg={word}")));
        words.extend(
            switches
                .into_iter()
                .filter(|&(_, is_on)| is_on && !self.control)
                .map(|(flag, _)| flag.into()),
        );
        words
    }

    /// The arguments, and the contents of the files that they name.
    pub fn identity(&self) -> String {
        let runtime = self.platform.runtime.library.as_ref().map(|library| &library.sha256);
        let scenario = self.selected.case.least_scenario().map(|scenario| scenario.to_toml());
        let program = match &self.selected.case {
            Case::Command(words) => {
                input::program(&words[0]).ok().and_then(|file| sha256(&file).ok())
            }
            _ => None,
        };
        let place = (self.repeat, self.stack_name, self.selected.required);
        format!(
            "{:?}\n",
            (self.arguments(), place, runtime, &self.library.sha256, scenario, program)
        )
    }
}
