//! The checks of `doctor` that run something on the devices.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use streamgate_ordering::Variant;
use streamgate_reports::Outcome;
use streamgate_workloads::{SelfTest, Workload, scenario::Scenario};

use super::finding::{Finding, Level};
use crate::{
    error::Result,
    judge::{self, Judgement},
    launch::{JobSpec, Launcher},
    plan::probe,
    stack::{Library, Platform},
};

/// A check's deadline. A real library takes a minute or more to start on eight GPUs.
const DEADLINE: Duration = Duration::from_secs(300);
/// A short peer timeout, so that a reference library that never sees its peers fails quickly.
const PEER_LIMIT: (&str, &str) = ("STREAMGATE_REF_TIMEOUT_MS", "20000");
/// The self-tests, in order. Each relies on those before it.
const SELF_TESTS: [(&str, SelfTest); 4] = [
    ("arguments", SelfTest::Arguments),
    ("spinning", SelfTest::Spinning),
    ("host memory", SelfTest::HostMemory),
    ("queues", SelfTest::Queues),
];

pub struct DeviceChecks<'a> {
    pub platform: &'a Platform<'a>,
    pub launcher: &'a Launcher<'a>,
    pub logs: &'a Path,
}

fn passed(judgement: Judgement) -> std::result::Result<Judgement, String> {
    if judgement.outcome == Outcome::Pass { Ok(judgement) } else { Err(judgement.detail) }
}

impl DeviceChecks<'_> {
    fn folder(&self, subject: &str) -> PathBuf {
        self.logs.join(subject.replace(' ', "-"))
    }

    fn run_one_rank(
        &self,
        subject: &str,
        workload: Workload,
        library: Option<&Library>,
    ) -> Result<Judgement> {
        probe::run_one_rank(self.platform, workload, library, self.launcher, &self.folder(subject))
    }

    /// Runs the self-tests, and stops at the first that fails.
    pub fn self_tests(&self, report: &mut impl FnMut(Finding)) -> Result<()> {
        for (subject, test) in SELF_TESTS {
            let answer = passed(self.run_one_rank(subject, Workload::Examine(test), None)?);
            let finding =
                Finding::new(subject, answer.map(|judgement| judgement.answer.unwrap_or_default()));
            let level = finding.level;
            report(finding);
            if level == Level::Problem {
                break;
            }
        }
        Ok(())
    }

    /// Runs an all-reduce with one process for each GPU. Stand-in devices all share one memory, so
    /// two devices test as much as eight. `words` describes a success for that number of ranks.
    fn all_reduce(
        &self,
        subject: &'static str,
        library: &Library,
        words: impl Fn(u32) -> String,
    ) -> Result<Finding> {
        let scenario = Scenario::parse(include_str!("all_reduce.toml"))
            .expect("every test of doctor parses it");
        let ranks =
            if self.platform.is_hardware() { self.platform.device_count().max(2) } else { 2 };
        let folder = self.folder(subject);
        let job = JobSpec {
            ranks,
            env: if self.platform.env.contains_key(PEER_LIMIT.0) { &[] } else { &[PEER_LIMIT] },
            ..JobSpec::single(
                self.platform,
                Some(library),
                Workload::Scenario(scenario),
                &folder,
                DEADLINE,
            )
        };
        let (judgement, _) = judge::run(self.launcher, &job)?;
        Ok(match judgement.outcome {
            Outcome::Pass if judgement.data_unchecked => {
                Finding::new(subject, Ok(format!("{}, but the data was not checked", words(ranks))))
            }
            Outcome::Pass => Finding::new(subject, Ok(words(ranks))),
            Outcome::Skip => Finding::warning(subject, judgement.detail),
            _ => Finding::new(
                subject,
                Err(format!("an all-reduce of {} failed: {}", library.label, judgement.detail)),
            ),
        })
    }

    /// Checks that kernels of different processes can share memory, which every control relies on.
    pub fn peers(&self) -> Result<Finding> {
        let reference = Library::reference(Variant::Safe, self.launcher.workspace)?;
        self.all_reduce("peer memory", &reference, |ranks| {
            let devices = ranks.min(self.platform.device_count());
            format!("kernels of {ranks} processes on {devices} of the devices see each other's writes to registered memory")
        })
    }

    pub fn collectives(&self, named: Option<&Library>) -> Result<Finding> {
        const SUBJECT: &str = "collectives";
        let library = match named.map_or_else(
            || probe::default_library(self.platform, self.launcher),
            |library| Ok((library.clone(), None)),
        ) {
            Ok((_, Some(note))) if self.platform.is_hardware() => {
                return Ok(Finding::warning(SUBJECT, note));
            }
            Ok((_, Some(note))) => return Ok(Finding::new(SUBJECT, Ok(note))),
            Ok((library, None)) => library,
            Err(error) => return Ok(Finding::new(SUBJECT, Err(error.to_string()))),
        };
        let loads = passed(self.run_one_rank(
            SUBJECT,
            Workload::Probe { collectives: None },
            Some(&library),
        )?);
        match loads.and_then(|judgement| {
            self.platform.unsupported_variant(&library).map_or(Ok(judgement), Err)
        }) {
            Err(problem) => Ok(Finding::new(SUBJECT, Err(problem))),
            Ok(judgement) => {
                let version = judgement.loaded.and_then(|loaded| loaded.collectives_version);
                let version = version.as_deref().unwrap_or("none");
                self.all_reduce(SUBJECT, &library, |ranks| {
                    format!(
                        "{} (version {version}) is bound, and ran an all-reduce on {ranks} ranks",
                        library.label
                    )
                })
            }
        }
    }

    pub fn tracing(&self) -> Result<Finding> {
        const SUBJECT: &str = "tracing";
        let folder = self.folder(SUBJECT);
        let job = JobSpec::single(self.platform, None, Workload::ProbeTracer, &folder, DEADLINE);
        let (judgement, finished) = judge::run(self.launcher, &job)?;
        let source = passed(judgement).and_then(|judgement| match judgement.untraced {
            Some(reason) => Err(format!("ddp will have no verdict: {reason}")),
            None => Ok(judge::rows::read_trace(&finished.job, 0)?.source),
        });
        Ok(match source.map(|source| format!("the collector attaches, through {source}")) {
            Ok(text) if self.platform.is_hardware() && text.contains("hook") => Finding::warning(
                SUBJECT,
                text + "; rocprofiler-sdk, which Kineto uses, will not be tested",
            ),
            outcome => Finding::new(SUBJECT, outcome),
        })
    }
}
