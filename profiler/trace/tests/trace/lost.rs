//! Tests that work which had ended is reported as lost, and work that a capture window cut off is not.

use streamgate_trace::*;

use crate::support::{COMM, INPUT, Run, found, set_row};

fn messages(trace: &Trace, severity: Severity) -> Vec<String> {
    let findings = check(trace, Options::default()).findings.into_iter();
    let lost = findings.filter(|one| (one.check, one.severity) == (Check::LostWork, severity));
    lost.map(|finding| finding.message).collect()
}

fn is_lost(trace: &Trace) -> bool {
    !messages(trace, Severity::Warning).is_empty()
}

fn without_streams(mut trace: Trace) -> Trace {
    trace.calls.iter_mut().for_each(|call| call.stream = None);
    trace
}

#[test]
fn work_is_lost_at_the_start_and_in_the_middle_and_cut_off_at_the_end() {
    for (removed, lost) in [
        (0..0, None),
        (0..2, Some("1 kernel launch and 1 copy")),
        (7..9, Some("2 kernel launches")),
        (12..15, None),
    ] {
        let mut trace = Run::ddp(3).trace;
        trace.gpu.drain(removed.clone());
        for trace in [trace.clone(), without_streams(trace)] {
            let warnings = messages(&trace, Severity::Warning);
            assert_eq!(warnings.len(), lost.iter().len(), "{removed:?}");
            assert!(lost.is_none_or(|words| warnings[0].contains(words)), "{warnings:?}");
            assert_eq!(messages(&trace, Severity::Note).len(), usize::from(removed.end == 15));
        }
    }
}

#[test]
fn work_at_the_end_is_lost_only_if_a_synchronize_waited_for_it() {
    for (call, stream, expected) in [
        ("hipDeviceSynchronize", None, true),
        ("cuCtxSynchronize", None, true),
        ("hipStreamSynchronize", Some(COMM), true),
        ("hipStreamSynchronize", Some(INPUT), false),
        ("hipStreamSynchronize", None, false),
        ("hipStreamQuery", Some(COMM), false),
    ] {
        let mut run = Run::ddp(2);
        run.trace.gpu.pop();
        run.call(call, 0);
        run.trace.calls.last_mut().unwrap().stream = stream;
        assert_eq!(is_lost(&run.trace), expected, "{call} {stream:?}");
    }
    for (awaited, expected) in [(0xe0, true), (0xe1, false)] {
        let mut run = Run::ddp(2);
        run.trace.gpu.pop();
        for (call, event) in [("hipEventRecord", 0xe0), ("hipEventSynchronize", awaited)] {
            run.call(call, COMM);
            run.trace.calls.last_mut().unwrap().event = Some(event);
        }
        assert_eq!(is_lost(&run.trace), expected);
    }
}

#[test]
fn a_trace_with_no_work_at_all_has_lost_it_unless_rocprofv3_was_not_asked_for_it() {
    let mut run = Run::ddp(1);
    run.trace.gpu.clear();
    run.call("hipDeviceSynchronize", 0);
    assert!(is_lost(&run.trace));
    assert!(!is_lost(&Trace { format: Format::Rocprofv3Csv, ..run.trace }));
}

#[test]
fn later_work_on_another_stream_or_before_the_window_shows_nothing() {
    let mut trace = Run::ddp(3).trace;
    trace.gpu.drain(12..14);
    assert!(!is_lost(&trace) && !is_lost(&without_streams(trace)));
    let mut trace = Run::ddp(3).trace;
    trace.calls.drain(..4);
    assert!(!is_lost(&trace));
}

#[test]
fn a_collective_may_still_run_although_its_launch_function_has_later_work_elsewhere() {
    for (function, expected) in [("cuLaunchKernelEx", false), ("cudaLaunchKernel", true)] {
        let mut run = Run::new();
        run.work(GpuKind::Kernel, "ncclDevKernel_AllReduce", COMM, None);
        run.call(function, COMM);
        run.work(GpuKind::Kernel, "gemm", INPUT, None);
        set_row(&mut run.trace.gpu[0], 1);
        run.trace.calls.remove(0);
        run.trace.calls[1].name = function.into();
        assert_eq!(is_lost(&without_streams(run.trace)), expected, "{function}");
    }
}

#[test]
fn launches_into_a_graph_capture_and_inside_another_launch_need_no_work() {
    for (around, expected) in [
        (["hipStreamBeginCapture", "hipStreamEndCapture"], false),
        (["hipStreamQuery", "hipStreamEndCapture"], false),
        (["hipStreamEndCapture", "hipStreamQuery"], true),
    ] {
        let mut run = Run::new();
        for call in [around[0], "hipLaunchKernel", around[1]] {
            run.call(call, INPUT);
        }
        run.work(GpuKind::Kernel, "k", INPUT, None);
        assert_eq!(is_lost(&run.trace), expected, "{around:?}");
    }
    for owner in [1, 2] {
        let mut run = Run::new();
        run.call("cudaLaunchKernel", 0);
        (0..2).for_each(|_| run.work(GpuKind::Kernel, "k", 0, None));
        run.trace.calls[0].span.end = run.trace.calls[1].span.end + 1;
        run.trace.gpu[0].correlation = owner;
        assert!(!is_lost(&run.trace));
    }
}

#[test]
fn a_memset_that_returns_at_once_queued_nothing() {
    for (nanoseconds, expected) in [(200, false), (4_000, true)] {
        let mut run = Run::new();
        run.call("cudaMemsetAsync", 0);
        run.trace.calls[0].span.end += nanoseconds;
        run.work(GpuKind::Kernel, "k", 0, None);
        assert_eq!(is_lost(&run.trace), expected);
    }
}

#[test]
fn work_under_a_wrong_id_is_a_bad_correlation_and_is_not_lost() {
    for id in [0, 4] {
        let mut trace = Trace { format: Format::Kineto, ..Run::ddp(3).trace };
        trace.gpu[2].correlation = id;
        let warnings = found(&check(&trace, Options::default()), Severity::Warning);
        assert!(warnings.contains(&Check::BadCorrelation) && !is_lost(&trace), "{warnings:?}");
        trace.gpu.remove(7);
        assert!(is_lost(&trace));
    }
    assert_eq!(found(&check(&Run::ddp(3).trace, Options::default()), Severity::Warning), []);
}

/// One launch for each word. A word in capitals is an eager kernel, `-` a synchronize, and any other
/// word a graph replay with a node for each letter.
fn replays(words: &str) -> Trace {
    let mut run = Run::new();
    for word in words.split(' ') {
        match word {
            "-" => _ = run.call("hipDeviceSynchronize", 0),
            _ if word.starts_with(char::is_uppercase) => run.work(GpuKind::Kernel, word, 0, None),
            _ => {
                let correlation = run.call("hipGraphLaunch", 0);
                let launch = run.trace.calls.last().unwrap().span.end;
                for (start, node) in (launch..).zip(word.chars()) {
                    let (name, span) = (node.to_string().into(), Span { start, end: start + 1 });
                    run.trace.gpu.push(GpuEvent { name, correlation, span, ..GpuEvent::default() });
                }
            }
        }
    }
    run.trace.gpu.iter_mut().for_each(|event| set_row(event, 0));
    run.trace
}

#[test]
fn a_replay_is_short_only_beside_a_fuller_one_of_the_same_graph() {
    for (words, expected) in [
        ("abc abc abc", false),
        ("bc abc abc", true),
        ("abc ac abc", true),
        ("abc  abc", true),
        ("aaa aa aaa", true),
        ("abc abc ac", true),
        ("abc abc ab", false),
        ("abc abc ab -", true),
        ("abc xy abc", false),
        ("abc ab abc ab abc ab -", false),
        ("A abc A abc A ab B", false),
        ("A abc A ab A abc B", true),
    ] {
        assert_eq!(is_lost(&replays(words)), expected, "{words}");
    }
    let message = &messages(&replays("abc ac abc"), Severity::Warning)[0];
    assert!(message.contains("has 2 of 3, and lacks `b`"), "{message}");
}
