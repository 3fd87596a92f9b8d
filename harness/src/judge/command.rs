//! Judges a program that writes no journal: by its exit status, and by what the loader bound it to.

use streamgate_workloads::{identity::Loaded, journal::Signature};

use super::{Problem, last_words};
use crate::launch::{Cause, Ending, Finished, Launch};

/// By this status a program says that it has no verdict, as it would to `git bisect run`.
const NO_VERDICT: i32 = 125;

/// Why the program did not test the stack, if it did not.
pub fn unproved(launch: &Launch<'_>, loaded: &Loaded) -> Option<String> {
    let runtime = launch.platform.runtime.library.as_ref().filter(|_| launch.holds_runtime);
    let wrong = [(runtime, &loaded.runtime), (launch.library, &loaded.collectives)]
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

pub fn problem(launch: &Launch<'_>, finished: &Finished) -> Option<Problem> {
    let process = &finished.processes[0];
    let says = |how: String| format!("the command {how}{}", last_words(&process.log));
    let fail = |signature: Signature, how| Some(Problem::Fail(signature.to_string(), says(how)));
    match process.ending {
        _ if finished.cause == Cause::Deadline => fail(
            Signature::Hang,
            format!(
                "was still running after {} (see --timeout)",
                humantime::format_duration(launch.deadline)
            ),
        ),
        Ending::Exited(0) => None,
        Ending::Exited(NO_VERDICT) => {
            Some(Problem::NoVerdict(says(format!("exited with status {NO_VERDICT}"))))
        }
        Ending::Exited(code) => fail(Signature::Crash, format!("exited with status {code}")),
        Ending::Signalled(signal) if !process.ending.is_foreign() => {
            fail(Signature::Crash, format!("died of {signal}"))
        }
        _ => Some(Problem::NoVerdict(says("was ended from outside".into()))),
    }
}
