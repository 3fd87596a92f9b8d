//! Tests how a trace of a window of a run is matched to the run's recording, and judged.

use std::ops::Range;

use proptest::prelude::*;
use streamgate_trace::{recording::*, *};

use crate::support::{found, set_row};

const FIRST_THREAD: i64 = 500;
const STREAMS: [u64; 3] = [0, 0xa0, 0xb0];

/// A recording, and the right trace of the whole run, in which a stream's row is its index.
#[derive(Clone)]
struct Recorded {
    recording: Recording,
    trace: Trace,
}

impl Recorded {
    /// Each word is one call: a stream's index, and a letter for the kernel. `=` is a copy, `!` a wait for
    /// the stream, and `*` a graph launch. A capital letter is a launch by a second thread.
    fn new(program: &str) -> Self {
        let mut sequence = Sequence {
            threads: vec![(FIRST_THREAD, 0x7f00_0000_1000), (FIRST_THREAD + 1, 0x7f00_8000_2000)],
            streams: STREAMS.map(|handle| (handle, 0)).into(),
            ..Sequence::default()
        };
        let mut trace = Trace { format: Format::Kineto, ..Trace::default() };
        let (mut now, mut random) = (0, 1u64);
        for (index, word) in program.split_whitespace().enumerate() {
            let (stream, letter) = (word[..1].parse().unwrap(), &word[1..]);
            let thread = u32::from(letter != letter.to_lowercase());
            let (call, kind) = match letter {
                "=" => ("hipMemcpyAsync", Some(GpuKind::Copy)),
                "!" => ("hipStreamSynchronize", None),
                "*" => ("hipGraphLaunch", Some(GpuKind::Kernel)),
                _ => ("hipLaunchKernel", Some(GpuKind::Kernel)),
            };
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            now += 6000 + (random >> 49);
            let kernel = (call == "hipLaunchKernel").then(|| format!("_Z1{letter}Pf"));
            sequence.operations.push(Operation {
                call: call.into(),
                stream,
                kernel,
                may_be_empty: false,
            });
            sequence.calls.push((index as u32, thread, now, 4000).into());
            // The trace's clock has another origin, and gains 100 parts in a million.
            let start = 3_000_000_000_000_123 + (now + now / 10_000) as i64;
            let (span, correlation) =
                (Span { start: start + 100, end: start + 3900 }, index as u64 + 1);
            let thread = Row::new(99, FIRST_THREAD + i64::from(thread));
            trace.calls.push(Call {
                name: call.into(),
                thread,
                correlation,
                span,
                ..Call::default()
            });
            trace.gpu.extend(kind.map(|kind| GpuEvent {
                kind,
                name: if letter == "=" {
                    "Memcpy HtoD".into()
                } else {
                    format!("{letter}(float*)").into()
                },
                row: Row::new(0, stream as i64),
                correlation,
                span: Span { start: span.end, end: span.end + 1000 },
                ..GpuEvent::default()
            }));
        }
        sequence.validate().unwrap();
        Self { recording: Recording { sequence, ..Recording::default() }, trace }
    }

    fn keeping(mut self, is_kept: impl Fn(u64) -> bool) -> Self {
        self.trace.calls.retain(|call| is_kept(call.correlation - 1));
        self.trace.gpu.retain(|event| is_kept(event.correlation - 1));
        self
    }

    fn window(self, calls: Range<u64>) -> Self {
        self.keeping(|call| calls.contains(&call))
    }

    fn without_work(mut self, call: u64) -> Self {
        self.trace.gpu.retain(|event| event.correlation != call + 1);
        self
    }

    fn without_calls(mut self, calls: Range<u64>) -> Self {
        self.trace.calls.retain(|call| !calls.contains(&(call.correlation - 1)));
        self
    }

    fn moved(mut self, is_moved: impl Fn(&GpuEvent) -> bool, row: i64) -> Self {
        self.trace
            .gpu
            .iter_mut()
            .filter(|event| is_moved(event))
            .for_each(|event| set_row(event, row));
        self
    }

    fn folded(self) -> Self {
        self.moved(|event| event.row == Row::new(0, 2), 1)
    }

    fn of_another_run(mut self) -> Self {
        self.recording.sequence.threads = vec![(1, 1), (2, 2)];
        self
    }

    /// The checks with errors, or else whether the rows and counts are proved.
    fn verdict(&self) -> String {
        let report = check_recorded(&self.trace, Options::default(), &[&self.recording]);
        let errors: Vec<_> = found(&report, Severity::Error).iter().map(Check::to_string).collect();
        let is_proved = [Check::SharedRow, Check::MissingWork]
            .iter()
            .all(|check| report.proved.contains(check));
        assert!(is_proved || report.findings.iter().any(Finding::is_unproved_work), "{report:?}");
        match errors.join(" ") {
            errors if !errors.is_empty() => errors,
            _ if is_proved => "proved".into(),
            _ => "no verdict".into(),
        }
    }
}

/// Ten training steps of eight calls each.
fn training() -> Recorded {
    Recorded::new(&"1= 1s 0m 0r 0G 2C 0G 0! ".repeat(10))
}

#[test]
fn a_window_is_proved_and_each_fault_in_it_is_found_whether_or_not_it_is_of_the_recorded_run() {
    for run in [training(), training().of_another_run()] {
        let window = || run.clone().window(16..48);
        let mut doubled = window();
        doubled.trace.gpu.push(GpuEvent {
            span: Span { start: i64::MAX / 2, end: i64::MAX / 2 },
            ..doubled.trace.gpu[9].clone()
        });
        for (faulty, verdict) in [
            (run.clone(), "proved"),
            (window(), "proved"),
            (window().moved(|event| event.row == Row::new(0, 2), 77), "proved"),
            (window().folded(), "shared-row"),
            (window().moved(|event| event.correlation == 27, 9), "split-stream"),
            (window().moved(|event| event.kind == GpuKind::Copy, 0), "misplaced-copy"),
            (window().without_work(26), "missing-work"),
            (window().without_work(16), "missing-work"),
            (window().keeping(|call| call != 26), "missing-work"),
            (window().without_calls(26..27), "proved"),
            (
                window().without_calls(26..27).moved(|event| event.correlation == 27, 9),
                "split-stream",
            ),
            (doubled, "extra-work"),
        ] {
            assert_eq!(faulty.verdict(), verdict, "{:?}", run.recording.sequence.threads);
        }
    }
}

#[test]
fn the_times_tell_the_threads_of_a_jax_trace() {
    let uneven = Recorded::new(&["1a 0B ".repeat(12), "1a 1a 2a 0B ".repeat(12)].concat());
    let mut run = uneven.of_another_run().window(2..22);
    run.trace.format = Format::Jax;
    let report = check_recorded(&run.trace, Options::default(), &[&run.recording]);
    let is_by_time = |one: &Finding| one.message.contains("calls 2 to 21 of the 72");
    assert!(report.findings.iter().any(is_by_time), "{report:?}");
    assert_eq!(run.verdict(), "proved");
    assert_eq!(run.clone().without_work(8).verdict(), "missing-work");
    assert_eq!(run.moved(|_| true, 1).verdict(), "shared-row");
}

#[test]
fn a_kernel_that_was_launched_before_the_capture_is_missing_if_an_earlier_one_of_its_stream_is_there()
 {
    let late = |run: Recorded| run.window(8..48).without_calls(8..16);
    assert_eq!(late(training()).verdict(), "proved");
    assert_eq!(late(training()).without_work(11).verdict(), "missing-work");
    // These two may have ended before the capture began.
    assert_eq!(late(training()).without_work(10).verdict(), "proved");
    assert_eq!(late(training()).without_work(13).verdict(), "proved");
    // A graph's kernels are not in the record.
    let graphs = Recorded::new(&"1= 1s 0m 0r 0* 2C 0G 0! ".repeat(10));
    assert_eq!(late(graphs).verdict(), "proved");
}

#[test]
fn work_is_missing_at_the_end_only_if_it_had_ended_before_the_capture_did() {
    assert_eq!(training().window(16..48).without_work(46).verdict(), "missing-work");
    assert_eq!(training().window(16..47).without_work(46).verdict(), "proved");
    // The wait is for another stream.
    assert_eq!(training().window(16..48).without_work(45).verdict(), "proved");
    assert_eq!(training().window(16..48).without_calls(16..20).verdict(), "proved");
}

#[test]
fn a_thread_that_the_profiler_missed_altogether_is_missing_work() {
    let run = training().window(16..48).keeping(|call| !(4..7).contains(&(call % 8)));
    assert_eq!(run.verdict(), "missing-work");
}

#[test]
fn a_call_that_may_be_empty_needs_no_work() {
    let mut run = training().without_work(26);
    run.recording.sequence.operations[26].may_be_empty = true;
    assert_eq!(run.verdict(), "proved");
}

#[test]
fn times_tell_apart_streams_with_the_same_kernel_and_without_them_nothing_is_guessed() {
    let run = Recorded::new(&("1k ".repeat(60) + &"1k 2k ".repeat(30)));
    for (window, by_time) in [
        (run.clone().window(10..40), "proved"),
        (run.clone().window(70..100), "proved"),
        (run.clone().window(70..100).folded(), "shared-row"),
    ] {
        assert_eq!(window.verdict(), by_time);
        assert_eq!(window.clone().of_another_run().verdict(), "no verdict");
        assert_eq!(window.without_calls(0..120).verdict(), "no verdict");
    }
}

#[test]
fn threads_are_known_by_their_pthread_too() {
    let mut run = Recorded::new(&("1K ".repeat(30) + &"1K 2K ".repeat(15))).window(35..55);
    let cut = i64::from(0x8000_2000_u32 as i32);
    run.trace.calls.iter_mut().for_each(|call| call.thread = Row::new(99, cut));
    assert_eq!(run.folded().verdict(), "shared-row");
}

#[test]
fn a_trace_without_calls_is_matched_by_its_kernels() {
    let window = || training().window(16..48).without_calls(0..80);
    assert_eq!(window().verdict(), "proved");
    assert_eq!(window().folded().verdict(), "shared-row");
    assert_eq!(window().without_work(26).verdict(), "missing-work");
    let report = check_recorded(&window().trace, Options::default(), &[&window().recording]);
    assert!(!report.proved.contains(&Check::MisplacedCopy));
    let mut simultaneous = window();
    simultaneous.recording.sequence.calls.iter_mut().for_each(|call| call.duration = 1 << 20);
    assert_eq!(simultaneous.verdict(), "no verdict");
}

#[test]
fn a_graphs_work_is_not_judged_and_proves_nothing() {
    let run = Recorded::new(&"1a 1* 2b ".repeat(5)).moved(|event| event.name.starts_with('*'), 2);
    assert_eq!(run.verdict(), "proved");
    assert_eq!(run.without_calls(0..15).verdict(), "no verdict");
    assert_eq!(Recorded::new("1* 1* 1*").verdict(), "no verdict");
}

#[test]
fn the_trace_of_another_program_has_no_verdict() {
    let other = Recorded { trace: Recorded::new(&"1x 2y ".repeat(20)).trace, ..training() };
    assert_eq!(other.verdict(), "no verdict");
}

#[test]
fn a_sequence_with_a_bad_index_or_time_is_refused() {
    let damages: [fn(&mut Sequence); 6] = [
        |sequence| sequence.streams[1].1 = 2,
        |sequence| sequence.operations[3].stream = 3,
        |sequence| sequence.calls[3].operation = 80,
        |sequence| sequence.calls[3].thread = 2,
        |sequence| sequence.calls[3].duration = u64::MAX,
        |sequence| sequence.calls.swap(3, 4),
    ];
    for damage in damages {
        let mut sequence = training().recording.sequence;
        damage(&mut sequence);
        assert!(sequence.validate().is_err());
    }
}

proptest! {
    #[test]
    fn no_window_of_any_program_gets_the_wrong_verdict(
        step in "([012][abA=!] ){2,12}", start in 0..60u64, length in 12..60u64,
    ) {
        let run = Recorded::new(&step.repeat(60)).window(start..start + length);
        prop_assume!(run.trace.gpu.len() > 5);
        let has_both = [1, 2].iter().all(|&row| run.trace.rows().contains_key(&Row::new(0, row)));
        let when_folded = if has_both { "shared-row" } else { "proved" };
        for (window, verdict) in [(run.clone(), "proved"), (run.folded(), when_folded)] {
            prop_assert_eq!(window.verdict(), verdict);
            let by_order = window.of_another_run().verdict();
            prop_assert!(by_order == "no verdict" || (by_order == "proved") == (verdict == "proved"), "{by_order}");
        }
    }
}
