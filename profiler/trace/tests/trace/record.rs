//! Tests of the checks against a launch record. Each check reports its fault, and none reports
//! anything in a correct trace.

use streamgate_trace::{Check::*, *};

use crate::support::{COMM, Run, STEP, number, set_row};

fn errors_after(change: impl FnOnce(&mut Vec<GpuEvent>)) -> Vec<Check> {
    let mut run = Run::ddp(3);
    change(&mut run.trace.gpu);
    run.checks()
}

/// Adds a second GPU event for the launch of `events[index]`, just after the first.
fn repeat_event(events: &mut Vec<GpuEvent>, index: usize) {
    let start = events[index].span.end;
    events.push(GpuEvent { span: Span { start, end: start + STEP / 4 }, ..events[index].clone() });
}

fn renumber(events: &mut [GpuEvent], to: impl Fn(i64) -> i64) {
    events.iter_mut().for_each(|event| set_row(event, to(number(event))));
}

#[test]
fn a_right_trace_has_no_findings_and_exact_placements() {
    let run = Run::ddp(3);
    let report = run.report();
    assert_eq!(report.findings, []);
    let table: Vec<_> = (report.placements.iter())
        .map(|placed| {
            (
                placed.stream.as_str(),
                placed.issued,
                placed.found.iter().map(|(row, n)| (row.number.number().unwrap(), *n)).collect(),
            )
        })
        .collect();
    assert_eq!(
        table,
        [
            ("input", 3, vec![(1, 3)]),
            ("input", 3, vec![(1, 3)]),
            ("compute", 6, vec![(0, 6)]),
            ("comm", 3, vec![(2, 3)])
        ]
    );
}

#[test]
fn each_fault_raises_its_own_check() {
    assert_eq!(errors_after(|events| drop(events.remove(2))), [MissingWork]);
    assert_eq!(errors_after(|events| drop(events.remove(4))), [MissingWork]);
    assert_eq!(errors_after(|events| repeat_event(events, 2)), [ExtraWork]);
    assert_eq!(errors_after(|events| renumber(events, |row| row.min(1))), [SharedRow]);
    assert_eq!(errors_after(|events| set_row(&mut events[2], 3)), [SplitStream]);
    assert_eq!(errors_after(|events| set_row(&mut events[4], 0)), [SplitStream]);
    assert_eq!(errors_after(|events| set_row(&mut events[0], 0)), [MisplacedCopy]);
    assert_eq!(errors_after(|events| renumber(events, |row| row + 1)), [RowNumber]);
    assert_eq!(errors_after(|events| renumber(events, |row| row * 5)), [RowNumber]);
}

#[test]
fn lost_records_and_empty_evidence_are_findings() {
    let mut run = Run::ddp(1);
    run.trace.dropped = 2;
    assert_eq!(run.checks(), [DroppedRecords]);
    assert_eq!(errors_after(Vec::clear), [MissingWork]);
    assert_eq!(Run::new().checks(), [MissingWork]);
}

#[test]
fn both_controls_fail() {
    let mut run = Run::ddp(2);
    assert_eq!(Attribution::control_for(&run.trace), Attribution::ByQueue);
    run.rows(Attribution::ByQueue);
    assert_eq!(run.checks(), [MisplacedCopy, RowNumber]);

    run.trace.gpu.iter_mut().for_each(|event| event.queue = None);
    assert_eq!(Attribution::control_for(&run.trace), Attribution::Folded);
    run.rows(Attribution::Folded);
    assert_eq!(run.checks(), [SharedRow, MisplacedCopy, RowNumber]);
}

#[test]
fn a_split_copy_counts_once() {
    assert_eq!(errors_after(|events| repeat_event(events, 0)), []);
}

#[test]
fn work_inside_a_collective_call_belongs_to_that_call() {
    let mut run = Run::ddp(1);
    run.collective(&[(GpuKind::Memset, 0xdead), (GpuKind::Kernel, COMM), (GpuKind::Kernel, COMM)]);
    run.collective(&[(GpuKind::Copy, COMM)]);
    run.rows(Attribution::ByStream);
    assert_eq!(run.checks(), []);

    run.collective(&[(GpuKind::Kernel, COMM), (GpuKind::Kernel, 0)]);
    run.rows(Attribution::ByStream);
    assert_eq!(run.checks(), [SplitStream]);
}

#[test]
fn streams_with_the_same_kernel_are_told_apart_by_count() {
    let mut run = Run::new();
    for (stream, handle) in [("a", 0xa0), ("b", 0xb0), ("b", 0xb0), ("c", 0xc0)] {
        run.kernel(stream, handle, "same", 1);
    }
    run.rows(Attribution::ByStream);
    assert_eq!(run.checks(), []);
    run.rows(Attribution::ByQueue);
    assert_eq!(run.checks(), [SharedRow]);
}

#[test]
fn another_profilers_row_numbers_are_not_judged() {
    let mut run = Run::ddp(2);
    renumber(&mut run.trace.gpu, |row| 20 - 3 * row);
    assert_eq!(run.checks(), [RowNumber]);
    run.trace.format = Format::Kineto;
    assert_eq!(run.checks(), []);
}

#[test]
fn a_tag_notices_two_streams_trading_identical_kernels() {
    let mut run = Run::new();
    for (stream, handle) in [("a", 0xa0), ("b", 0xb0)].repeat(3) {
        run.record.add(stream, false, WorkKind::Kernel, "library work");
        run.annotated(stream, &[(GpuKind::Kernel, handle)]);
    }
    run.record.streams.iter_mut().for_each(|stream| stream.tag = Some(stream.name.clone()));
    run.rows(Attribution::ByStream);
    assert_eq!(run.checks(), []);
    set_row(&mut run.trace.gpu[0], 2);
    set_row(&mut run.trace.gpu[1], 1);
    assert_eq!(run.checks(), [SplitStream]);
}

#[test]
fn a_range_owns_all_its_work_but_that_of_a_collective_inside_it() {
    let mut run = Run::new();
    run.record.add("compute", true, WorkKind::Range, "step");
    run.annotated("step", &[(GpuKind::Kernel, 0), (GpuKind::Copy, 0), (GpuKind::Kernel, 0)]);
    run.collective(&[(GpuKind::Kernel, COMM)]);
    run.trace.annotations[0].span.end = run.trace.annotations[1].span.end + 1;
    run.rows(Attribution::ByStream);
    assert_eq!(run.checks(), []);
    set_row(&mut run.trace.gpu[1], 1);
    assert_eq!(run.checks(), [MisplacedCopy]);
    run.trace.gpu.drain(1..3);
    assert_eq!(run.checks(), [MissingWork]);
}

#[test]
fn a_graphs_side_branch_counts_for_its_stream_unless_it_lies_on_anothers_row() {
    let mut run = Run::new();
    run.kernel("a", 0xa0, "node", 1);
    run.kernel("b", 0xb0, "other", 1);
    run.record.add("a", false, WorkKind::Kernel, "node");
    run.trace.calls[0].name = "hipGraphLaunch".into();
    run.trace.gpu.push(run.trace.gpu[0].clone());
    assert_eq!((run.rows(Attribution::ByStream), run.checks()), (vec![1, 3, 2], vec![]));
    let mut joined = run.trace.clone();
    join_branches(&mut joined);
    assert!(joined.gpu.iter().map(number).eq([1, 3, 1]));
    set_row(&mut run.trace.gpu[1], 2);
    assert_eq!(run.checks(), [SplitStream]);
    join_branches(&mut run.trace);
    assert!(run.trace.gpu.iter().map(number).eq([1, 2, 2]));
}
