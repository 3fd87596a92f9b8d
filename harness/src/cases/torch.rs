//! `torch-ddp` and `torch-streams`: real PyTorch, whose own profiler is what is judged.

use streamgate_reports::{Level, version_key};
use streamgate_trace::Check;
use streamgate_workloads::{TorchCase, Workload};

use super::ddp;
use crate::{
    cell::{Case, CellRun, Control, JobRunner, Layout, LibraryUse, Needs, Work},
    error::Result,
    input,
    judge::{Judgement, Problem, Signature},
    launch::JobSpec,
    options::RunOptions,
    stack::{Client, Swap},
    target::Target,
};

/// With this variable, the script stops once it has reported its libraries.
const PROBE: (&str, &str) = ("STREAMGATE_TORCH_PROBE", "1");
/// The script skips the case if PyTorch is built for another major version of HIP than this names.
const HIP_MAJOR: &str = "STREAMGATE_TORCH_HIP";

const NULL_STREAM_ON_KINETO: &str = "Kineto for ROCm is known to do this: it cannot name the null \
    stream, so it leaves that stream's copy-engine copies on row 0 and files its kernels by \
    hardware queue, from row 1 (backfillAsyncStreams in RocmStreamQueue.h)";

pub fn cases(options: &RunOptions) -> Vec<Case> {
    let case = |name: &str, description: &str, script, layout, library| Case {
        name: name.into(),
        description: description.into(),
        needs: Needs { layout, client: Client::PyTorch, library },
        level: Some(Level::Promised),
        control: Control::WrongRows(&Check::GROUPING),
        work: Work::jobs(move |run| run_script(script, run)),
    };
    vec![
        case(
            "torch-ddp",
            "PyTorch DDP under torch.profiler: Kineto groups the work by stream",
            TorchCase::Ddp,
            ddp::layout(options),
            LibraryUse::Collectives,
        ),
        case(
            "torch-streams",
            "Nine PyTorch streams with copies: Kineto gives each its own row",
            TorchCase::Streams,
            Layout::ONE_RANK,
            LibraryUse::None,
        ),
    ]
}

fn run_script(script: TorchCase, run: &mut CellRun<'_>) -> Result<Judgement> {
    let (runner, platform) = (run.runner, run.runner.stack.platform);
    let Some(python) = runner.options.python.clone().or_else(|| input::program("python3").ok())
    else {
        let reason = "there is no python3; name one that has PyTorch with --python";
        return Ok(Problem::Skip(reason.into()).into());
    };
    let swap =
        if runner.issues_collectives() { runner.swap() } else { runner.swap().without_library() };
    let hip_major = if swap.replaces_runtime {
        let version = platform.loaded.runtime_version.as_deref();
        version.and_then(|version| Some(version_key(version).first()?.to_string()))
    } else {
        swap.library.and_then(|library| library.hip_major())
    };
    let env: Vec<_> = hip_major.iter().map(|major| (HIP_MAJOR, major.as_str())).collect();
    let shape = ddp::shape(&runner);
    let job = JobSpec {
        swap,
        python: Some(&python),
        env: &env,
        ..runner.job(Workload::Torch(script, shape), shape.reduced_bytes(), run.folder)
    };

    // A librccl would bring in the HIP of its own tree, so PyTorch's HIP is found and loaded first.
    let mut own_runtime = None;
    if hip_major.is_some() && !swap.replaces_runtime {
        let probe = probe_own_libraries(&runner, &job)?;
        if !probe.is_pass() {
            return Ok(probe);
        }
        own_runtime = probe.loaded.and_then(|loaded| Some(loaded.runtime.first()?.path.clone()));
    }
    let swap = Swap { own_runtime: own_runtime.as_deref(), ..swap };
    let mut judgement = run.judge_with_rows(&JobSpec { swap, ..job })?;
    if platform.runtime.target != Target::Cuda && splits_only_the_null_stream(&judgement) {
        judgement.detail = format!("{}. {NULL_STREAM_ON_KINETO}", judgement.detail);
    }
    Ok(judgement)
}

/// Starts one rank of `job` with no collective library, to learn what PyTorch loads by itself.
fn probe_own_libraries(runner: &JobRunner<'_>, job: &JobSpec<'_>) -> Result<Judgement> {
    let (folder, env) = (job.folder.join("probe"), [job.env, &[PROBE]].concat());
    runner.judge(&JobSpec {
        swap: job.swap.without_library(),
        python: job.python,
        env: &env,
        ..JobSpec::single(job.platform, None, job.workload.clone(), &folder, job.deadline)
    })
}

/// Whether the null stream, which the script calls `compute`, is the only one with misplaced copies on row 0.
fn splits_only_the_null_stream(judgement: &Judgement) -> bool {
    let detail = judgement.detail.replace("` is on row 0 ", "` are on row 0 ");
    judgement.signature == Some(Signature::Trace(Check::MisplacedCopy))
        && detail.contains("inside `compute` are on row 0 ")
        && detail.matches("` are on row 0 ").count() == 1
}
