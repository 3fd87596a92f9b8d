//! Measures the time that the sanitizer adds to a launch, and whether its memory grows, on a
//! runtime that does nothing. With the argument `streams`, it measures the memory of many streams instead.
#![allow(missing_docs)]

use std::{
    env, fs,
    hint::black_box,
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

use criterion::Criterion;

type Any = extern "C" fn(
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
) -> u32;

extern "C" fn nothing() -> u32 {
    0
}

/// Creates a handle. None is ever reused, which is the worst case for memory.
extern "C" fn create(out: &mut usize) -> u32 {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    *out = NEXT.fetch_add(64, Ordering::Relaxed);
    0
}

/// Returns a closure that calls `address` with a slice of argument words, padded with zeros.
fn caller_of(address: usize) -> impl Fn(&[usize]) {
    // SAFETY: every function here takes integers only, and ignores those beyond its own.
    let function = black_box(unsafe { mem::transmute::<usize, Any>(address) });
    move |words| {
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        function(
            word(0),
            word(1),
            word(2),
            word(3),
            word(4),
            word(5),
            word(6),
            word(7),
            word(8),
            word(9),
            word(10),
            word(11),
            word(12),
        );
    }
}

fn intercepted_call(name: &str) -> impl Fn(&[usize]) + use<> {
    let real = if name.contains("Create") { create as *const () } else { nothing as *const () };
    caller_of(streamgate_sanitizer::wrap(name, real as usize))
}

fn create_handle(name: &str) -> usize {
    let mut handle = 0;
    intercepted_call(name)(&[&raw mut handle as usize, 1]);
    handle
}

fn peak_memory() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().into()
}

/// Prints the peak memory of a run that creates, uses and destroys a stream and an event every
/// hundred launches.
fn memory() {
    let [launch, record, wait, destroy_stream, destroy_event] = [
        "cuLaunchKernel",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuStreamDestroy_v2",
        "cuEventDestroy_v2",
    ]
    .map(intercepted_call);
    let lasting = create_handle("cuStreamCreate");
    for round in 1..=100_000 {
        let (stream, event) = (create_handle("cuStreamCreate"), create_handle("cuEventCreate"));
        (0..100).for_each(|_| launch(&[0, 0, 0, 0, 0, 0, 0, 0, stream]));
        record(&[event, stream]);
        wait(&[lasting, event]);
        destroy_stream(&[stream]);
        destroy_event(&[event]);
        if round % 20_000 == 0 {
            println!("peak memory after {} million launches: {}", round / 10_000, peak_memory());
        }
    }
}

/// Prints the peak memory with 1,000 and then with 100,000 streams alive at once, each of which has had work.
fn many_streams() {
    let [launch, synchronize, destroy] =
        ["cuLaunchKernel", "cuStreamSynchronize", "cuStreamDestroy_v2"].map(intercepted_call);
    for count in [1_000, 100_000] {
        let streams = Vec::from_iter((0..count).map(|_| create_handle("cuStreamCreate")));
        for &stream in &streams {
            launch(&[0, 0, 0, 0, 0, 0, 0, 0, stream]);
            synchronize(&[stream]);
        }
        streams.into_iter().for_each(|stream| destroy(&[stream]));
        println!("peak memory after {count} streams: {}", peak_memory());
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    for (name, value) in [
        ("STREAMGATE_SANITIZE", "64".as_ref()),
        ("STREAMGATE_SANITIZE_RACES", "1".as_ref()),
        ("STREAMGATE_SANITIZER_LOG", folder.path()),
    ] {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(name, value) };
    }
    if env::args().any(|word| word == "streams") {
        return many_streams();
    }
    let mut criterion = Criterion::default().configure_from_args();
    // Create as many streams as PyTorch's pool has at one priority, and make the first wait for
    // each, so that its clock is long.
    let (streams, event) = (
        [(); 32].map(|()| create_handle("hipStreamCreateWithFlags")),
        create_handle("hipEventCreate"),
    );
    for stream in streams {
        intercepted_call("hipEventRecord")(&[event, stream]);
        intercepted_call("hipStreamWaitEvent")(&[streams[0], event]);
    }
    let (bare, launch) =
        (caller_of(nothing as *const () as usize), intercepted_call("hipExtModuleLaunchKernel"));
    let words = |stream, stop| [0, 0, 0, 0, 0, 0, 0, 0, stream, 0, 0, 0, stop];
    criterion.bench_function("sanitizer/launch without it", |bencher| {
        bencher.iter(|| bare(&words(streams[0], 0)))
    });
    for (name, words) in [
        ("launch", words(streams[0], 0)),
        ("launch on null", words(0, 0)),
        ("launch with a stop event", words(streams[0], event)),
    ] {
        criterion.bench_function(&format!("sanitizer/{name}"), |bencher| {
            bencher.iter(|| launch(&words))
        });
    }
    criterion.final_summary();
    if env::args().any(|word| word == "--bench") {
        memory();
    }
}
