//! A runtime in one environment, and what a probe found when it started there.

use std::{path::Path, time::Duration};

use streamgate_ordering::Variant;
use streamgate_reports::{Evidence, Outcome};
use streamgate_workloads::{Workload, identity::Loaded};

use super::{Environment, Library, Runtime};
use crate::{
    error::{Error, Result},
    judge::{self, Judgement},
    launch::{Launch, Launcher},
    target::Target,
};

/// A first start can be slow: code objects are unpacked, and PTX is compiled.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

pub struct Platform<'a> {
    pub runtime: &'a Runtime,
    pub env: &'a Environment,
    /// What the probe loaded, as far as it got. Every rank must load the same runtime.
    pub loaded: Loaded,
    pub evidence: Option<Evidence>,
    /// Why nothing can run here.
    pub problem: Option<String>,
}

impl<'a> Platform<'a> {
    /// Starts the runtime in a process of its own, so that a broken one cannot take the harness down.
    pub fn probe(
        runtime: &'a Runtime,
        env: &'a Environment,
        launcher: &Launcher<'_>,
        logs: &Path,
    ) -> Result<Self> {
        let mut platform =
            Self { runtime, env, loaded: Loaded::default(), evidence: None, problem: None };
        // A tree's own library is already known, and may be too broken to load.
        let collectives = runtime.own_collectives.clone().filter(|_| !runtime.is_tree);
        let judgement = platform.ask(Workload::Probe { collectives }, None, launcher, logs)?;
        if judgement.outcome != Outcome::Pass {
            let no_gpu =
                runtime.target == Target::Rocm && runtime.is_tree && !runtime.target.is_present();
            let hint = if no_gpu {
                "; this machine has no AMD GPU, and --target virtual needs none"
            } else {
                ""
            };
            platform.problem =
                Some(format!("{} is not usable: {}{hint}", runtime.label, judgement.detail));
        }
        (platform.loaded, platform.evidence) =
            (judgement.loaded.unwrap_or_default(), judgement.evidence);
        Ok(platform)
    }

    /// Runs a workload of one rank.
    pub fn ask(
        &self,
        workload: Workload,
        library: Option<&Library>,
        launcher: &Launcher<'_>,
        logs: &Path,
    ) -> Result<Judgement> {
        let launch = Launch { library, ..Launch::single(self, workload, logs, PROBE_DEADLINE) };
        Ok(judge::judge(&launch, &launcher.run(&launch)?))
    }

    /// The library to use when the user named none, and a note if it is not the runtime's own.
    pub fn default_library(&self, launcher: &Launcher<'_>) -> Result<(Library, Option<String>)> {
        if let Some(error) = &self.loaded.collectives_error {
            return Err(Error::Machine(format!(
                "the collective library of {} is installed but broken: {error}",
                self.runtime.label
            )));
        }
        let in_tree = self.runtime.own_collectives.as_ref().filter(|_| self.runtime.is_tree);
        match in_tree.or(self
            .loaded
            .collectives
            .first()
            .map(|binding| &binding.path)
            .filter(|_| !self.runtime.is_tree))
        {
            Some(path) => Ok((Library::open(&path.to_string_lossy(), path)?, None)),
            None => {
                let note = format!(
                    "{} has no collective library of its own, so ref:safe stands in.",
                    self.runtime.label
                );
                Ok((
                    Library::reference(Variant::Safe, launcher.workspace)?,
                    self.problem.is_none().then_some(note),
                ))
            }
        }
    }

    pub fn device_count(&self) -> u32 {
        self.loaded.devices.len() as u32
    }

    pub fn is_hardware(&self) -> bool {
        self.evidence == Some(Evidence::Hardware)
    }

    /// Why `library` cannot run here, if it is a reference variant that the runtime cannot express.
    pub fn cannot_express(&self, library: &Library) -> Option<String> {
        let api = self.runtime.api();
        let properties = streamgate_ordering::Runtime {
            stop_events: api.has_stop_events(),
            destroy_blocks: api.destroy_blocks(),
        };
        library.variant?.check(properties).err().map(|reason| format!("on {api}, {reason}"))
    }
}
