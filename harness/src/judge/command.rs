//! Judges a program that writes no journal: by its exit status, and by what the loader bound it to.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use streamgate_workloads::{
    identity::{Binding, Loaded, sha256},
    journal::Signature,
};

use super::{Problem, last_words};
use crate::launch::{Cause, Ending, Finished, Launch};

/// By this status a program says that it has no verdict, as it would to `git bisect run`.
const NO_VERDICT: i32 = 125;

/// The file and the symbol in a line of `LD_DEBUG=bindings`, unless a library binds to itself.
fn binding(line: &str) -> Option<(&str, &str)> {
    let (user, rest) = line.split_once("binding file ")?.1.split_once(" to /")?;
    let (file, rest) = line[line.len() - rest.len() - 1..].rsplit_once("]: ")?;
    let file = file.rsplit_once(" [")?.0;
    let symbol = rest.split_once('`')?.1.split_once('\'')?.0;
    (user.rsplit_once(" [")?.0 != file).then_some((file, symbol))
}

/// Reads the loader's logs, one for each process that the program started.
pub fn loaded(logs: &Path) -> Loaded {
    let mut found: [BTreeMap<PathBuf, Vec<String>>; 2] = Default::default();
    let files = fs::read_dir(logs)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| File::open(entry.path()).ok());
    for line in files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok)) {
        let line = String::from_utf8_lossy(&line);
        let Some((file, symbol)) =
            binding(&line).filter(|(file, _)| !file.contains("libstreamgate-"))
        else {
            continue;
        };
        let role = match symbol {
            "hipMalloc"
            | "hipInit"
            | "hipStreamCreateWithFlags"
            | "hipGetDeviceCount"
            | "cuInit"
            | "cuGetProcAddress"
            | "cuGetProcAddress_v2" => 0,
            _ if symbol.starts_with("ncclComm") || symbol == "ncclAllReduce" => 1,
            _ => continue,
        };
        let symbols =
            found[role].entry(fs::canonicalize(file).unwrap_or_else(|_| file.into())).or_default();
        if !symbols.iter().any(|known| known == symbol) {
            symbols.push(symbol.into());
        }
    }
    let hashed = |(path, symbols): (PathBuf, _)| Binding {
        sha256: sha256(&path).unwrap_or_default(),
        path,
        symbols,
    };
    let [runtime, collectives] = found.map(|files| files.into_iter().map(hashed).collect());
    Loaded { runtime, collectives, ..Loaded::default() }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_is_read_unless_a_library_binds_to_itself() {
        let line = |user| {
            format!(
                "  7:\tbinding file {user} [0] to /a b/librccl.so [0]: normal symbol `ncclAllReduce' [V1]"
            )
        };
        assert_eq!(binding(&line("./app")), Some(("/a b/librccl.so", "ncclAllReduce")));
        assert_eq!(binding(&line("/a b/librccl.so")), None);
        assert_eq!(binding("  7:\tcalling init: /lib/libc.so.6"), None);
    }
}
