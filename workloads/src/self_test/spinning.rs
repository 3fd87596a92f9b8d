//! The self-tests for the hold kernel, which spins to keep a stream busy.

use std::time::{Duration, Instant};

use streamgate_gpu::{Hold, HoldState, Kernels, Mark, Result, Runtime, Stream};

use super::outcome::Outcome;
use crate::wait::within;

const TIMED_LIMIT: Duration = Duration::from_millis(100);
/// How often a spin is timed. A busy host only makes it look longer, so the quickest try counts.
const TRIES: usize = 8;
/// The accepted length of a spin, as a multiple of its limit. Clock rates differ fourfold between
/// chips, so the wrong rate falls outside this range.
const TOLERATED: std::ops::Range<f64> = 0.9..2.0;
const TIMEOUT: Duration = Duration::from_secs(3);
/// Enough streams to use each of HIP's four hardware queues twice.
const STREAMS: usize = 8;

/// Checks that a launch returns at once, and that a spin ends at its time limit.
pub fn spin_ends_at_limit(runtime: Runtime, kernels: &Kernels) -> Result<Outcome> {
    let stream = Stream::create(runtime)?;
    // The shortest launch and the shortest spin, as multiples of the limit.
    let (mut launch, mut spin) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..TRIES {
        let (hold, start) = (Hold::new(runtime)?, Instant::now());
        kernels.hold(&hold, TIMED_LIMIT, &stream, None)?;
        launch = launch.min(start.elapsed().div_duration_f64(TIMED_LIMIT));
        stream.synchronize()?;
        spin = spin.min(start.elapsed().div_duration_f64(TIMED_LIMIT));
        if launch < TOLERATED.start && TOLERATED.contains(&spin) {
            return Ok(Ok("a launch returns at once, and a spin ends at its limit".into()));
        }
    }
    Ok(Err(if launch >= TOLERATED.start {
        "a launch waits for its kernel, so no stream can be held; unset HIP_LAUNCH_BLOCKING, AMD_SERIALIZE_KERNEL and CUDA_LAUNCH_BLOCKING".into()
    } else {
        format!(
            "a spin lasts {spin:.2} times its limit: the clock does not run at the rate that the runtime reports, or another program has the GPU"
        )
    }))
}

/// Checks that a running kernel and the host see each other's writes.
pub fn shares_host_memory(runtime: Runtime, kernels: &Kernels) -> Result<Outcome> {
    let (stream, hold) = (Stream::create(runtime)?, Hold::new(runtime)?);
    kernels.hold(&hold, TIMEOUT, &stream, None)?;
    let was_seen = within(TIMEOUT, || hold.state() == HoldState::Running);
    hold.release();
    stream.synchronize()?;
    Ok(match (was_seen, hold.state()) {
        (true, HoldState::Released) => {
            Ok("a running kernel and the host see each other's writes".into())
        }
        (true, _) => {
            Err("a running kernel does not see the host's writes to coherent host memory".into())
        }
        (false, _) => {
            Err("the host does not see a running kernel's writes to coherent host memory".into())
        }
    })
}

/// Checks that some new stream makes progress during a hold. The streams are created during the
/// hold, as the scenario probes create them. To add a queue, AMD's driver must then preempt the
/// spinning kernel.
pub fn other_streams_progress(runtime: Runtime, kernels: &Kernels) -> Result<Outcome> {
    let (held, hold) = (Stream::create(runtime)?, Hold::new(runtime)?);
    let marks = (0..STREAMS).map(|_| Mark::new(runtime)).collect::<Result<Vec<_>>>()?;
    kernels.hold(&hold, 5 * TIMEOUT, &held, None)?;
    within(TIMEOUT, || hold.state() != HoldState::Queued);
    let streams = (0..STREAMS).map(|_| Stream::create(runtime)).collect::<Result<Vec<_>>>()?;
    marks.iter().zip(&streams).try_for_each(|(mark, stream)| kernels.mark(mark, stream))?;
    let overtook = within(TIMEOUT, || marks.iter().any(Mark::is_set));
    let state = hold.state();
    hold.release();
    runtime.synchronize()?;
    Ok(match (state, overtook) {
        (HoldState::Running, true) => Ok("a new stream overtakes a spinning kernel".into()),
        (HoldState::Running, false) => Err(format!(
            "none of {STREAMS} new streams overtakes a spinning kernel: all share its hardware queue; raise GPU_MAX_HW_QUEUES or CUDA_DEVICE_MAX_CONNECTIONS"
        )),
        _ => Err("making a stream waits for a spinning kernel, as it would if the driver could not preempt it".into()),
    })
}
