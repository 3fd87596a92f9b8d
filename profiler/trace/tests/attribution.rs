//! Rows follow streams, also where handles and record order would mislead.

mod support;

use streamgate_trace::{Attribution::*, *};
use support::Run;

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
    run.trace.gpu[1].row.device = 1;
    assert_eq!(run.rows(ByStream), [1, 1]);
}

#[test]
fn work_with_no_launch_does_not_land_on_row_zero() {
    let mut run = Run::new();
    launch(&mut run, &[0, 0]);
    run.trace.calls.pop();
    assert_eq!(run.rows(ByStream), [0, 1]);
}
