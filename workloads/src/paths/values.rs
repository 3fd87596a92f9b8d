//! The values of each dimension of the probes.

use streamgate_gpu::DataType;

use super::probe::{Between, CommunicatorUse, Grouping, Root, StreamUse, Value};
use crate::scenario::step::{CallKind, Operator};

pub const MIB: usize = 1 << 20;
/// The sizes that are paired with other values. The third is an odd number of elements of every
/// type, and more than one chunk of the reference library.
pub const SIZES: [usize; 4] = [1 << 10, 1, 40_008, MIB];

// Each of these stands for its dimension.
pub const KIND: Value = Value::Kind(CallKind::AllReduce);
pub const GROUPING: Value = Value::Grouping(Grouping::Grouped);
pub const SIZE: Value = Value::Bytes(SIZES[0]);
pub const TYPE: Value = Value::Type(DataType::F32);
pub const OPERATOR: Value = Value::Operator(Operator::Sum);
pub const ROOT: Value = Value::Root(Root::First);
pub const IN_PLACE: Value = Value::InPlace(false);
pub const STREAM: Value = Value::Stream(StreamUse::Plain);
pub const DEVICE: Value = Value::OtherDevice(false);
pub const REPLAYED: Value = Value::Replayed(false);
pub const COMMUNICATOR: Value = Value::Communicator(CommunicatorUse::First);
pub const BETWEEN: Value = Value::Between(Between::Nothing);
pub const BACK: Value = Value::Back(false);

pub const NON_BLOCKING: Value = Value::Communicator(CommunicatorUse::NonBlocking);
pub const ONE_STREAM: [Value; 2] = [GROUPING, Value::Grouping(Grouping::Ungrouped)];

/// The usual values of the dimension of `plain`, which is the first of them.
pub fn values_like(plain: Value) -> Vec<Value> {
    use {Between::*, CommunicatorUse::*, StreamUse::*};
    let all: Vec<Value> = match plain {
        Value::Kind(_) => CallKind::ALL.map(Value::Kind).into(),
        Value::Grouping(_) => {
            [Grouping::Ungrouped, Grouping::TwoStreams].map(Value::Grouping).into()
        }
        Value::Bytes(_) => SIZES.map(Value::Bytes).into(),
        Value::Type(_) => DataType::ALL.into_iter().chain(DataType::FP8).map(Value::Type).collect(),
        Value::Operator(_) => Operator::ALL.map(Value::Operator).into(),
        Value::Root(_) => vec![Value::Root(Root::Last)],
        Value::InPlace(_) => vec![Value::InPlace(true)],
        Value::Stream(_) => [Null, PerThread, Blocking, HighPriority, LowPriority, OtherThread]
            .map(Value::Stream)
            .into(),
        Value::OtherDevice(_) => vec![Value::OtherDevice(true)],
        Value::Replayed(_) => vec![Value::Replayed(true)],
        Value::Communicator(_) => [Second, Split, NonBlocking].map(Value::Communicator).into(),
        Value::Between(_) => [OtherCommunicator, Capture, Destroy].map(Value::Between).into(),
        Value::Back(_) => vec![Value::Back(true)],
        Value::History(_) => Vec::new(),
    };
    [plain].into_iter().chain(all.into_iter().filter(|&value| value != plain)).collect()
}
