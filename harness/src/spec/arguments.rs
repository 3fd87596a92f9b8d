//! The command line that runs one cell again.

use super::types::{CaseSpec, CellSpec, LibrarySpec};
use crate::{
    options::{BenchOptions, LauncherKind, SanitizerOptions, VirtualKernels},
    variables::Environment,
};

#[derive(Default)]
struct Arguments(Vec<String>);

impl Arguments {
    fn words<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        self.0.extend(words.into_iter().map(Into::into));
    }

    fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        self.0.extend(value.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }

    fn variables(&mut self, flag: &str, env: &Environment) {
        env.iter().for_each(|(name, value)| self.option(flag, Some(format!("{name}={value}"))));
    }

    fn bench(&mut self, bench: &BenchOptions) {
        self.option("-b", Some(bench.min_bytes));
        self.option("-e", Some(bench.max_bytes));
        self.option("-f", Some(bench.step_factor));
        self.option("-g", Some(bench.gpus_per_process));
        self.option("-n", bench.iterations);
        self.option("-w", bench.warm_up);
        self.option("--ranks", bench.ranks);
        self.option("--rounds", bench.rounds);
        self.option("--budget", Some(bench.budget_percent));
        self.option("--call-budget", bench.call_budget);
        self.option("--all-reduce-perf", bench.all_reduce_perf.as_ref());
    }

    fn stack_and_options(&mut self, spec: &CellSpec) {
        let (stack, options) = (&spec.stack, &spec.options);
        let SanitizerOptions { sanitize, guard, quarantine, suppressions } = &options.sanitizer;
        self.option("--target", Some(stack.target));
        self.option("--rocm", stack.runtime.is_swapped.then(|| stack.runtime.argument()));
        self.option("--rccl", stack.collectives.is_swapped.then(|| stack.collectives.argument()));
        self.option("--python", options.python.as_ref().map(|path| path.display()));
        self.option("--virtual-gpus", stack.virtual_device.as_ref().map(|device| device.gpus));
        self.option("--virtual-chip", stack.virtual_device.as_ref().map(|device| &device.chip));
        let kernels = stack.virtual_device.as_ref().map(|device| device.kernels);
        let unusual = kernels.filter(|&kernels| kernels != VirtualKernels::Auto);
        self.option("--virtual-kernels", unusual.map(VirtualKernels::name));
        self.option("--quarantine", *quarantine);
        self.option("--suppressions", suppressions.as_ref().map(|path| path.display()));
        self.option("--ranks", options.ranks);
        self.option("--gpus-per-process", options.gpus_per_process);
        self.option("--timeout", options.timeout.map(|time| time.as_secs_f64()));
        self.option("--size", options.size);
        self.option("--iterations", options.iterations);
        self.option("--width", options.width);
        self.option("--bucket", options.bucket);
        let launcher = &options.launcher;
        self.option("--launcher", (launcher.kind != LauncherKind::Local).then_some(launcher.kind));
        match spec.baseline.as_ref().filter(|baseline| baseline.env != stack.env) {
            Some(baseline) => {
                self.variables("--env-a", &baseline.env);
                self.variables("--env-b", &stack.env);
            }
            None => self.variables("--env", &stack.env),
        }
        self.0.extend(launcher.arguments.iter().map(|word| format!("--launcher-arg={word}")));
        // `explore` always sanitizes, and has no flag for that.
        let is_explore = matches!(spec.case, CaseSpec::Explore { .. });
        self.words((*sanitize && !is_explore).then_some("--sanitize"));
        self.words(guard.then_some("--guard"));
    }
}

impl LibrarySpec {
    /// The library as `[NAME=]VALUE`. A name that would not be read back as one is left out.
    fn argument(&self) -> String {
        match self.name.as_ref().filter(|name| !name.contains('=') && !name.starts_with('-')) {
            Some(name) => format!("{name}={}", self.label),
            None => self.label.clone(),
        }
    }
}

impl CellSpec {
    /// The words after the program's name.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = Arguments::default();
        match &self.case {
            CaseSpec::BuiltIn { name, .. } => arguments.words(["run", name]),
            CaseSpec::ScenarioFile { path, .. } => arguments.words(["run", path]),
            CaseSpec::Command { .. } => arguments.words(["run"]),
            CaseSpec::Bench(_) => arguments.words(["bench"]),
            CaseSpec::Explore { seed, programs, time } => {
                arguments.words(["explore", &format!("--seed={seed}")]);
                arguments.0.extend(programs.map(|programs| format!("--programs={programs}")));
                arguments.option("--time", time.map(|time| time.as_secs_f64()));
            }
        }
        if let Some(baseline) = &self.baseline {
            let runtime = baseline.runtime.argument();
            arguments
                .option("--rocm", (runtime != self.stack.runtime.argument()).then_some(runtime));
            arguments.option("--rccl", Some(baseline.collectives.argument()));
        }
        arguments.stack_and_options(self);
        match &self.case {
            CaseSpec::BuiltIn { needs_exact, .. } => {
                arguments.words(needs_exact.then_some("--exact"))
            }
            CaseSpec::Command { words, .. } => {
                arguments.words(["--"].into_iter().chain(words.iter().map(String::as_str)));
            }
            CaseSpec::Bench(bench) => arguments.bench(bench),
            CaseSpec::ScenarioFile { .. } | CaseSpec::Explore { .. } => {}
        }
        arguments.0
    }
}

/// A `streamgate` command with these arguments, as it could be typed at a shell.
pub fn shell_line(arguments: &[String]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |text| quoter.quote(text).expect("only a NUL byte can fail to be quoted");
    // shlex would quote every `NAME=VALUE`, which needs no quotes after a command's name.
    let quoted =
        arguments.iter().map(|word| word.split('=').map(quote).collect::<Vec<_>>().join("="));
    ["streamgate".into()].into_iter().chain(quoted).collect::<Vec<_>>().join(" ")
}
