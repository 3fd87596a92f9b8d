//! Times the collector's own work for one launch: entry, exit, the GPU's record, and spooling both.
//!
//! This program stands in for a HIP that does nothing but report through the tracer hook.
//! rocprofiler-sdk and CUPTI differ only in how their arguments are unpacked.
#![allow(missing_docs, non_snake_case)]

use std::{
    env,
    ffi::{c_char, c_int, c_void},
    fs::{self, File},
    hint::black_box,
    ptr,
    sync::Mutex,
    time::{Duration, Instant},
};

use criterion::Criterion;
use streamgate_collector as _;

type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;
type Phase = unsafe extern "C" fn(u32, *mut c_void);

static CALLBACK: Mutex<Option<Callback>> = Mutex::new(None);

#[unsafe(no_mangle)]
extern "C" fn hipRegisterTracerCallback(callback: Option<Callback>) {
    *CALLBACK.lock().unwrap() = callback;
}

#[unsafe(no_mangle)]
extern "C" fn hipApiName(_: u32) -> *const c_char {
    c"hipLaunchKernel".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(version: &mut c_int) -> u32 {
    *version = 70_200_000;
    0
}

unsafe extern "C" {
    safe fn OnLoad() -> bool;
}

#[repr(C)]
struct CallData {
    correlation: u64,
    arguments: [u64; 191],
    phases: [Option<Phase>; 2],
}

fn launch(callback: Callback, call: &mut CallData) {
    let name = c"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_";
    // SAFETY: the data has the hook's layouts.
    unsafe {
        callback(3, 1, ptr::from_mut(call).cast());
        for phase in call.phases.into_iter().flatten() {
            phase(1, ptr::from_mut(call).cast());
        }
        let mut record = [2, 0, call.correlation, 10, 20, 1, 0, name.as_ptr() as u64];
        callback(2, 0, ptr::null_mut());
        callback(2, 0, record.as_mut_ptr().cast());
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    // SAFETY: there is no other thread yet.
    unsafe { env::set_var("STREAMGATE_PROFILE", folder.path()) };
    OnLoad();
    let mut call = CallData { correlation: 0, arguments: [0xa0; _], phases: [None; 2] };
    let callback = || CALLBACK.lock().unwrap().unwrap();
    launch(callback(), &mut call);
    let spool =
        fs::read_dir(&folder).unwrap().next().expect("the collector records").unwrap().path();

    let mut criterion =
        Criterion::default().measurement_time(Duration::from_secs(3)).configure_from_args();
    let callback = callback();
    criterion.bench_function("collector/launch", |bencher| {
        bencher.iter_custom(|launches| {
            // The collector keeps writing at its own offsets, so truncating the spool only frees
            // disk space.
            File::options().write(true).open(&spool).unwrap().set_len(0).unwrap();
            let start = Instant::now();
            (0..launches).for_each(|_| launch(callback, &mut call));
            start.elapsed()
        })
    });
    criterion.bench_function("for scale: two readings of the system clock", |bencher| {
        bencher.iter(|| black_box([Instant::now(), Instant::now()]))
    });
    criterion.final_summary();
}
