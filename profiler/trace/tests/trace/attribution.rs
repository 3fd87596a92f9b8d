//! Tests that rows follow streams, even where reused handles or the order of records would mislead.

use streamgate_trace::{Attribution::*, *};

use crate::support::Run;

fn launch(run: &mut Run, handles: &[u64]) {
    handles.iter().for_each(|&handle| run.work(GpuKind::Kernel, "k", handle, Some(3)));
}

#[test]
fn null_and_legacy_are_row_zero_and_others_count_from_one() {
    let mut run = Run::new();
    launch(&mut run, &[0xb0, 0, 0xa0, 1, 0xb0]);
    assert_eq!(run.rows(ByStream), [1, 0, 2, 0, 1]);
    assert_eq!(run.rows(ByQueue), [3; 5]);
}

#[test]
fn numbering_ignores_the_order_of_records() {
    let mut run = Run::new();
    launch(&mut run, &[0xb0, 0xa0]);
    run.trace.gpu.reverse();
    run.trace.calls.reverse();
    assert_eq!(run.rows(ByStream), [2, 1]);
}

#[test]
fn a_recycled_handle_gets_a_new_row() {
    let mut run = Run::new();
    launch(&mut run, &[0xa0]);
    run.call("hipStreamDestroy", 0xa0);
    launch(&mut run, &[0xa0, 0xa0]);
    assert_eq!(run.rows(ByStream), [1, 2, 2]);
}

#[test]
fn each_thread_has_its_own_per_thread_stream() {
    let mut run = Run::new();
    for thread in [7, 8, 7] {
        run.thread = thread;
        launch(&mut run, &[2]);
    }
    assert_eq!(run.rows(ByStream), [1, 2, 1]);
}

#[test]
fn each_device_counts_for_itself() {
    let mut run = Run::new();
    launch(&mut run, &[0xa0, 0xb0]);
    run.trace.gpu[1].row.device = Label::Number(1);
    assert_eq!(run.rows(ByStream), [1, 1]);
}

#[test]
fn work_with_no_launch_does_not_land_on_row_zero() {
    let mut run = Run::new();
    launch(&mut run, &[0, 0]);
    run.trace.calls.pop();
    assert_eq!(run.rows(ByStream), [0, 1]);
}

/// Returns the row that backfill gives a copy on stream 0xa0, whose kernels ran on `queues`.
fn backfilled_row(queues: &[u64], name: &str, queue: Option<u64>) -> i64 {
    let mut run = Run::new();
    run.work(GpuKind::Kernel, "k", 0xb0, Some(9));
    run.work(GpuKind::Copy, name, 0xa0, queue);
    queues.iter().for_each(|&queue| run.work(GpuKind::Kernel, "k", 0xa0, Some(queue)));
    let rows = run.rows(Backfill);
    assert_eq!(
        rows[2..].iter().map(|&row| row as u64).collect::<Vec<_>>(),
        queues,
        "kernels keep their queues"
    );
    rows[1]
}

#[test]
fn backfill_moves_an_htod_copy_to_its_streams_only_queue() {
    assert_eq!(backfilled_row(&[3, 3], "Memcpy HtoD (Pinned -> Device)", None), 3);
    assert_eq!(backfilled_row(&[3, 0], "Memcpy HtoD", Some(0)), 3);
}

#[test]
fn backfill_touches_no_other_copy() {
    assert_eq!(["Memcpy DtoH", "Memcpy DtoD"].map(|name| backfilled_row(&[3], name, None)), [0, 0]);
}

#[test]
fn backfill_keeps_a_copys_own_queue() {
    assert_eq!(backfilled_row(&[3], "Memcpy HtoD", Some(5)), 5);
}

#[test]
fn backfill_leaves_a_copy_on_zero_if_its_stream_has_several_queues_or_none() {
    assert_eq!(
        [&[3, 4][..], &[3, 4, 3], &[0], &[]].map(|queues| backfilled_row(
            queues,
            "Memcpy HtoD",
            None
        )),
        [0; 4]
    );
}

#[test]
fn under_every_rule_a_copy_with_no_queue_is_marked_and_arrows_follow_their_work() {
    for rule in [ByStream, ByQueue, Backfill, Folded] {
        let mut run = Run::ddp(2);
        run.work(GpuKind::Copy, "Memcpy HtoD", 0, Some(1));
        run.rows(rule);
        assert_eq!(
            crate::support::written(&run.trace).matches(r#""placement": "attributed""#).count(),
            2
        );
        let heads = run.trace.arrows.iter().filter(|end| end.is_head).map(|end| end.row);
        assert!(heads.eq(run.trace.gpu.iter().map(|event| event.row)));
    }
}

#[test]
fn only_a_graphs_overlapping_work_gets_further_rows() {
    let rows = |call: &str, shift: i64| {
        let mut run = Run::new();
        launch(&mut run, &[0]);
        run.trace.calls[0].name = call.into();
        let Span { start, end } = run.trace.gpu[0].span;
        run.trace.gpu.push(GpuEvent {
            span: Span { start: start + shift, end: end + shift },
            ..run.trace.gpu[0].clone()
        });
        run.rows(ByStream)
    };
    let jitter = crate::support::STEP / 2 - 500;
    assert_eq!(
        [rows("hipGraphLaunch", 1), rows("hipGraphLaunch", jitter), rows("hipLaunchKernel", 1)],
        [[0, 1], [0, 0], [0, 0]]
    );
}
