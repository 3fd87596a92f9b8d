//! What a hold needs of a device.

use std::time::{Duration, Instant};

use streamgate_gpu::{Hold, HoldState, Kernels, Mark, Result, Runtime, Stream};

use super::outcome::Grade;
use crate::wait::within;

const TIMED_LIMIT: Duration = Duration::from_millis(100);
/// A busy host only makes a spin look longer, so the quickest of several counts.
const TRIES: usize = 8;
/// Clocks differ fourfold between chips.
const TOLERATED: std::ops::Range<f64> = 0.9..2.0;
const PATIENCE: Duration = Duration::from_secs(3);
/// Twice around HIP's pool of four queues.
const STREAMS: usize = 8;

pub fn ends_on_time(runtime: Runtime, kernels: &Kernels) -> Result<Grade> {
    let stream = Stream::create(runtime)?;
    // As multiples of the limit.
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

pub fn hears_the_host(runtime: Runtime, kernels: &Kernels) -> Result<Grade> {
    let (stream, hold) = (Stream::create(runtime)?, Hold::new(runtime)?);
    kernels.hold(&hold, PATIENCE, &stream, None)?;
    let was_heard = within(PATIENCE, || hold.state() == HoldState::Running);
    hold.release();
    stream.synchronize()?;
    Ok(match (was_heard, hold.state()) {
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

/// The streams are made during the hold, as a probe makes them. For a new queue, AMD's driver must
/// take the spinning kernel off the GPU and put it back.
pub fn is_overtaken(runtime: Runtime, kernels: &Kernels) -> Result<Grade> {
    let (held, hold) = (Stream::create(runtime)?, Hold::new(runtime)?);
    let marks = (0..STREAMS).map(|_| Mark::new(runtime)).collect::<Result<Vec<_>>>()?;
    kernels.hold(&hold, 5 * PATIENCE, &held, None)?;
    within(PATIENCE, || hold.state() != HoldState::Queued);
    let streams = (0..STREAMS).map(|_| Stream::create(runtime)).collect::<Result<Vec<_>>>()?;
    marks.iter().zip(&streams).try_for_each(|(mark, stream)| kernels.mark(mark, stream))?;
    let overtook = within(PATIENCE, || marks.iter().any(Mark::is_set));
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
