//! Tests that the simulator answers a C program as real HIP was measured to answer it.

use std::{os::unix::process::ExitStatusExt, path::Path, process::Command};

use crate::support::{FIXTURES, Sandbox};

/// A question, and the answers of HIP 6.3 and of HIP 7.2.
const ANSWERS: [(&str, [&str; 2]); 16] = [
    ("destroy-blocks", ["1", "1"]),
    ("handle-is-reused", ["1", "1"]),
    ("fourth-stream-overtakes", ["1", "1"]),
    ("fifth-stream-overtakes", ["0", "0"]),
    ("blocking-stream-overtakes-null", ["0", "0"]),
    ("non-blocking-stream-overtakes-null", ["1", "1"]),
    ("launch-from-another-device", ["400", "400"]),
    ("wait-for-stop-event-holds", ["1", "1"]),
    ("wait-holds-once-recorded-stream-is-gone", ["0", "0"]),
    ("stale-record", ["709", "signal 11"]),
    ("stale-query", ["709", "signal 11"]),
    ("stale-copy", ["709", "signal 11"]),
    ("stale-synchronize", ["709", "0"]),
    ("stale-destroy", ["709", "0"]),
    ("stale-wait", ["400", "0"]),
    ("stale-launch", ["1", "709"]),
];

#[test]
fn both_releases_behave_as_measured() {
    let sandbox = Sandbox::new();
    let code = Path::new(FIXTURES).join("../../../gpu/kernels/objects/kernels.hipfb");
    for (index, major) in [6, 7].into_iter().enumerate() {
        let hip = sandbox.unpacked(&format!("sim-{major}")).join(format!("libamdhip64.so.{major}"));
        sandbox.cc(&Path::new(FIXTURES).join("runtime_probe.c"), "", Some(&hip), "probe");
        for (question, answers) in ANSWERS {
            let output = Command::new(sandbox.path("probe"))
                .arg(&code)
                .arg(question)
                .current_dir(sandbox.path(""))
                .output()
                .unwrap();
            let answer = output.status.signal().map_or_else(
                || String::from_utf8(output.stdout).unwrap(),
                |signal| format!("signal {signal}"),
            );
            assert_eq!(answer, answers[index], "HIP {major}: {question}");
        }
    }
}
