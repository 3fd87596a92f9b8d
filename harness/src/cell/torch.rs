//! `torch-ddp` and `torch-streams`: real PyTorch, whose own profiler is what is judged.

use std::path::Path;

use streamgate_reports::{Cell, Outcome, version_key};
use streamgate_trace::Check;
use streamgate_workloads::{TorchCase, Workload};

use super::Trial;
use crate::{
    error::Result,
    input,
    judge::{Judgement, Problem},
    launch::Launch,
    output::Output,
    target::Target,
};

/// The script stops once it has reported its libraries.
const PROBE: (&str, &str) = ("STREAMGATE_TORCH_PROBE", "1");
/// The script skips the case if PyTorch is built for another major version of HIP than this.
const HIP_MAJOR: &str = "STREAMGATE_TORCH_HIP";

const NULL_STREAM_ON_KINETO: &str = "Kineto for ROCm is known to do this: it cannot name the null \
    stream, so it leaves that stream's copy-engine copies on row 0 and files its kernels by \
    hardware queue, from row 1 (backfillAsyncStreams in RocmStreamQueue.h)";

impl Trial<'_> {
    /// Why PyTorch cannot run on this stack.
    pub(super) fn torch_obstacle(&self) -> Option<&'static str> {
        // The virtual device runs none of PyTorch's kernels, so it is used only on request.
        let is_requested =
            self.platform.runtime.target == Target::Virtual && self.tuning.python.is_some();
        if !self.platform.is_hardware() && !is_requested {
            Some("PyTorch needs a real GPU")
        } else if self.issues_collectives() && self.library.variant.is_some() {
            Some("a reference variant has too little of nccl.h for PyTorch")
        } else {
            None
        }
    }

    /// PyTorch brings its own libraries, and keeps all that the user did not name.
    pub(super) fn torch(
        &self,
        case: TorchCase,
        folder: &Path,
        cell: &mut Cell,
        output: &mut Output,
    ) -> Result<(Judgement, Option<Cell>)> {
        let skip = |reason: &str| Ok((Problem::Skip(reason.into()).into(), None));
        if let Some(reason) = self.torch_obstacle() {
            return skip(reason);
        }
        let Some(python) = self.tuning.python.clone().or_else(|| input::program("python3").ok())
        else {
            return skip("there is no python3; name one that has PyTorch with --python");
        };
        let library = Some(self.library).filter(|_| self.issues_collectives());
        let hip_major = if self.names_runtime() {
            let version = self.platform.loaded.runtime_version.as_deref();
            version.and_then(|version| Some(version_key(version).first()?.to_string()))
        } else {
            library.and_then(|library| library.hip_major())
        };
        let env: Vec<_> = hip_major.iter().map(|major| (HIP_MAJOR, major.as_str())).collect();
        let shape = self.tuning.shape(self.platform.is_hardware());
        let launch = Launch {
            library,
            holds_runtime: self.names_runtime(),
            python: Some(&python),
            env: &env,
            ..self.plan(Workload::Torch(case, shape), shape.reduced_bytes(), folder)
        };

        // A librccl would bring in the HIP of its own tree, so PyTorch's is found and loaded first.
        let mut own_runtime = None;
        if hip_major.is_some() && !self.names_runtime() {
            let probe = self.probe_torch(&launch)?;
            if probe.outcome != Outcome::Pass {
                return Ok((probe, None));
            }
            own_runtime =
                probe.loaded.and_then(|loaded| Some(loaded.runtime.first()?.path.clone()));
        }
        let launch = Launch { own_runtime: own_runtime.as_deref(), ..launch };
        let (mut judgement, mut control) = self.rows(&launch, cell, output)?;

        if self.platform.runtime.target != Target::Cuda && splits_only_the_null_stream(&judgement) {
            judgement.detail = format!("{}. {NULL_STREAM_ON_KINETO}", judgement.detail);
        }
        if judgement.outcome != Outcome::Skip {
            let Cell { runtime, rccl, .. } = self.labelled();
            for cell in [cell].into_iter().chain(&mut control) {
                (cell.runtime, cell.rccl) = (runtime.clone(), rccl.clone());
            }
        }
        Ok((judgement, control))
    }

    /// Starts one rank of the job with nothing swapped, to learn what PyTorch loads by itself.
    fn probe_torch(&self, job: &Launch<'_>) -> Result<Judgement> {
        let (folder, env) = (job.folder.join("probe"), [job.env, &[PROBE]].concat());
        let probe = Launch {
            holds_runtime: false,
            python: job.python,
            env: &env,
            ..Launch::single(self.platform, job.workload.clone(), &folder, job.deadline)
        };
        Ok(self.start(&probe)?.0)
    }
}

/// Whether the null stream, which the script calls `compute`, is the only one with copies astray on row 0.
fn splits_only_the_null_stream(judgement: &Judgement) -> bool {
    judgement.signature == Some(Check::MisplacedCopy.to_string())
        && judgement.detail.contains("inside `compute` are on row 0 ")
        && judgement.detail.matches("` are on row 0 ").count() == 1
}
