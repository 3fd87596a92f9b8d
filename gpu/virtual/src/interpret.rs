//! Runs a kernel in the interpreter, on its queue's thread, and deals with how it ends.

use std::{
    cell::RefCell,
    env, fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use streamgate_interpreter::{
    Accesses, Cause, Device, Dispatch, Interpreter, Launch, Progress, Region,
};

use crate::{
    config::{self, Kernels},
    events, gpu_clock, log,
    memory::Mappings,
    now,
    queue::{Ring, Stop},
    stuck::StuckReport,
};

/// A waiting kernel sleeps for an eighth of the time that it has waited, within these limits.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// After each longest sleep, a kernel polls for this long. RCCL's kernels count their polls, and look
/// for an abort only once in 10,000.
const POLLING_TIME: Duration = Duration::from_micros(100);
/// How long a kernel waits before it looks whether a kernel that it may wait for was skipped.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Kernel<'a> {
    pub name: &'a str,
    /// Whether HIP or the HSA runtime launches the kernel for a copy, a fill or the like.
    pub is_runtimes: bool,
}

thread_local! {
    static INTERPRETER: RefCell<Option<Interpreter>> = const { RefCell::new(None) };
}

// SAFETY: the runtime frees an allocation before it unmaps its memory, and freeing waits until these
// mappings are dropped. A program must keep the memory that it registers mapped and writable.
unsafe impl Device for Mappings {
    fn region(&self, address: u64) -> Option<Region> {
        self.joined_region(address)
    }

    fn ticks(&self) -> u64 {
        gpu_clock(now())
    }

    fn interrupt(&self, event: u32) {
        events::set(event, true);
    }
}

/// Whether a kernel of this job has been given up, in this process or another. Its peers would wait
/// for it for ever, and later kernels can find garbage where its results should be.
mod skipping {
    use super::*;

    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

    fn marker() -> Option<PathBuf> {
        Some(PathBuf::from(env::var_os("STREAMGATE_VIRTUAL_FOLDER")?).join("kernel-skipped"))
    }

    pub fn begin() {
        HAS_BEGUN.store(true, Ordering::Relaxed);
        let _ = marker().map(|marker| fs::write(marker, ""));
    }

    pub fn has_begun() -> bool {
        HAS_BEGUN.load(Ordering::Relaxed) || marker().is_some_and(|marker| marker.exists())
    }
}

/// A kernel's accesses, if they were recorded and it ran to its end.
type Recorded = Option<Box<Accesses>>;

pub fn run(
    ring: &Ring,
    kernel: &Kernel<'_>,
    launch: &Launch,
    mode: Kernels,
    records: bool,
) -> Result<Recorded, Stop> {
    INTERPRETER.with_borrow_mut(|interpreter| {
        let interpreter = match interpreter {
            Some(interpreter) => interpreter,
            none => none.insert(
                Interpreter::new(config::chip().instruction_set)
                    .ok_or_else(|| Stop::Unsupported("a CPU without AVX2, FMA and F16C".into()))?,
            ),
        };
        let started = interpreter.start(launch, &Mappings::hold());
        match started {
            Ok(mut dispatch) => {
                dispatch.accesses = records.then(Box::default);
                finish(ring, kernel, &mut dispatch, mode)
            }
            Err(stop) => {
                give_up(kernel, stop.cause, format!("{stop}, in the kernel {}", kernel.name), mode)
            }
        }
    })
}

fn finish(
    ring: &Ring,
    kernel: &Kernel<'_>,
    dispatch: &mut Dispatch<'_>,
    mode: Kernels,
) -> Result<Recorded, Stop> {
    let (mut report, mut waits_since) = (StuckReport::new(kernel.name), None);
    let mut polls_until = Instant::now();
    loop {
        let progress = dispatch.advance(&Mappings::hold());
        match progress {
            Ok(Progress::Finished) => return Ok(dispatch.accesses.take()),
            Ok(Progress::Working) => waits_since = None,
            Ok(Progress::Waiting) if Instant::now() < polls_until => {}
            Ok(Progress::Waiting) => {
                let waited = waits_since.get_or_insert_with(Instant::now).elapsed();
                if waited > PATIENCE && !kernel.is_runtimes && skipping::has_begun() {
                    log::unknown_kernel(kernel.name);
                    return Ok(None);
                }
                let sleep = (waited / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
                thread::sleep(sleep);
                if sleep == LONGEST_SLEEP {
                    polls_until = Instant::now() + POLLING_TIME;
                }
            }
            Err(stop) => {
                let offset = stop.pc.wrapping_sub(dispatch.entry()) as i64;
                let sign = if offset < 0 { '-' } else { '+' };
                let place = format!("{} (entry{sign}{:#x})", kernel.name, offset.unsigned_abs());
                return give_up(kernel, stop.cause, format!("{stop}, in the kernel {place}"), mode);
            }
        }
        if ring.closing.load(Ordering::Relaxed) {
            return Err(Stop::Closed);
        }
        report.update(|| dispatch.waves(&Mappings::hold()));
    }
}

/// Ends a kernel that cannot go on. `what` names the instruction and the kernel.
fn give_up(
    kernel: &Kernel<'_>,
    cause: Cause,
    what: String,
    mode: Kernels,
) -> Result<Recorded, Stop> {
    match cause {
        Cause::Unsupported if mode == Kernels::Execute => return Err(Stop::Unsupported(what)),
        Cause::Unsupported => log::once("unknown-instruction", &what),
        _ if !skipping::has_begun() => return Err(Stop::Fault(what)),
        _ => {}
    }
    log::unknown_kernel(kernel.name);
    skipping::begin();
    Ok(None)
}
