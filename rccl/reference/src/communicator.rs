//! One rank of a communicator: its GPU resources, and the launches that its ordering asks for.

use std::{
    env,
    ffi::{CStr, c_char},
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use streamgate_gpu::{
    Collective, CollectiveKind, Event, Kernels, Registered, Runtime, Stream, StreamHandle, UniqueId,
};
use streamgate_kernels::args::{SG_CHANNELS, SG_CHUNK_BYTES, sg_all_reduce_args};
use streamgate_ordering::{self as ordering, Ordering, Variant};

use crate::{
    error::{Error, Result},
    segment::{MAX_RANKS, Segment},
};

/// How long a rank waits for its peers, at start-up and inside a kernel.
static PEER_TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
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

/// One collective call whose arguments have been checked. The buffers are device addresses.
pub struct Call {
    pub collective: Collective,
    pub input: u64,
    pub output: u64,
    pub stream: ordering::Stream,
}

pub struct Communicator {
    pub device: u32,
    ordering: Ordering,
    pub state: RankState,
}

/// One rank's identity and GPU resources. The fields drop in this order, which unregisters the
/// segment before it is unmapped.
pub struct RankState {
    pub rank: u32,
    pub ranks: u32,
    runtime: Runtime,
    launched: u64,
    kernels: Kernels,
    done: Event,
    scratch: Event,
    _internal: Stream,
    registered: Registered,
    pub segment: Segment,
}

impl Communicator {
    /// Joins a communicator on the current device. [`Self::wait_for_peers`] completes the join.
    pub fn join(id: &UniqueId, rank: i32, ranks: i32) -> Result<Self> {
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
            rank,
            ranks,
            runtime,
            launched: 0,
            kernels,
            done,
            scratch,
            _internal: internal,
            registered,
            segment,
        };
        Ok(Self { device, ordering, state })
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
        self.state.segment.check()?;
        let mut newest_first = Vec::new();
        for stream in calls.iter().map(|call| call.stream) {
            if !newest_first.contains(&stream) {
                newest_first.insert(0, stream);
            }
        }
        let (launch_stream, others) = (newest_first[0], &newest_first[1..]);
        self.state.runtime.with_device(self.device, || {
            let mut batch = Batch { state: &mut self.state, calls };
            if batch.state.ranks == 1 {
                // As in RCCL, a communicator of one rank never reaches the ordering code.
                return calls
                    .iter()
                    .try_for_each(|call| batch.state.launch_kernel(call, call.stream, None));
            }
            let capturing = batch.state.stream(launch_stream).is_capturing()?;
            for &other in others {
                if batch.state.stream(other).is_capturing()? != capturing {
                    return Err(Error::InvalidUsage(
                        "a group mixes captured and uncaptured streams".into(),
                    ));
                }
            }
            self.ordering.launch(&mut batch, launch_stream, others, capturing)
        })
    }
}

impl RankState {
    fn stream(&self, stream: ordering::Stream) -> Stream {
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

    /// Launches the kernel of one collective on `stream`, with `stop` as its stop event.
    fn launch_kernel(
        &mut self,
        call: &Call,
        stream: ordering::Stream,
        stop: Option<ordering::Event>,
    ) -> Result<()> {
        let (stream, stop) = (self.stream(stream), stop.map(|event| self.event(event)));
        // SAFETY: the segment's slot has the sizes that the kernel needs, and outlives queued work.
        // The caller of `Communicator::launch` guarantees that the call's buffers are valid.
        unsafe {
            match call.collective.kind {
                CollectiveKind::AllReduce => {
                    self.kernels.all_reduce(&self.all_reduce_argument(call), &stream, stop)
                }
            }
        }?;
        self.launched += 1;
        Ok(())
    }

    fn all_reduce_argument(&self, call: &Call) -> sg_all_reduce_args {
        let Collective { dtype, op, count, .. } = call.collective;
        let base = self.registered.device_address();
        let (counters, staging) = self.segment.slot(self.launched);
        let chunks = count.div_ceil(SG_CHUNK_BYTES as usize / dtype.bytes());
        sg_all_reduce_args {
            in_: call.input,
            out: call.output,
            count: count as u64,
            counters: base + counters,
            staging: base + staging,
            failed: base,
            limit_ticks: self.kernels.ticks(*PEER_TIMEOUT),
            rank: self.rank,
            ranks: self.ranks,
            channels: chunks.min(SG_CHANNELS as usize) as u32,
            dtype: dtype as u32,
            op: op as u32,
            reserved: 0,
        }
    }
}

/// One group's calls on one communicator, as the device that the ordering logic drives.
struct Batch<'a> {
    state: &'a mut RankState,
    calls: &'a [Call],
}

impl ordering::Device for Batch<'_> {
    type Error = Error;

    fn record(&mut self, event: ordering::Event, stream: ordering::Stream) -> Result<()> {
        Ok(self.state.stream(stream).record(self.state.event(event))?)
    }

    fn wait(&mut self, stream: ordering::Stream, event: ordering::Event) -> Result<()> {
        Ok(self.state.stream(stream).wait(self.state.event(event))?)
    }

    fn launch(&mut self, stream: ordering::Stream, stop: Option<ordering::Event>) -> Result<()> {
        let last = self.calls.len() - 1;
        (self.calls.iter().enumerate()).try_for_each(|(index, call)| {
            self.state.launch_kernel(call, stream, stop.filter(|_| index == last))
        })
    }
}
