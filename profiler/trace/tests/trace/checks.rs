//! Tests of the checks that need no launch record. Each check reports its fault, and reports
//! nothing without it.

use streamgate_trace::{Check::*, Severity::*, *};

use crate::support::{Run, STEP, errors, found, number, set_row};

/// Applies `change` to a correct DDP trace, and checks the result.
fn report_after(change: impl FnOnce(&mut Trace)) -> Report {
    let mut trace = Run::ddp(3).trace;
    change(&mut trace);
    check(&trace, Options::default())
}

fn errors_after(change: impl FnOnce(&mut Trace)) -> Vec<Check> {
    found(&report_after(change), Error)
}

#[test]
fn launches_prove_rows_whatever_their_numbers() {
    let report = report_after(|trace| {
        trace.gpu.iter_mut().for_each(|event| set_row(event, 9 - number(event)))
    });
    assert!(
        report.errors().next().is_none()
            && Check::GROUPING.iter().all(|check| report.proved.contains(check))
    );
    assert_eq!(
        errors_after(|trace| trace
            .gpu
            .iter_mut()
            .for_each(|event| set_row(event, number(event).min(1)))),
        [SharedRow]
    );
    assert_eq!(errors_after(|trace| set_row(&mut trace.gpu[2], 7)), [SplitStream]);
    assert_eq!(errors_after(|trace| set_row(&mut trace.gpu[0], 0)), [MisplacedCopy]);
    let on_other_gpu = report_after(|trace| trace.gpu[0].row.device = Label::Number(5));
    assert_eq!(
        [Error, Warning].map(|severity| found(&on_other_gpu, severity)),
        [vec![], vec![MisplacedCopy]]
    );
}

#[test]
fn a_finding_names_what_a_viewer_can_search_for() {
    let report = report_after(|trace| set_row(&mut trace.gpu[0], 0));
    assert_eq!(
        report.findings[0].message,
        "1 copy or memset launched on stream 0x1000 is on row 0 of device 0, but the stream is on row 1 of device 0; \
         see `Memcpy HtoD` on row 0 of device 0, correlation 1, ts 3000000000100.123"
    );
}

#[test]
fn without_stream_arguments_the_rows_are_said_to_be_unproved() {
    let report = report_after(|trace| {
        trace.calls.iter_mut().for_each(|call| call.stream = None);
        trace.gpu.iter_mut().for_each(|event| set_row(event, 0));
    });
    assert!(report.errors().next().is_none() && !report.proved.contains(&SharedRow));
    assert!(
        report
            .findings
            .iter()
            .any(|finding| finding.message.starts_with("the rows were not proved"))
    );
}

#[test]
fn a_row_may_pass_to_another_stream_after_a_destroy_that_names_no_handle() {
    for (between, expected) in
        [("hipStreamDestroy", vec![]), ("hipStreamQuery", vec![SharedRow, SplitStream])]
    {
        let mut run = Run::new();
        [0xa0, 0xb0].into_iter().for_each(|handle| run.work(GpuKind::Kernel, "k", handle, None));
        run.call(between, 0);
        run.work(GpuKind::Kernel, "k", 0xb0, None);
        run.trace.calls[2].stream = None;
        run.trace.gpu.iter_mut().zip([1, 2, 1]).for_each(|(event, row)| set_row(event, row));
        assert_eq!(errors(&run.trace), expected);
        let is_proved = check(&run.trace, Options::default()).proved.contains(&SharedRow);
        assert_eq!(is_proved, !expected.is_empty());
    }
}

#[test]
fn one_launch_with_no_stream_leaves_the_rows_unproved() {
    assert!(!report_after(|trace| trace.calls[0].stream = None).proved.contains(&SharedRow));
}

#[test]
fn a_launch_with_several_kernels_leaves_the_rows_unproved_unless_it_may_have_them() {
    let is_unproved = |call: &str, kernel: &str| {
        let report = report_after(|trace| {
            trace.calls[2].name = call.into();
            (trace.gpu[3].correlation, trace.gpu[3].name) = (3, kernel.into());
        });
        let is_reported = report.findings.iter().any(Finding::is_unproved_work);
        assert_eq!(
            (found(&report, Error), report.proved.contains(&SharedRow)),
            (vec![], !is_reported)
        );
        is_reported
    };
    assert!(is_unproved("hipLaunchKernel", "matmul"));
    assert!(!is_unproved("hipLaunchKernel", "__amd_rocclr_initHeap"));
    assert!(!is_unproved("hipExtLaunchMultiKernelMultiDevice", "matmul"));
    assert!(!is_unproved("hipGraphLaunch", "matmul"));
}

#[test]
fn fused_ranks_are_joined_by_rank_and_never_guessed() {
    let check_merged = |with_ranks: bool| {
        let (mut first, mut second) = (Run::ddp(2).trace, Run::ddp(2).trace);
        set_row(&mut second.gpu[0], 0);
        for (rank, trace) in (0..).zip([&mut first, &mut second]) {
            let (label, rank) = (
                |base: i64| Label::Number(base + 1000 * i64::from(rank)),
                with_ranks.then_some(rank),
            );
            trace
                .gpu
                .iter_mut()
                .for_each(|event| (event.row.device, event.rank) = (label(0), rank));
            trace
                .calls
                .iter_mut()
                .for_each(|call| (call.thread.device, call.rank) = (label(99), rank));
        }
        first.gpu.append(&mut second.gpu);
        first.calls.append(&mut second.calls);
        check(&first, Options::default())
    };
    assert_eq!(found(&check_merged(true), Error), [MisplacedCopy]);
    assert!(
        check_merged(false).errors().next().is_none()
            && !check_merged(false).proved.contains(&SharedRow)
    );
}

#[test]
fn labels_must_group_as_rows_do() {
    assert_eq!(errors_after(|trace| trace.gpu[0].labelled = Some(0)), [RowLabel]);
    assert_eq!(
        errors_after(|trace| trace
            .gpu
            .iter_mut()
            .for_each(|event| event.labelled = Some(number(event) + 7))),
        []
    );
}

#[test]
fn overlap_is_counted_always_and_is_an_error_past_the_tolerance() {
    let overlapping =
        |by: i64| report_after(|trace| trace.gpu[2].span.end = trace.gpu[3].span.start + by);
    assert_eq!(overlapping(0).overlaps, Overlaps::default());
    let tolerated = overlapping(OVERLAP_TOLERANCE);
    assert_eq!(
        (tolerated.overlaps, found(&tolerated, Error)),
        (Overlaps { count: 1, worst_ns: OVERLAP_TOLERANCE }, vec![])
    );
    assert_eq!(found(&overlapping(OVERLAP_TOLERANCE + 1), Error), [Overlap]);
}

#[test]
fn a_host_to_host_copy_may_overlap_its_streams_work_and_no_other_copy_may() {
    let overlapping = |name: &str| {
        errors_after(|trace| {
            trace.gpu[0].name = name.into();
            trace.gpu[0].span.end = trace.gpu[1].span.end;
        })
    };
    for name in ["Memcpy HtoH", "Memcpy HtoH (Pinned -> Pageable)"] {
        assert_eq!(overlapping(name), []);
    }
    assert_eq!(overlapping("Memcpy HtoD"), [Overlap]);
}

#[test]
fn impossible_times_are_errors() {
    assert_eq!(
        errors_after(|trace| trace.gpu[2].span.end = trace.gpu[2].span.start - 1),
        [NegativeDuration]
    );
    assert_eq!(errors_after(|trace| trace.gpu[2].span.end = trace.gpu[2].span.start), []);
    assert_eq!(errors_after(|trace| trace.calls[14].span.start += STEP + 6_000), [BeforeLaunch]);
    assert_eq!(errors_after(|trace| trace.calls[14].span.start += STEP + 1_000), []);
}

#[test]
fn arrows_are_graded_by_their_harm() {
    let arrows = |change: fn(&mut Vec<ArrowEnd>)| {
        let report = report_after(|trace| change(&mut trace.arrows));
        report
            .findings
            .iter()
            .filter(|finding| finding.check == BrokenArrow)
            .map(|finding| finding.severity)
            .collect::<Vec<_>>()
    };
    assert_eq!(arrows(|_| ()), []);
    assert_eq!(arrows(|ends| _ = ends.pop()), [Note]);
    assert_eq!(arrows(|ends| ends.push(ends[0])), [Warning]);
    assert_eq!(arrows(|ends| ends[1].row = Row::new(0, 8)), [Warning]);
    assert_eq!(arrows(|ends| ends[0].at += 2 * STEP), [Error]);
}

#[test]
fn a_rank_is_missing_unless_it_is_named_or_an_unnamed_trace_can_stand_for_it() {
    let missing = |named: &[u32], unnamed| {
        check_ranks(&named.iter().copied().collect(), unnamed, &(0..3).collect())
            .map(|finding| finding.message)
    };
    assert_eq!([missing(&[0, 1, 2], 0), missing(&[1], 2)], [None, None]);
    assert_eq!(missing(&[1, 7], 0).unwrap(), "of 3 ranks, no trace has GPU work of rank 0 and 2");
    assert_eq!(missing(&[], 2).unwrap(), "there is GPU work of only 2 of 3 ranks");
}
