//! The request that runs one stored cell again, for `replay`.

use super::types::{CaseSpec, CellSpec, LibrarySpec, StackSpec};
use crate::options::{BenchRequest, ExploreRequest, Named, Request, RunRequest, StackOptions};

impl StackSpec {
    fn options(&self) -> StackOptions {
        let named = |library: &LibrarySpec| {
            let value = Named { name: library.name.clone(), value: library.label.clone() };
            library.is_swapped.then_some(value).into_iter().collect()
        };
        StackOptions {
            target: self.target,
            rocm: named(&self.runtime),
            rccl: named(&self.collectives),
            env: self.env.clone().into_iter().collect(),
            discover: None,
            virtual_gpus: self.virtual_device.as_ref().map(|device| device.gpus),
            virtual_chip: self.virtual_device.as_ref().map(|device| device.chip.clone()),
            virtual_kernels: self.virtual_device.as_ref().map(|device| device.kernels),
        }
    }
}

impl CellSpec {
    /// The request that is equivalent to the command line of [`CellSpec::arguments`].
    pub fn request(&self) -> Request {
        let (stack, options) = (self.stack.options(), self.options.clone());
        let run =
            RunRequest { stacks: stack.clone(), options: options.clone(), ..Default::default() };
        match self.case.clone() {
            CaseSpec::BuiltIn { name, needs_exact, .. } => {
                Request::Run(RunRequest { filters: vec![name], exact: needs_exact, ..run })
            }
            CaseSpec::ScenarioFile { path, .. } => {
                Request::Run(RunRequest { filters: vec![path], ..run })
            }
            CaseSpec::Command { words, .. } => Request::Run(RunRequest { command: words, ..run }),
            CaseSpec::Bench(bench) => {
                let arms = self.baseline.iter().map(StackSpec::options).chain([stack]).collect();
                Request::Bench(BenchRequest { arms, benches: vec![bench], options, out: None })
            }
            CaseSpec::Explore { seed, programs, time } => {
                Request::Explore(ExploreRequest { seed, programs, time, stack, options, out: None })
            }
        }
    }
}
