//! Checks that the model accepts each way to order two collectives, and reports each way to fail at
//! that.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use streamgate_hazards::*;

const A: usize = 0xa0;
const B: usize = 0xb0;
const C: usize = 0xc0;
const BLOCKING: usize = 0xd0;
const EVENT: usize = 0xe0;

fn on(handle: usize) -> StreamRef {
    StreamRef { handle, device: 0, thread: 0 }
}

fn origin() -> Origin {
    Origin { call: "call", stack: [].into() }
}

fn model() -> Model {
    let mut model = Model::default();
    [A, B, C, BLOCKING]
        .into_iter()
        .for_each(|handle| model.create_stream(on(handle), handle == BLOCKING, origin()));
    model.create_event(EVENT, false, origin());
    model
}

fn group(comm: usize, streams: &[StreamRef]) -> Group {
    let mut group = Group::default();
    streams
        .iter()
        .for_each(|&on| group.add(CollectiveCall { comm, on, call: "ncclAllReduce", caller: 0 }));
    group
}

/// Launches one collective with the given stop events, and returns the number of hazards.
fn collective(model: &mut Model, comm: usize, on: StreamRef, stop: &[usize]) -> usize {
    let mut group = group(comm, &[on]);
    model.launch(on, stop, Some(&mut group));
    model.end_group(&group).0.len()
}

/// Whether the model reports a race between a collective on `first` and a later one on `second`.
fn races(first: StreamRef, between: impl FnOnce(&mut Model), second: StreamRef) -> bool {
    let mut model = model();
    collective(&mut model, 1, first, &[]);
    between(&mut model);
    collective(&mut model, 1, second, &[]) > 0
}

fn record_and_wait(model: &mut Model, from: usize, to: usize) {
    model.record(EVENT, on(from), None);
    assert!(matches!(model.wait(on(to), EVENT, true, None), WaitOutcome::Soundly));
}

fn sync(model: &mut Model, handle: usize) {
    let awaited = model.await_stream(on(handle));
    model.awaited(&awaited);
}

#[test]
fn streams_and_events_order_and_only_in_their_direction() {
    assert!(!races(on(A), |_| (), on(A)) && races(on(A), |_| (), on(B)));
    assert!(!races(
        on(A),
        |model| [(A, C), (C, B)]
            .into_iter()
            .for_each(|(from, to)| record_and_wait(model, from, to)),
        on(B)
    ));
    assert!(races(
        on(A),
        |model| [(C, B), (A, C)]
            .into_iter()
            .for_each(|(from, to)| record_and_wait(model, from, to)),
        on(B)
    ));
    assert!(races(on(A), |model| record_and_wait(model, B, A), on(B)));
}

#[test]
fn the_host_orders_only_what_it_has_waited_for() {
    assert!(
        !races(on(A), |model| sync(model, A), on(B)) && races(on(A), |model| sync(model, C), on(B))
    );
    assert!(
        races(on(A), |model| _ = model.await_stream(on(A)), on(B)),
        "a query that said not ready"
    );
    assert!(!races(on(A), |model| model.awaited(&model.await_device(Some(0))), on(B)));
    assert!(races(on(A), |model| model.awaited(&model.await_device(Some(1))), on(B)));
    assert!(
        !races(on(BLOCKING), |model| sync(model, 0), on(B))
            && races(on(A), |model| sync(model, 0), on(B))
    );
}

#[test]
fn the_null_stream_orders_blocking_streams_of_its_own_device() {
    let own = |thread| StreamRef { thread, ..on(2) };
    for (first, second, expected) in [
        (on(0), on(BLOCKING), false),
        (on(BLOCKING), on(1), false),
        (own(1), on(0), false),
        (own(1), own(1), false),
        (own(1), own(2), true),
        (on(0), on(A), true),
        (on(BLOCKING), StreamRef { device: 1, ..on(0) }, true),
    ] {
        assert_eq!(races(first, |_| (), second), expected, "{first:?} {second:?}");
    }
    assert!(!races(own(1), |model| model.work(on(0)), own(2)));
    assert!(!races(on(BLOCKING), |model| model.destroy_stream(BLOCKING, origin()), on(0)));
}

#[test]
fn order_that_cannot_be_seen_is_assumed() {
    assert!(!races(on(A), |model| model.wait_for_anything(on(B)), on(B)));
    assert!(!races(on(A), |model| _ = model.wait(on(B), 0x999, true, None), on(B)));
    assert!(!races(on(A), |model| model.begin_capture(on(B)), on(B)));
    assert!(!races(on(A), |model| model.destroy_communicator(1), on(B)));
    let mut model = model();
    assert_eq!(
        [(1, A), (2, B)].map(|(comm, stream)| collective(&mut model, comm, on(stream), &[])),
        [0, 0]
    );
}

#[test]
fn a_recycled_handle_is_another_stream() {
    let recycle = |model: &mut Model| {
        model.destroy_stream(A, origin());
        assert_eq!(
            [false, true].map(|destroys| model.check_stream(A, destroys).unwrap().kind),
            [Kind::UseAfterDestroy, Kind::DoubleDestroy]
        );
        model.create_stream(on(A), false, origin());
        assert_eq!(model.check_stream(A, false), None);
    };
    assert!(races(on(A), recycle, on(A)), "where destroy does not wait");
}

#[test]
fn hip_skips_a_wait_for_a_stop_event_whose_last_record_is_on_a_destroyed_stream() {
    for (destroys, skips, rebinds, expected) in [
        (true, true, true, true),
        (false, true, true, false),
        (true, false, true, false),
        (true, true, false, false),
    ] {
        let mut model = model();
        model.record(EVENT, on(C), None);
        sync(&mut model, C);
        if destroys {
            model.destroy_stream(C, origin());
        }
        collective(&mut model, 1, on(A), &[EVENT][..rebinds.into()]);
        assert_eq!(
            matches!(model.wait(on(B), EVENT, skips, None), WaitOutcome::Skipped(_)),
            expected
        );
        assert_eq!(collective(&mut model, 1, on(B), &[]) > 0, expected || !rebinds);
    }
}

#[test]
fn a_wait_for_an_unrecorded_event_counts_only_with_work_in_flight_and_no_later_record() {
    for (in_flight, recorded_later, expected) in
        [(true, false, 1), (true, true, 0), (false, false, 0)]
    {
        let (mut model, open) = (model(), &*Box::leak(Box::<AtomicU64>::default()));
        if in_flight {
            model.work(on(A));
        }
        if let WaitOutcome::ForNothing(hazard) = model.wait(on(B), EVENT, true, None) {
            model.track_provisional(EVENT, hazard, open);
        }
        if recorded_later {
            model.record(EVENT, on(A), None);
        }
        assert_eq!(open.load(Relaxed), expected);
    }
}

#[test]
fn the_guard_holds_a_stream_until_the_library_is_seen_to_leave_it_and_holds_few() {
    let mut guard = Guard::default();
    guard.end_group(&group(1, &[on(A)]));
    assert!(guard.keep(A) && !guard.keep(C));
    guard.end_group(&group(1, &[on(B)]));
    assert_eq!(guard.take_forgotten(), [0; 0], "that launch may have skipped the ordering code");
    let mut switch = group(1, &[on(C)]);
    switch.note_record(on(A));
    guard.end_group(&switch);
    assert_eq!(guard.take_forgotten(), [A]);

    for handle in 0x1000..0x1064 {
        guard.end_group(&group(1, &[on(handle)]));
        assert!(guard.keep(handle));
    }
    assert_eq!(guard.take_forgotten().len(), 97);
    guard.destroy_communicator(1);
    assert_eq!(guard.take_forgotten().len(), 3);
}

#[test]
fn a_point_is_followed_through_an_event_or_a_host_wait_and_otherwise_not() {
    let mut model = Model::default();
    let origin = || Origin { call: "test", stack: [].into() };
    let [first, second] = [0x100, 0x200].map(|handle| StreamRef { handle, ..StreamRef::default() });
    [first, second].into_iter().for_each(|on| model.create_stream(on, false, origin()));
    model.create_event(0x300, false, origin());
    let point = model.point(first);
    assert_eq!([first, second].map(|on| model.order(on, point)), [Order::OnDevice, Order::None]);
    model.record(0x300, first, None);
    model.wait(second, 0x300, true, None);
    assert_eq!(model.order(second, point), Order::OnDevice);
    let awaited = model.await_stream(first);
    model.awaited(&awaited);
    assert_eq!(model.order(second, point), Order::OnHost);
}
