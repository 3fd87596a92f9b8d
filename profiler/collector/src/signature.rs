//! Reads the stream, the event and other values from a call's arguments. Where they are is worked
//! out once, when the call is first seen.

use std::{ffi::c_void, sync::OnceLock};

use streamgate_gpu::bindings::hip;
use streamgate_trace::{GpuKind, spool::Direction};

use crate::{
    ffi::field,
    recording::{self, Capture},
};

const PER_THREAD_STREAM: u64 = 2;
/// An upper bound on operation ids. Ids are dense, and no interface has a quarter as many.
pub const MOST_OPERATIONS: usize = 4096;

/// An argument that matters, and its offset in what the source passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Stream(u32),
    /// A pointer to a struct, and the stream's offset in that.
    StreamInStruct(u32, u32),
    Event(u32),
    CopyKind(u32),
    Bytes(u32),
    /// The device that becomes current.
    Device(u32),
}

/// A generated table of the arguments of each call, sorted by the call's name.
pub type Table = &'static [(&'static str, &'static [Argument])];

/// What the collector knows of one runtime function.
pub struct Signature {
    /// The id of the function's name in the spool.
    pub name: u32,
    /// Whether a GPU record should follow.
    pub makes_work: bool,
    /// The kind of work that the call asks for. `None` for a graph launch, which can hold any kind.
    pub kind: Option<GpuKind>,
    /// Whether the call destroys the stream that it names or, if it names none, may destroy any
    /// stream.
    pub destroys_streams: bool,
    pub capture: Option<Capture>,
    arguments: &'static [Argument],
    /// Whether the call runs on the null stream although it takes no stream, as a synchronous copy
    /// or memset does.
    implies_null: bool,
    /// For the per-thread form of a call, the highest handle that means the thread's own stream: 0
    /// on CUDA, and 1 on HIP.
    per_thread_up_to: Option<u64>,
    direction: Direction,
}

/// The arguments of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Values {
    pub stream: Option<u64>,
    pub event: u64,
    pub direction: Direction,
    pub bytes: u64,
    pub device: Option<u32>,
}

impl Signature {
    pub fn new(table: Table, name: &str) -> Self {
        let (plain, per_thread_up_to) = [("_spt", 1), ("_ptsz", 0), ("_ptds", 0)]
            .into_iter()
            .find_map(|(suffix, handle)| Some((name.strip_suffix(suffix)?, Some(handle))))
            .unwrap_or((name, None));
        let find = |name: &str| {
            table.binary_search_by_key(&name, |&(call, _)| call).ok().map(|index| table[index].1)
        };
        let kind = GpuKind::issued_by(name);
        let captures = [("BeginCapture", Capture::Begins), ("EndCapture", Capture::Ends)];
        Self {
            name: recording::permanent_name(name),
            makes_work: kind.is_some() || name.contains("GraphLaunch"),
            kind,
            destroys_streams: name.contains("StreamDestroy") || name.contains("DeviceReset"),
            capture: captures
                .into_iter()
                .find(|(word, _)| name.contains(word))
                .map(|(_, capture)| capture),
            arguments: find(name).or_else(|| find(plain)).unwrap_or_default(),
            implies_null: kind.is_some_and(|kind| kind != GpuKind::Kernel)
                && !name.contains("Async"),
            per_thread_up_to,
            direction: Direction::named_in(name),
        }
    }

    /// # Safety
    /// `payload` must hold this call's arguments, in the layout of the table's source.
    #[inline]
    pub unsafe fn read(&self, payload: *const c_void) -> Values {
        let mut values = Values {
            stream: self.implies_null.then_some(0),
            direction: self.direction,
            ..Values::default()
        };
        for &argument in self.arguments {
            // SAFETY: the caller promises the layout, the offsets are from the source's header, and
            // a program's pointer to a launch configuration is null or valid.
            unsafe {
                match argument {
                    Argument::Stream(at) => values.stream = Some(field(payload, at)),
                    Argument::StreamInStruct(at, inner) => {
                        let config = field::<*const c_void>(payload, at);
                        values.stream = (!config.is_null()).then(|| field(config, inner));
                    }
                    Argument::Event(at) => values.event = field(payload, at),
                    Argument::CopyKind(at) => values.direction = direction(field(payload, at)),
                    Argument::Bytes(at) => values.bytes = field(payload, at),
                    Argument::Device(at) => values.device = Some(field(payload, at)),
                }
            }
        }
        if values.stream.zip(self.per_thread_up_to).is_some_and(|(handle, last)| handle <= last) {
            values.stream = Some(PER_THREAD_STREAM);
        }
        values
    }
}

/// Whether a call is only a query, as `cuCtxGetCurrent` does.
pub fn is_query(name: &str) -> bool {
    GpuKind::issued_by(name).is_none() && name.contains("Get")
}

fn direction(kind: hip::hipMemcpyKind) -> Direction {
    match kind {
        hip::hipMemcpyHostToHost => Direction::HtoH,
        hip::hipMemcpyHostToDevice => Direction::HtoD,
        hip::hipMemcpyDeviceToHost => Direction::DtoH,
        hip::hipMemcpyDeviceToDevice | hip::hipMemcpyDeviceToDeviceNoCU => Direction::DtoD,
        _ => Direction::Unknown,
    }
}

/// One source's signatures, by operation id. Ids differ between releases, so calls are identified
/// by name.
pub struct Signatures {
    table: Table,
    known: Box<[OnceLock<Signature>]>,
}

impl Signatures {
    pub fn new(table: Table) -> Self {
        Self { table, known: (0..=MOST_OPERATIONS).map(|_| OnceLock::new()).collect() }
    }

    #[inline]
    pub fn get(&self, operation: u32, name: impl FnOnce() -> String) -> &Signature {
        let index = (operation as usize).min(MOST_OPERATIONS);
        let name = || if index < MOST_OPERATIONS { name() } else { "unknown call".into() };
        self.known[index].get_or_init(|| Signature::new(self.table, &name()))
    }
}

/// The offset of a call's stream argument, for compile-time assertions.
pub const fn stream_offset(table: Table, call: &str) -> u32 {
    match table {
        [(name, arguments), ..] if name.len() == call.len() && name.eq_ignore_ascii_case(call) => {
            let mut index = 0;
            loop {
                if let Argument::Stream(at) = arguments[index] {
                    return at;
                }
                index += 1;
            }
        }
        [_] | [] => 0,
        _ => {
            let (first, second) = table.split_at(table.len() / 2);
            stream_offset(first, call) + stream_offset(second, call)
        }
    }
}
