//! A probe, and the values that its dimensions can take.

use std::mem;

use serde::{Deserialize, Serialize};
use streamgate_gpu::DataType;

use crate::{
    expected::reduces,
    scenario::step::{CallKind, Operator},
};

/// The index of a probe's first call, and of the call that must follow it.
pub(super) const EARLIER: usize = 0;
pub(super) const LATER: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Grouping {
    Grouped,
    Ungrouped,
    /// The call shares its group with a small all-reduce on another stream, and is nested in a second.
    TwoStreams,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum StreamUse {
    Plain,
    Null,
    /// The null stream, under the handle `hipStreamLegacy`.
    Legacy,
    PerThread,
    Blocking,
    HighPriority,
    LowPriority,
    /// A plain stream that another thread calls on.
    OtherThread,
}

/// Which rank is the root of a broadcast or a reduce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Root {
    First,
    Middle,
    Last,
}

/// Which communicator the calls use. The discriminants of the first four are their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum CommunicatorUse {
    First,
    Second,
    Split,
    NonBlocking,
    /// The second, aborted in the middle of a collective and made again. The calls are its first two.
    AfterAbort,
}

/// What happens between the two calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Between {
    Nothing,
    /// Another communicator makes a call on the later call's stream.
    OtherCommunicator,
    /// The earlier call's stream is destroyed.
    Destroy,
    /// The later call is first captured into a graph.
    Capture,
}

/// What the communicator has done before the two calls, with all of it in flight at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum History {
    None,
    /// This many calls alternate between two streams.
    Switches(u32),
    /// This many calls go on one stream.
    OneStream(u32),
    /// This many streams are made, used once and destroyed.
    NewStreams(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Value {
    Kind(CallKind),
    Grouping(Grouping),
    /// The size that the call's `count` stands for. It is rounded up to whole elements.
    Bytes(usize),
    Type(DataType),
    Operator(Operator),
    Root(Root),
    InPlace(bool),
    Stream(StreamUse),
    OtherDevice(bool),
    Replayed(bool),
    // The rest belong to the whole probe, and count as the later call's.
    Communicator(CommunicatorUse),
    Between(Between),
    /// Whether the later call returns to the stream that was used before the earlier call's.
    Back(bool),
    History(History),
}

/// One call's value in one dimension.
pub(super) type Setting = (usize, Value);

/// One call's possible values in one respect. The first is that of [`Probe::PLAIN`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dimension {
    pub call: usize,
    pub values: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ProbeCall {
    pub kind: CallKind,
    pub grouping: Grouping,
    pub bytes: usize,
    pub dtype: DataType,
    pub op: Operator,
    pub root: Root,
    pub is_in_place: bool,
    pub stream: StreamUse,
    pub on_other_device: bool,
    pub is_replayed: bool,
}

/// Two calls of one communicator on different streams, of which the later must follow the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub(super) calls: [ProbeCall; 2],
    pub(super) communicator: CommunicatorUse,
    pub(super) between: Between,
    pub(super) goes_back: bool,
    pub(super) history: History,
}

impl Value {
    pub fn is_like(self, other: Self) -> bool {
        mem::discriminant(&self) == mem::discriminant(&other)
    }

    pub fn is_of_whole_probe(self) -> bool {
        matches!(self, Self::Communicator(_) | Self::Between(_) | Self::Back(_) | Self::History(_))
    }
}

impl StreamUse {
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null | Self::Legacy)
    }
}

impl Dimension {
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.values.iter().map(|&value| (self.call, value))
    }

    pub fn is_like(&self, value: Value) -> bool {
        self.values[0].is_like(value)
    }
}

impl ProbeCall {
    /// Whether the stream's handle means a different stream on each device.
    fn has_special_handle(&self) -> bool {
        self.stream.is_null() || self.stream == StreamUse::PerThread
    }

    fn is_valid(&self) -> bool {
        (self.op == Operator::Sum
            || reduces(self.kind.function()) && self.op.is_portable(self.dtype))
            && (self.root == Root::First || self.kind.has_root())
            && (!self.is_in_place || self.kind.works_in_place())
            && !(self.on_other_device && self.has_special_handle())
            // A group joins its streams with events, and HIP crashes in a wait for one that was
            // recorded on the legacy handle (ROCm/rocm-systems #11011).
            && !(self.stream == StreamUse::Legacy && self.grouping == Grouping::TwoStreams)
            && !(self.is_replayed
                && (self.stream.is_null() || self.grouping == Grouping::TwoStreams))
    }
}

impl Probe {
    /// Two small grouped sums of floats, on two plain streams.
    pub(super) const PLAIN: Self = Self {
        calls: [ProbeCall {
            kind: CallKind::AllReduce,
            grouping: Grouping::Grouped,
            bytes: 1 << 10,
            dtype: DataType::F32,
            op: Operator::Sum,
            root: Root::First,
            is_in_place: false,
            stream: StreamUse::Plain,
            on_other_device: false,
            is_replayed: false,
        }; 2],
        communicator: CommunicatorUse::First,
        between: Between::Nothing,
        goes_back: false,
        history: History::None,
    };

    pub(super) fn with(mut self, (call, value): Setting) -> Self {
        let call = &mut self.calls[call];
        match value {
            Value::Kind(kind) => call.kind = kind,
            Value::Grouping(grouping) => call.grouping = grouping,
            Value::Bytes(bytes) => call.bytes = bytes,
            Value::Type(dtype) => call.dtype = dtype,
            Value::Operator(op) => call.op = op,
            Value::Root(root) => call.root = root,
            Value::InPlace(is) => call.is_in_place = is,
            Value::Stream(stream) => call.stream = stream,
            Value::OtherDevice(is) => call.on_other_device = is,
            Value::Replayed(is) => call.is_replayed = is,
            Value::Communicator(communicator) => self.communicator = communicator,
            Value::Between(between) => self.between = between,
            Value::Back(is) => self.goes_back = is,
            Value::History(history) => self.history = history,
        }
        self
    }

    /// The probe with `value` set for both its calls.
    pub(super) fn with_both(self, value: Value) -> Self {
        self.with((EARLIER, value)).with((LATER, value))
    }

    /// The probe with its two calls swapped.
    pub(super) fn mirrored(mut self) -> Self {
        self.calls.reverse();
        self
    }

    pub(super) fn has(&self, setting: Setting) -> bool {
        self.with(setting) == *self
    }

    /// The probe's value in every dimension.
    pub(super) fn settings(&self) -> impl Iterator<Item = Setting> + use<> {
        let of_call = |(index, call): (usize, ProbeCall)| {
            [
                Value::Kind(call.kind),
                Value::Grouping(call.grouping),
                Value::Bytes(call.bytes),
                Value::Type(call.dtype),
                Value::Operator(call.op),
                Value::Root(call.root),
                Value::InPlace(call.is_in_place),
                Value::Stream(call.stream),
                Value::OtherDevice(call.on_other_device),
                Value::Replayed(call.is_replayed),
            ]
            .map(|value| (index, value))
        };
        let whole = [
            Value::Communicator(self.communicator),
            Value::Between(self.between),
            Value::Back(self.goes_back),
            Value::History(self.history),
        ];
        self.calls
            .into_iter()
            .enumerate()
            .flat_map(of_call)
            .chain(whole.map(|value| (LATER, value)))
    }

    pub(super) fn is_valid(&self) -> bool {
        let [earlier, later] = &self.calls;
        let can_go_between = match self.between {
            Between::Destroy => !earlier.has_special_handle(),
            // A non-blocking communicator may launch on a thread that is not the capture's.
            Between::Capture => {
                !later.stream.is_null() && self.communicator != CommunicatorUse::NonBlocking
            }
            Between::Nothing | Between::OtherCommunicator => true,
        };
        can_go_between
            && earlier.is_valid()
            && later.is_valid()
            && !(earlier.stream.is_null() && later.stream.is_null())
    }

    /// Whether a hold must show the probe's order, because the clocks cannot see into a graph.
    pub(super) fn needs_hold(&self) -> bool {
        self.calls.iter().any(|call| call.is_replayed)
    }

    /// Whether only the library can order the calls. The runtime itself orders the null stream with
    /// blocking and per-thread streams.
    pub(super) fn depends_on_library(&self) -> bool {
        let streams = self.calls.map(|call| call.stream);
        !(streams.iter().any(|stream| stream.is_null())
            && (streams.contains(&StreamUse::PerThread) || streams.contains(&StreamUse::Blocking)))
    }

    pub(super) fn bytes(&self) -> usize {
        self.calls.iter().map(|call| call.bytes).sum()
    }
}
