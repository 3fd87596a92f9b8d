//! Tests which events and rows a comparison of two traces names.

use streamgate_trace::{
    Attribution::*,
    diff::{Work, compare},
    *,
};

use crate::support::{INPUT, Run, number, set_row};

/// The renumberings and then the differences, without their examples.
fn messages(a: &Trace, b: &Trace) -> Vec<String> {
    let found = compare(a, b);
    let differences = found.differences.iter().map(|found| found.message.split("; see").next());
    let renumbered = found.renumbered.iter().map(|row| row.message.clone());
    renumbered.chain(differences.flatten().map(Into::into)).collect()
}

fn attributed(trace: &Trace, rule: Attribution) -> Trace {
    let mut trace = trace.clone();
    rule.apply(&mut trace);
    trace
}

/// The trace with new row numbers, as the same recording and as another run.
fn with_rows(trace: &Trace, row: impl Fn(usize, i64) -> i64) -> [Trace; 2] {
    [0, 50].map(|shift| {
        let mut trace = Trace { arrows: Vec::new(), format: Format::Kineto, ..trace.clone() };
        for (index, event) in trace.gpu.iter_mut().enumerate() {
            set_row(event, row(index, number(event)));
            event.correlation += shift;
        }
        trace
    })
}

#[test]
fn the_backfill_moves_the_copies_however_many_there_are() {
    for copies in [1, 3, 10] {
        let mut run = Run::new();
        (0..copies).for_each(|_| run.copy("input", INPUT));
        (0..3).for_each(|_| run.kernel("input", INPUT, "scale", 4));
        let [a, b] = [ByQueue, Backfill].map(|rule| attributed(&run.trace, rule));
        let expected = match copies {
            1 => "1 event moved from row 0 to row 4: 1 HtoD copy".into(),
            _ => format!("{copies} events moved from row 0 to row 4: {copies} HtoD copies"),
        };
        assert_eq!(messages(&a, &b), [expected]);
        let is_copy: Vec<_> = a.gpu.iter().map(|event| event.kind == GpuKind::Copy).collect();
        assert_eq!(compare(&a, &b).is_changed, [is_copy.clone(), is_copy]);
    }
}

#[test]
fn a_stream_that_only_copies_is_seen_to_leave_row_0() {
    let mut run = Run::new();
    run.kernel("compute", 0, "matmul", 1);
    run.copy("input", INPUT);
    let [a, b] = [ByQueue, ByStream].map(|rule| attributed(&run.trace, rule));
    let expected = ["row 0 is now row 1: 1 HtoD copy", "row 1 is now row 0: 1 compute kernel"];
    assert_eq!((messages(&a, &b), diff(&a, &b)), (expected.map(Into::into).into(), vec![]));
    assert_eq!(messages(&b, &b), [""; 0]);
}

#[test]
fn of_two_merged_rows_the_one_that_left_its_number_moved() {
    let trace = Run::ddp(4).trace;
    for merged in with_rows(&trace, |_, row| if row == 0 { 2 } else { row }) {
        let expected = "8 events moved from row 0 to row 2: 8 compute kernels";
        assert_eq!(messages(&trace, &merged), [expected]);
    }
}

#[test]
fn a_renumbering_is_told_beside_the_one_event_that_left_its_row() {
    let trace = Run::ddp(4).trace;
    // Event 2 is a kernel of row 0, and in the second case it keeps that number.
    for (row, what) in [(7, "moved from row 0 to row 7"), (0, "stayed on row 0")] {
        for changed in with_rows(&trace, |index, old| if index == 2 { row } else { 2 - old }) {
            let found = messages(&trace, &changed);
            assert_eq!(found.len(), 3, "{found:?}");
            assert_eq!(found[0], "row 0 is now row 2: 7 compute kernels");
            assert!(found[2].starts_with(&format!("1 event {what}")), "{found:?}");
        }
    }
}

#[test]
fn equal_rows_that_only_start_in_another_order_are_not_renumbered() {
    let mut run = Run::new();
    [0xa0, 0xb0].into_iter().for_each(|handle| run.work(GpuKind::Kernel, "k", handle, None));
    run.rows(ByStream);
    let [_, other_run] = with_rows(&run.trace, |_, row| 3 - row);
    assert_eq!(messages(&run.trace, &other_run), [""; 0]);
}

#[test]
fn a_kernel_is_rccls_by_its_functions_name_alone() {
    for (name, work) in [
        ("ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)", Work::Rccl),
        ("void rccl_main_kernel<false, false>(ncclDevComm*)", Work::Rccl),
        ("_Z23ncclDevKernel_Generic_424ncclDevKernelArgsStorageILm4096EE.kd", Work::Rccl),
        ("void (anonymous namespace)::oneRankReduce<FuncPreMulSum<float> >(void*)", Work::Rccl),
        ("sg_all_reduce", Work::Rccl),
        ("void at::native::reduce_kernel<512, 1>(float*)", Work::Compute),
        ("void prepare<ncclDataType_t>(ncclComm*)", Work::Compute),
    ] {
        assert_eq!(
            Work::of(&GpuEvent { name: name.into(), ..GpuEvent::default() }),
            work,
            "{name}"
        );
    }
}
