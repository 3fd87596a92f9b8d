//! Converts parsed arguments into the options and requests that the rest of the program uses.

use std::collections::HashSet;

use super::{
    release::{Bench, LatencyArgs},
    running::{CaseArgs, Explore, LauncherArgs, Run, SanitizerArgs, StackArgs},
};
use crate::{
    error::{Error, Result},
    options::{
        BenchOptions, BenchRequest, Discover, ExploreRequest, LauncherOptions, Named, RunOptions,
        RunRequest, SanitizerOptions, StackOptions,
    },
    stack::check_names,
};

/// How many programs `explore` runs if it is given no limit.
const DEFAULT_PROGRAMS: u64 = 1000;

impl StackArgs {
    pub fn options(&self) -> StackOptions {
        StackOptions {
            target: self.target,
            rocm: self.rocm.clone(),
            rccl: self.rccl.clone(),
            env: self.env.clone(),
            discover: self
                .discover
                .clone()
                .map(|dir| dir.map_or(Discover::Installed, Discover::In)),
            virtual_gpus: self.virtual_gpus,
            virtual_chip: self.virtual_chip.clone(),
            virtual_kernels: self.virtual_kernels,
        }
    }
}

impl LauncherArgs {
    pub fn options(&self) -> LauncherOptions {
        LauncherOptions { kind: self.launcher, arguments: self.launcher_arg.clone() }
    }
}

impl SanitizerArgs {
    pub fn options(&self, sanitize: bool, guard: bool) -> SanitizerOptions {
        let (quarantine, suppressions) = (self.quarantine, self.suppressions.clone());
        SanitizerOptions { sanitize, guard, quarantine, suppressions }
    }
}

impl CaseArgs {
    /// The level is not among the options, since it changes no cell.
    pub fn options(&self) -> RunOptions {
        RunOptions {
            ranks: self.ranks,
            gpus_per_process: self.gpus_per_process,
            timeout: self.timeout,
            size: self.size,
            iterations: self.iterations,
            width: self.width,
            bucket: self.bucket,
            python: match &self.python[..] {
                [only] => Some(only.program.clone()),
                _ => None,
            },
            python_name: None,
            sanitizer: self.sanitizer.options(self.sanitize, self.guard),
            launcher: self.launcher_args.options(),
        }
    }
}

impl LatencyArgs {
    /// One comparison for each distinct `-g`.
    pub fn options(&self) -> Vec<BenchOptions> {
        let mut counts = self.ngpus.clone();
        let mut seen = HashSet::new();
        counts.retain(|&count| seen.insert(count));
        let comparison = |&gpus_per_process| BenchOptions {
            min_bytes: self.minbytes,
            max_bytes: self.maxbytes,
            step_factor: self.stepfactor,
            gpus_per_process,
            iterations: self.iters,
            warm_up: self.warmup_iters,
            ranks: self.ranks,
            rounds: self.rounds,
            budget_percent: self.budget,
            call_budget: self.call_budget,
            all_reduce_perf: self.all_reduce_perf.clone(),
            is_one_of_several: counts.len() > 1,
        };
        counts.iter().map(comparison).collect()
    }
}

impl Run {
    pub fn request(self, is_sweep: bool) -> RunRequest {
        let pythons = match &self.case_args.python[..] {
            [only] if only.typed.name.is_none() => Vec::new(),
            all => all.into(),
        };
        RunRequest {
            pythons,
            filters: self.cases,
            exact: self.exact,
            command: self.command,
            stacks: self.stack.options(),
            is_sweep,
            options: self.case_args.options(),
            extra_repeats: self.repeat - 1,
            level: self.case_args.level,
            known_failures: self.known_failures,
            out: self.stack.out,
            resume: self.resume,
            dry_run: self.dry_run,
            shard: self.shard,
            is_replay: false,
            stack_name: None,
        }
    }
}

impl Bench {
    /// The n-th `--rocm` and the n-th `--rccl` make the n-th arm. An option that is given once
    /// holds for all arms.
    pub fn request(self) -> Result<BenchRequest> {
        let all = self.stack.options();
        let count = all.rccl.len().max(all.rocm.len());
        let is_uneven =
            [&all.rccl, &all.rocm].iter().any(|given| ![0, 1, count].contains(&given.len()));
        if count < 2 || all.discover.is_some() || is_uneven {
            return Err(Error::Usage(
                "`bench` compares stacks: give --rccl A --rccl B, or --rocm A --rocm B, or both as often"
                    .into(),
            ));
        }
        check_names("--rocm", &all.rocm)?;
        check_names("--rccl", &all.rccl)?;
        let arm = |index: usize| {
            let nth =
                |given: &[Named]| given.get(index).or(given.first()).cloned().into_iter().collect();
            let own_env = if index == 0 { &self.env_a } else { &self.env_b };
            let env = [&all.env[..], own_env].concat();
            StackOptions { rccl: nth(&all.rccl), rocm: nth(&all.rocm), env, ..all.clone() }
        };
        let (timeout, launcher) = (self.timeout, self.launcher_args.options());
        Ok(BenchRequest {
            arms: (0..count).map(arm).collect(),
            benches: self.latency.options(),
            options: RunOptions { timeout, launcher, ..RunOptions::default() },
            out: self.stack.out,
        })
    }
}

impl Explore {
    pub fn request(self) -> ExploreRequest {
        let (ranks, timeout) = (Some(self.ranks), self.timeout);
        let sanitizer = self.sanitizer.options(true, false);
        ExploreRequest {
            seed: self.seed,
            programs: self.programs.or(self.time.is_none().then_some(DEFAULT_PROGRAMS)),
            time: self.time,
            stack: self.stack.options(),
            options: RunOptions { ranks, timeout, sanitizer, ..RunOptions::default() },
            out: self.stack.out,
        }
    }
}
