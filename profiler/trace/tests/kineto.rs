//! The file format.

mod support;

use serde_json::Value;
use streamgate_trace::*;
use support::Run;

fn written(trace: &Trace) -> String {
    let mut json = Vec::new();
    trace.write(&mut json).unwrap();
    String::from_utf8(json).unwrap()
}

#[test]
fn a_trace_survives_to_the_nanosecond_with_awkward_names() {
    let mut run = Run::ddp(2);
    run.kernel("compute", 0, "say \"hi\"\\\n<é>", 1);
    run.trace.rank = Some((1, 4));
    run.trace.dropped = 3;
    assert_eq!(Trace::read(written(&run.trace).as_bytes()).unwrap(), run.trace);
}

#[test]
fn events_have_kinetos_fields_and_paired_arrows() {
    let file: Value = serde_json::from_str(&written(&Run::ddp(1).trace)).unwrap();
    let events = file["traceEvents"].as_array().unwrap();
    let first = |category: &str| events.iter().find(|event| event["cat"] == category).unwrap();
    assert_eq!(
        (&first("gpu_memcpy")["tid"], &first("gpu_memcpy")["args"]["stream"]),
        (&1.into(), &1.into())
    );
    assert_eq!(first("cuda_runtime")["args"]["stream"], "0x1000");
    let ids = |phase: &str| {
        events
            .iter()
            .filter(|event| event["ph"] == phase)
            .map(|event| &event["id"])
            .collect::<Vec<_>>()
    };
    assert_eq!((ids("s").len(), ids("s")), (5, ids("f")));
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let good = written(&Run::ddp(1).trace);
    let error = |text: &str| Trace::read(text.as_bytes()).unwrap_err().to_string();
    assert!(error(&good[..good.len() / 2]).contains("EOF"));
    assert!(error(&good.replace("\"schema\": 1", "\"schema\": 9")).contains("schema 9"));
    assert!(error(&good.replace("correlation", "other")).contains("no valid correlation"));
    assert!(error(&good.replace("0.050", "-0.050")).contains("not a time"));
}
