//! Every row check fires on its fault, and none fires on a right trace.

mod support;

use streamgate_trace::{Check::*, *};
use support::{COMM, Run};

fn after(change: impl FnOnce(&mut Vec<GpuEvent>)) -> Vec<Check> {
    let mut run = Run::ddp(3);
    change(&mut run.trace.gpu);
    run.checks()
}

fn renumber(events: &mut [GpuEvent], to: impl Fn(u64) -> u64) {
    events.iter_mut().for_each(|event| event.row.number = to(event.row.number));
}

#[test]
fn a_right_trace_has_no_findings_and_exact_placements() {
    let run = Run::ddp(3);
    let report = check_rows(&run.trace, &run.record);
    assert_eq!(report.findings, []);
    let table: Vec<_> = (report.placements.iter())
        .map(|placed| {
            (
                placed.stream.as_str(),
                placed.issued,
                placed.found.iter().map(|(row, n)| (row.number, *n)).collect(),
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
    assert_eq!(after(|events| drop(events.remove(2))), [MissingWork]);
    assert_eq!(after(|events| drop(events.remove(4))), [MissingWork]);
    assert_eq!(after(|events| events.push(events[2].clone())), [ExtraWork]);
    assert_eq!(after(|events| renumber(events, |row| row.min(1))), [SharedRow]);
    assert_eq!(after(|events| events[2].row.number = 3), [SplitStream]);
    assert_eq!(after(|events| events[4].row.number = 0), [SplitStream]);
    assert_eq!(after(|events| events[0].row.number = 0), [MisplacedCopy]);
    assert_eq!(after(|events| renumber(events, |row| row + 1)), [RowNumber]);
    assert_eq!(after(|events| renumber(events, |row| row * 5)), [RowNumber]);
}

#[test]
fn lost_records_and_empty_evidence_are_findings() {
    let mut run = Run::ddp(1);
    run.trace.dropped = 2;
    assert_eq!(run.checks(), [DroppedRecords]);
    assert_eq!(after(Vec::clear), [MissingWork]);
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
    assert_eq!(after(|events| events.push(events[0].clone())), []);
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
    assert_eq!(run.checks(), [ExtraWork]);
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
