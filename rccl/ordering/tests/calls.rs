//! Checks that each variant makes exactly the calls of the RCCL version that it models.

use streamgate_ordering::{Device, Event, Ordering, Runtime, Stream, Variant, Variant::*};

const HIP: Runtime = Runtime { stop_events: true, destroy_blocks: true };
const CUDA: Runtime = Runtime { stop_events: false, destroy_blocks: false };
const A: Stream = Stream(0xa);
const B: Stream = Stream(0xb);
const INTERNAL: Stream = Stream(0xd);

#[derive(Default)]
struct Log {
    calls: Vec<String>,
    refuse_launch: bool,
}

impl Device for Log {
    type Error = ();

    fn record(&mut self, event: Event, stream: Stream) -> Result<(), ()> {
        self.calls.push(format!("record {event:?} {:x}", stream.0));
        Ok(())
    }

    fn wait(&mut self, stream: Stream, event: Event) -> Result<(), ()> {
        self.calls.push(format!("wait {:x} {event:?}", stream.0));
        Ok(())
    }

    fn launch(&mut self, stream: Stream, stop: Option<Event>) -> Result<(), ()> {
        self.calls.push(format!("launch {:x}{}", stream.0, stop.map_or("", |_| " stop")));
        if self.refuse_launch { Err(()) } else { Ok(()) }
    }
}

/// Launches each group, given as its list of streams, and returns the runtime calls of the last
/// one.
fn last_calls(variant: Variant, runtime: Runtime, groups: &[&[Stream]]) -> String {
    let mut ordering = Ordering::new(variant, runtime, INTERNAL).unwrap();
    let mut log = Log::default();
    for group in groups {
        log.calls.clear();
        ordering.launch(&mut log, group[0], &group[1..], false).unwrap();
    }
    log.calls.join("; ")
}

#[test]
fn on_the_same_stream_only_tag_adds_a_call() {
    let expected = [
        "launch a stop",
        "launch a",
        "launch a",
        "launch a; record Done a",
        "launch a stop",
        "launch a stop",
    ];
    assert_eq!(Variant::ALL.map(|variant| last_calls(variant, HIP, &[&[A], &[A]])), expected);
}

#[test]
fn on_a_switch_only_record_on_switch_touches_the_old_stream() {
    let expected = [
        "wait b Done; launch b stop",
        "wait b Done; launch b",
        "record Done a; wait b Done; launch b",
        "wait b Done; launch b; record Done b",
        "wait b Done; launch b stop",
        "wait b Done; launch b stop",
    ];
    assert_eq!(Variant::ALL.map(|variant| last_calls(variant, HIP, &[&[A], &[B]])), expected);
}

#[test]
fn the_two_oldest_do_not_wait_for_the_null_stream() {
    let waits = Variant::ALL
        .map(|variant| last_calls(variant, HIP, &[&[Stream::NULL], &[B]]).contains("wait"));
    assert_eq!(waits, [false, false, true, true, true, true]);
}

#[test]
fn the_slow_path_joins_the_other_streams_and_the_internal_one() {
    assert_eq!(
        last_calls(Fused, HIP, &[&[A, B]]),
        "record Scratch b; wait a Scratch; record Scratch d; wait a Scratch; launch a; \
         record Done a; record Scratch a; wait b Scratch; wait d Scratch"
    );
}

#[test]
fn only_safe_orders_a_slow_launch_after_a_fast_one() {
    for variant in Variant::ALL {
        let calls = last_calls(variant, HIP, &[&[Stream(0xc)], &[A, B]]);
        assert_eq!(calls.contains("wait a Done"), variant == Safe, "{variant}: {calls}");
    }
}

#[test]
fn safe_never_records_the_event_that_it_binds() {
    assert!(!last_calls(Safe, HIP, &[&[A, B]]).contains("record Done"));
}

#[test]
fn safe_waits_on_an_equal_handle_that_may_be_another_stream() {
    assert_eq!(last_calls(Safe, CUDA, &[&[A], &[A]]), "wait a Done; launch a; record Done a");
    let per_thread: &[&[Stream]] = &[&[Stream::PER_THREAD], &[Stream::PER_THREAD]];
    assert_eq!(last_calls(Safe, HIP, per_thread), "wait 2 Done; launch 2 stop");
    assert_eq!(last_calls(Fused, HIP, per_thread), "launch 2 stop");
}

#[test]
fn a_captured_launch_leaves_safes_eager_order_alone() {
    let mut ordering = Ordering::new(Safe, HIP, INTERNAL).unwrap();
    let mut log = Log::default();
    for (stream, capturing) in [(A, false), (B, true), (B, false)] {
        ordering.launch(&mut log, stream, &[], capturing).unwrap();
    }
    assert_eq!(log.calls, ["launch a stop", "launch b", "wait b Done", "launch b stop"]);
}

#[test]
fn on_cuda_no_variant_records_in_a_capture_the_event_that_eager_work_waits_for() {
    let captured = |variant, runtime| {
        let mut log = Log::default();
        Ordering::new(variant, runtime, INTERNAL).unwrap().launch(&mut log, B, &[], true).unwrap();
        log.calls
    };
    for variant in Variant::ALL.into_iter().filter(|variant| variant.check(CUDA).is_ok()) {
        assert_eq!(captured(variant, CUDA), ["launch b"], "{variant}");
    }
    assert_eq!(captured(Tag, HIP), ["launch b", "record Done b"]);
}

#[test]
fn on_cuda_tag_still_takes_a_capture_for_a_switch_of_streams() {
    let mut ordering = Ordering::new(Tag, CUDA, INTERNAL).unwrap();
    let mut log = Log::default();
    for (stream, capturing) in [(A, false), (B, true), (B, false)] {
        ordering.launch(&mut log, stream, &[], capturing).unwrap();
    }
    assert!(!log.calls.iter().any(|call| call.starts_with("wait")), "{:?}", log.calls);
}

#[test]
fn a_failed_launch_is_not_remembered() {
    let mut ordering = Ordering::new(Safe, HIP, INTERNAL).unwrap();
    let mut log = Log::default();
    ordering.launch(&mut log, A, &[], false).unwrap();
    ordering.launch(&mut Log { refuse_launch: true, ..Log::default() }, B, &[], false).unwrap_err();
    ordering.launch(&mut log, B, &[], false).unwrap();
    assert_eq!(log.calls[1], "wait b Done");
}

#[test]
fn stop_event_variants_are_refused_without_stop_events() {
    let refused: Vec<_> =
        Variant::ALL.into_iter().filter(|variant| variant.check(CUDA).is_err()).collect();
    assert_eq!(refused, [NullExempt, Fused]);
    assert!(Variant::ALL.iter().all(|variant| variant.check(HIP).is_ok()));
}

#[test]
fn names_round_trip_and_a_typo_lists_them() {
    assert_eq!(
        Variant::ALL.map(|variant| variant.name().parse::<Variant>().unwrap()),
        Variant::ALL
    );
    assert!(
        "tags".parse::<Variant>().unwrap_err().to_string().contains("record-on-switch, tag, fused")
    );
}
