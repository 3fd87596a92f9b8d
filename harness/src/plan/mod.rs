//! The stacks of a run: each probed, identified by version and hash, and put in version order.

pub mod probe;

use streamgate_reports::{Outcome, version_key};
use streamgate_workloads::Workload;

use crate::{
    error::{Context, Result},
    launch::Launcher,
    stack::{Library, Platform, Stack, StackMatrix},
    variables,
};

pub struct Plan<'a> {
    pub platforms: Vec<(Platform<'a>, Vec<Candidate>)>,
    pub notes: Vec<String>,
}

/// A collective library on one platform.
pub struct Candidate {
    pub library: Library,
    pub version: Option<String>,
    /// Why the library cannot be used on the platform, if it was probed and failed.
    pub problem: Option<String>,
}

impl<'a> Plan<'a> {
    /// Probes every platform. A library is probed only if several must be put in version order, or
    /// if `try_all` is set.
    pub fn new(matrix: &'a StackMatrix, launcher: &Launcher<'_>, try_all: bool) -> Result<Self> {
        let logs = tempfile::tempdir_in(launcher.workspace.path())
            .or_machine_error("cannot make a scratch folder")?;
        let mut plan = Self { platforms: Vec::new(), notes: Vec::new() };
        let pairs = matrix
            .runtimes
            .iter()
            .flat_map(|runtime| matrix.environments.iter().map(move |env| (runtime, env)));
        for (runtime, env) in pairs.take_while(|_| !launcher.is_interrupted()) {
            let platform = probe::start(runtime, env, launcher, logs.path())?;
            let mut libraries = matrix.libraries.clone();
            if libraries.is_empty() {
                let (library, note) = probe::default_library(&platform, launcher)?;
                libraries.push(library);
                plan.notes.extend(note);
            }
            let needs_sorting =
                libraries.iter().filter(|library| library.variant.is_none()).count() > 1;
            let mut candidates = Vec::new();
            for library in libraries {
                let mut candidate = Candidate { library, version: None, problem: None };
                if platform.problem.is_none()
                    && (try_all || (needs_sorting && candidate.library.variant.is_none()))
                {
                    let answer = probe::run_one_rank(
                        &platform,
                        Workload::Probe { collectives: None },
                        Some(&candidate.library),
                        launcher,
                        logs.path(),
                    )?;
                    candidate.version = answer.loaded.and_then(|loaded| loaded.collectives_version);
                    candidate.library.version.clone_from(&candidate.version);
                    candidate.problem = (answer.outcome != Outcome::Pass).then_some(answer.detail);
                }
                candidates.push(candidate);
            }
            candidates.sort_by_key(|candidate| oldest_first(candidate.version.as_deref()));
            plan.platforms.push((platform, candidates));
        }
        plan.platforms
            .sort_by_key(|(platform, _)| oldest_first(platform.loaded.runtime_version.as_deref()));
        plan.note_duplicates(matrix);
        if let Some(preload) = variables::inherited_preload() {
            plan.notes.push(format!("LD_PRELOAD={preload} was inherited. It stands behind the libraries under test, and replaces none of them."));
        }
        Ok(plan)
    }

    /// The first stack. Only a plan that was interrupted has none.
    pub fn first(&self) -> Stack<'_> {
        let (platform, candidates) = &self.platforms[0];
        Stack { platform, library: &candidates[0].library }
    }

    fn note_duplicates(&mut self, matrix: &StackMatrix) {
        let runtimes = matrix.runtimes.iter().filter_map(|runtime| runtime.library.as_ref());
        let collectives = self
            .platforms
            .iter()
            .flat_map(|(_, candidates)| candidates)
            .map(|candidate| &candidate.library);
        let all: Vec<&Library> = runtimes.chain(collectives).collect();
        for (index, library) in all.iter().enumerate() {
            if let Some(same) = all[..index]
                .iter()
                .find(|same| same.sha256 == library.sha256)
                .filter(|same| same.label != library.label)
            {
                self.notes.push(format!(
                    "{} has the same library as {}, byte for byte.",
                    library.label, same.label
                ));
            }
        }
    }
}

/// A sort key that puts old versions first, and unknown versions last.
fn oldest_first(version: Option<&str>) -> (bool, Vec<u64>) {
    (version.is_none(), version.map(version_key).unwrap_or_default())
}
