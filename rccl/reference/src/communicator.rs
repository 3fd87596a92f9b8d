//! One rank of a communicator: its GPU resources, and the launches that its ordering asks for.

use std::{
    env,
    ffi::{CStr, c_char},
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use streamgate_gpu::{Event, Kernels, Registered, Runtime, Stream, StreamHandle, UniqueId};
use streamgate_ordering::{self as ordering, Ordering, Variant};

use crate::{
    error::{Error, Result},
    implicit_order,
    kernels::{Call, Launch, Planner},
    operators::Operators,
    segment::{MAX_RANKS, Segment},
};

/// How long a rank waits for its peers, at start-up and inside a kernel.
pub static PEER_TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    let milliseconds =
        env::var("STREAMGATE_REF_TIMEOUT_MS").ok().and_then(|value| value.parse().ok());
    Duration::from_millis(milliseconds.unwrap_or(120_000))
});

/// The name of the variant that this copy of the library was linked as.
pub fn variant_name() -> &'static CStr {
    unsafe extern "C" {
        static streamgate_flavor: c_char;
    }
    // SAFETY: the link step defines the symbol as a string literal.
    unsafe { CStr::from_ptr(&raw const streamgate_flavor) }
}

pub fn runtime() -> Result<Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(&runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Runtime::of_this_process()?;
    Ok(*RUNTIME.get_or_init(|| runtime))
}

pub struct Communicator {
    pub device: u32,
    /// Whether joining waits for the peers.
    pub is_blocking: bool,
    ordering: Ordering,
    pub operators: Operators,
    pub state: RankState,
}

/// One rank's identity and GPU resources. The fields drop in this order, which unregisters the
/// segment before it is unmapped.
pub struct RankState {
    pub planner: Planner,
    runtime: Runtime,
    variant: Variant,
    kernels: Kernels,
    done: Event,
    scratch: Event,
    /// The event that every graph records when its replay ends. The first capture makes it.
    replayed: Option<Event>,
    _internal: Stream,
    _registered: Registered,
    pub segment: Segment,
}

impl Communicator {
    /// Joins a communicator on the current device. [`Self::wait_for_peers`] completes the join.
    pub fn join(id: &UniqueId, rank: i32, ranks: i32, is_blocking: bool) -> Result<Self> {
        if !(1..=MAX_RANKS as i32).contains(&ranks) || !(0..ranks).contains(&rank) {
            return Err(Error::InvalidArgument(format!(
                "rank {rank} of {ranks}: a communicator has 1 to {MAX_RANKS} ranks"
            )));
        }
        let (rank, ranks, runtime) = (rank as u32, ranks as u32, runtime()?);
        let device = runtime.current_device()?;
        let variant: Variant =
            variant_name().to_string_lossy().parse().expect("the link step names a variant");
        let api = runtime.api();
        let properties = ordering::Runtime {
            stop_events: api.has_stop_events(),
            destroy_blocks: api.destroy_blocks(),
        };
        let internal = Stream::create(runtime)?;
        let ordering = Ordering::new(variant, properties, ordering::Stream(internal.handle().0))
            .map_err(|reason| Error::InvalidUsage(format!("on {api}, {reason}")))?;

        let segment = Segment::attach(id, rank, ranks)?;
        let (host, bytes) = segment.range();
        let resources = || -> Result<_> {
            // SAFETY: `RankState` drops the registration before the segment.
            let registered = unsafe { Registered::new(runtime, host, bytes) }?;
            Ok((
                registered,
                Kernels::load(runtime)?,
                Event::create(runtime)?,
                Event::create(runtime)?,
            ))
        };
        let (registered, kernels, done, scratch) = resources().inspect_err(|_| segment.fail())?;
        let state = RankState {
            planner: Planner::new(
                rank,
                ranks,
                registered.device_address(),
                kernels.ticks(*PEER_TIMEOUT),
            ),
            runtime,
            variant,
            kernels,
            done,
            scratch,
            replayed: None,
            _internal: internal,
            _registered: registered,
            segment,
        };
        Ok(Self { device, is_blocking, ordering, operators: Operators::default(), state })
    }

    /// The status that `ncclCommGetAsyncError` gives.
    pub fn status(&self) -> Result<()> {
        self.state.segment.check()?;
        if self.state.segment.is_complete() { Ok(()) } else { Err(Error::InProgress) }
    }

    pub fn wait_for_peers(&self) -> Result<()> {
        self.state.segment.wait_for_peers(*PEER_TIMEOUT)
    }

    /// Launches one group's calls on this communicator. As in RCCL and NCCL, they all run on the
    /// last distinct stream that the group named.
    ///
    /// # Safety
    /// The streams must be live, and the arrays valid until the work has ended.
    pub unsafe fn launch(&mut self, calls: &[Call]) -> Result<()> {
        self.status().map_err(|error| match error {
            Error::InProgress => {
                Error::InvalidArgument("the communicator is still being made".into())
            }
            other => other,
        })?;
        let mut newest_first = Vec::new();
        for stream in calls.iter().map(|call| call.stream) {
            if !newest_first.contains(&stream) {
                newest_first.insert(0, stream);
            }
        }
        let (launch_stream, others) = (newest_first[0], &newest_first[1..]);
        let state = &mut self.state;
        state.runtime.with_device(self.device, || {
            let launches = state.planner.plan(&state.segment, calls);
            if state.planner.ranks == 1 && !calls.iter().any(Call::is_point_to_point) {
                // As in RCCL, a collective of one rank never reaches the ordering code.
                return launches.iter().zip(calls).try_for_each(|(launch, call)| {
                    // SAFETY: the segment outlives queued work, and the caller keeps the buffers.
                    unsafe { launch.on(&state.kernels, &state.stream(call.stream), None) }
                });
            }
            let capturing = state.stream(launch_stream).is_capturing()?;
            for &other in others {
                if state.stream(other).is_capturing()? != capturing {
                    return Err(Error::InvalidUsage(
                        "a group mixes captured and uncaptured streams".into(),
                    ));
                }
            }
            if capturing && state.replayed.is_none() {
                state.replayed = Some(Event::create(state.runtime)?);
            }
            let mut batch = Batch { state, launches: &launches, device: self.device, capturing };
            self.ordering.launch(&mut batch, launch_stream, others, capturing)
        })
    }
}

impl RankState {
    fn stream(&self, stream: ordering::Stream) -> Stream {
        // HIP crashes in a wait for an event that was recorded on `hipStreamLegacy`
        // (ROCm/rocm-systems #11011). The null handle names the same stream.
        if stream.0 == Stream::legacy(self.runtime).handle().0 {
            return Stream::null(self.runtime);
        }
        // SAFETY: the caller of `launch` guarantees that the group's streams are live. The only
        // other handle that gets here is the one that record-on-switch remembers. That one may be
        // destroyed, which is the defect that the variant exists to reproduce.
        unsafe { Stream::unchecked(self.runtime, StreamHandle(stream.0)) }
    }

    fn event(&self, event: ordering::Event) -> &Event {
        match event {
            ordering::Event::Done => &self.done,
            ordering::Event::Scratch => &self.scratch,
        }
    }
}

/// One group's kernels on one communicator, as the device that the ordering logic drives.
struct Batch<'a> {
    state: &'a RankState,
    launches: &'a [Launch],
    device: u32,
    capturing: bool,
}

impl ordering::Device for Batch<'_> {
    type Error = Error;

    fn record(&mut self, event: ordering::Event, stream: ordering::Stream) -> Result<()> {
        Ok(self.state.stream(stream).record(self.state.event(event))?)
    }

    fn wait(&mut self, stream: ordering::Stream, event: ordering::Event) -> Result<()> {
        Ok(self.state.stream(stream).wait(self.state.event(event))?)
    }

    /// As in RCCL, a replay follows the communicator's last replay. As in NCCL, `safe` also orders
    /// replays and eager launches against each other.
    fn launch(&mut self, stream: ordering::Stream, stop: Option<ordering::Event>) -> Result<()> {
        let state = self.state;
        let (stream, is_safe) = (state.stream(stream), state.variant == Variant::Safe);
        let launch_kernels = || {
            (1..).zip(self.launches).try_for_each(|(number, launch)| {
                let stop = stop.filter(|_| number == self.launches.len());
                // SAFETY: the segment outlives queued work, and the caller of `Communicator::launch`
                // keeps the buffers.
                unsafe { launch.on(&state.kernels, &stream, stop.map(|event| state.event(event))) }
            })
        };
        match &state.replayed {
            // SAFETY: a graph may be replayed only while its communicator exists, which owns the events.
            Some(replayed) if self.capturing => unsafe {
                if is_safe {
                    stream.capture_wait(&state.done)?;
                }
                stream.capture_wait(replayed)?;
                launch_kernels()?;
                return Ok(stream.capture_record(replayed)?);
            },
            Some(replayed) if is_safe => stream.wait(replayed)?,
            _ => {}
        }
        let caller = (self.device, state.segment.range().0 as usize);
        implicit_order::around(state.runtime, caller, state.variant, &stream, launch_kernels)
    }
}
