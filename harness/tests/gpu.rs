//! Runs every built-in case on every runtime, each as a test of its own.
//!
//! What this machine cannot run is listed as ignored: nextest would show a skip at run time as a pass.

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};

/// Each runtime's prefix in test names, its `--target`, and its `--rocm` if it needs one.
const RUNTIMES: [(&str, &str, Option<&str>); 4] = [
    ("sim6", "sim", Some("sim:6")),
    ("sim7", "sim", Some("sim:7")),
    ("rocm", "rocm", None),
    ("cuda", "cuda", None),
];

/// The cases that a machine with too few GPUs skips. `--ignored` runs them.
const NEED_SEVERAL_GPUS: [&str; 2] = ["paths/one-process", "paths/eight-ranks"];

fn run(case: &str, target: &str, tree: Option<&str>) -> Result<(), Failed> {
    let out = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let output = Command::new(env!("CARGO_BIN_EXE_streamgate"))
        .args(["run", case, "--target", target])
        .args(tree.into_iter().flat_map(|tree| ["--rocm", tree]))
        .arg("--out")
        .arg(out.path())
        .env("NCCL_SOCKET_IFNAME", "lo")
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    let [summary, progress] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    Err(format!("{}\n{progress}{summary}kept in {}", output.status, out.keep().display()).into())
}

/// Whether PyTorch is installed. The package is not imported, since listing the tests must be
/// quick.
fn has_pytorch() -> bool {
    let script = "import importlib.util as u, sys; sys.exit(not u.find_spec('torch'))";
    Command::new("python3").args(["-c", script]).status().is_ok_and(|status| status.success())
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // On a real GPU the cases run one at a time, since one case's spinning kernel would delay
    // another's.
    if ["rocm", "cuda"].into_iter().any(streamgate::has_target) {
        arguments.test_threads.get_or_insert(1);
    }
    let trials = RUNTIMES.into_iter().flat_map(|(name, target, tree)| {
        streamgate::case_names().into_iter().map(move |case| {
            let ignored = !streamgate::has_target(target)
                || (case.starts_with("torch-") && !(target != "sim" && has_pytorch()))
                || (NEED_SEVERAL_GPUS.contains(&&*case) && target != "sim")
                || (case == "backend-parity" && target == "cuda");
            Trial::test(format!("{name}::{case}"), move || run(&case, target, tree))
                .with_ignored_flag(ignored)
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
