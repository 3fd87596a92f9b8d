//! Tests of comparing two traces, and of repairing a trace file.

use std::fs;

use streamgate_trace::{Attribution::*, *};

use crate::support::{Run, errors, number, read, set_row, written};

fn changes(a: &Trace, change: impl FnOnce(&mut Trace)) -> Vec<(Change, usize)> {
    let mut b = a.clone();
    change(&mut b);
    diff(a, &b).iter().map(|found| (found.change, found.count)).collect()
}

fn shift_times_and_ids(trace: &mut Trace) {
    for event in &mut trace.gpu {
        (event.span.start, event.span.end, event.correlation) =
            (event.span.start + 7, event.span.end + 7, event.correlation + 50);
    }
    trace.arrows.iter_mut().for_each(|end| end.at += 7);
}

fn repaired(text: &str, rule: Attribution) -> Result<(String, usize), RepairError> {
    let (file, mut out) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    fs::write(&file, text).unwrap();
    let repair = Repair::plan(file.path(), rule)?;
    repair.write(&mut out).unwrap();
    Ok((String::from_utf8(out).unwrap(), repair.moved))
}

/// Writes the trace as Kineto would have, without the `streamgate` object.
fn as_kineto(trace: &Trace) -> String {
    written(trace)
        .lines()
        .filter(|line| !line.starts_with("\"streamgate"))
        .collect::<Vec<_>>()
        .join("\r\n")
}

#[test]
fn diff_ignores_numbers_and_notices_one_event() {
    let trace = Run::ddp(4).trace;
    for prepare in [|_: &mut Trace| (), shift_times_and_ids] {
        let after = |change: fn(&mut Trace)| {
            changes(&trace, |trace| [prepare, change].iter().for_each(|step| step(trace)))
        };
        assert_eq!(
            after(|trace| trace.gpu.iter_mut().for_each(|event| set_row(event, 9 - number(event)))),
            []
        );
        assert_eq!(after(|trace| set_row(&mut trace.gpu[0], 0)), [(Change::Moved, 1)]);
        assert_eq!(after(|trace| _ = trace.gpu.pop()), [(Change::Lost, 1)]);
        assert_eq!(after(|trace| trace.gpu.push(GpuEvent::default())), [(Change::Added, 1)]);
        assert_eq!(after(|trace| _ = trace.arrows.pop()), [(Change::Arrows, 1)]);
        assert_eq!(
            after(|trace| trace
                .gpu
                .iter_mut()
                .for_each(|event| set_row(event, number(event).min(1)))),
            [(Change::Moved, 4)]
        );
    }
}

#[test]
fn within_one_recording_diff_notices_identical_kernels_trading_rows() {
    let mut run = Run::new();
    [0xa0, 0xb0]
        .repeat(3)
        .into_iter()
        .for_each(|handle| run.work(GpuKind::Kernel, "k", handle, None));
    run.rows(ByStream);
    let trade = |trace: &mut Trace| {
        trace.gpu.iter_mut().zip([2, 1]).for_each(|(event, row)| set_row(event, row))
    };
    assert_eq!(changes(&run.trace, trade), [(Change::Moved, 1); 2]);
}

#[test]
fn a_right_trace_is_repaired_to_the_same_bytes() {
    let trace = Run::ddp(2).trace;
    for text in [written(&trace), format!("\u{feff}{}", as_kineto(&trace))] {
        assert_eq!(repaired(&text, ByStream).unwrap(), (text, 0));
    }
}

#[test]
fn a_repair_rewrites_the_row_marks_the_copy_and_changes_nothing_else() {
    let old = include_str!("../fixtures/old_kineto.json");
    let expected = old
        .replace("\"stream 0\"", "\"stream 7\"")
        .replace("\"stream\": 0", "\"stream\": 7, \"placement\": \"attributed\"");
    assert_eq!(repaired(old, ByStream).unwrap(), (expected.clone(), 1));
    assert_eq!(repaired(old, Backfill).unwrap(), (expected, 1));
}

#[test]
fn every_rule_can_be_undone_with_its_arrows() {
    let right = Run::ddp(3).trace;
    for rule in [ByQueue, Folded] {
        let mut wrong = right.clone();
        rule.apply(&mut wrong);
        assert_ne!(errors(&wrong), []);
        for text in [written(&wrong), as_kineto(&wrong)] {
            let fixed = read(repaired(&text, ByStream).unwrap().0).unwrap();
            assert_eq!(diff(&right, &fixed), []);
            assert!(
                check(&fixed, Options::default())
                    .findings
                    .iter()
                    .all(|finding| finding.severity == Severity::Note)
            );
        }
    }
}

#[test]
fn a_repair_without_evidence_is_refused() {
    let mut trace = Run::ddp(1).trace;
    trace.calls.iter_mut().for_each(|call| call.stream = None);
    trace.gpu.iter_mut().for_each(|event| event.queue = None);
    for rule in [ByStream, ByQueue, Backfill] {
        assert!(matches!(repaired(&as_kineto(&trace), rule), Err(RepairError::NoEvidence(_))));
    }
    assert!(matches!(
        repaired(include_str!("../fixtures/rocprofv3.json"), ByStream),
        Err(RepairError::NoEvidence(_))
    ));
}

#[test]
fn diff_pairs_thousands_of_rows_that_hold_the_same_kernel() {
    let mut run = Run::new();
    (0..3000).for_each(|stream| run.work(GpuKind::Kernel, "k", 0x1000 + stream, None));
    run.trace.gpu.iter_mut().zip(1..).for_each(|(event, row)| set_row(event, row));
    assert_eq!(changes(&run.trace, shift_times_and_ids), []);
    let doubled = changes(&run.trace, |trace| {
        shift_times_and_ids(trace);
        trace.gpu.extend_from_within(..);
    });
    assert_eq!(doubled, [(Change::Added, 1); 3000]);
}

#[test]
fn a_repair_spells_an_arrows_row_as_the_file_did() {
    let mut wrong = Run::ddp(2).trace;
    ByQueue.apply(&mut wrong);
    let old_style = (0..9).fold(as_kineto(&wrong), |text, row| {
        text.replace(&format!(r#""tid": {row},"#), &format!(r#""tid": "stream {row}","#))
    });
    let (fixed, moved) = repaired(&old_style, ByStream).unwrap();
    let spelt = |text: &str| text.matches(r#""tid": "stream "#).count();
    assert!(moved > 0 && spelt(&fixed) > 0 && spelt(&fixed) == spelt(&old_style));
}
