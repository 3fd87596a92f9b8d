//! Judges a program that writes no journal: by its exit status, and by what the loader bound it to.

use streamgate_workloads::{identity::Loaded, journal::Signature};

use super::{judgement::Problem, loader_logs};
use crate::launch::{EndReason, FinishedJob, JobSpec, ProcessEnd, quote_last_line};

/// The exit status with which a program reports that it has no verdict, as for `git bisect run`.
const NO_VERDICT: i32 = 125;

/// The GPU libraries that the program used. A version is known if the file is the probed one.
pub fn loaded(spec: &JobSpec<'_>, finished: &FinishedJob) -> Loaded {
    let (loaded, probed) = (loader_logs::loaded(&finished.loader_logs), &spec.platform.loaded);
    let [used, known] = [&loaded, probed].map(|all| all.runtime.iter().map(|file| &file.sha256));
    let runtime_version = probed.runtime_version.clone().filter(|_| used.eq(known));
    let used = || loaded.collectives.iter().map(|file| &file.sha256);
    let library = spec.swap.library.filter(|library| used().eq([&library.sha256]));
    let collectives_version = library.and_then(|library| library.version.clone());
    Loaded { runtime_version, collectives_version, ..loaded }
}

/// Why the program did not test the stack, if it did not.
pub fn wrong_swap(spec: &JobSpec<'_>, loaded: &Loaded) -> Option<String> {
    let runtime = spec.swap.runtime_library();
    let wrong = [(runtime, &loaded.runtime), (spec.swap.library, &loaded.collectives)]
        .into_iter()
        .find_map(|(wanted, bindings)| {
            let wanted = wanted?;
            match bindings.iter().find(|binding| binding.sha256 != wanted.sha256) {
                Some(other) => Some(format!(
                    "{} is bound to {}, not to {}",
                    other.symbols[0],
                    other.path.display(),
                    wanted.label
                )),
                None => bindings
                    .is_empty()
                    .then(|| format!("the command made no use of {}", wanted.label)),
            }
        });
    wrong.or_else(|| {
        loaded.runtime.is_empty().then(|| "the command made no use of a GPU runtime".into())
    })
}

/// Returns the reason why the job does not pass, or `None` if it passes.
pub fn problem(spec: &JobSpec<'_>, finished: &FinishedJob) -> Option<Problem> {
    let process = &finished.processes[0];
    let describe = |how: String| format!("the command {how}{}", quote_last_line(&process.log));
    let fail = |signature: Signature, how| Some(Problem::Fail(signature.into(), describe(how)));
    match process.end {
        _ if finished.reason == EndReason::Deadline => fail(
            Signature::Hang,
            format!(
                "was still running after {} (see --timeout)",
                humantime::format_duration(spec.deadline)
            ),
        ),
        ProcessEnd::Exited(0) => None,
        ProcessEnd::Exited(NO_VERDICT) => {
            Some(Problem::NoVerdict(describe(format!("exited with status {NO_VERDICT}"))))
        }
        ProcessEnd::Exited(code) => fail(Signature::Crash, format!("exited with status {code}")),
        ProcessEnd::Signalled(signal) if !process.end.is_external_signal() => {
            fail(Signature::Crash, format!("died of {signal}"))
        }
        _ => Some(Problem::NoVerdict(describe("was ended from outside".into()))),
    }
}
