//! The steps of a scenario, as they are written in its file.

use std::fmt;

use serde::{Deserialize, Serialize};
use streamgate_gpu::{CollectiveKind, DataType, ReduceOp};

use crate::journal::Signature;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "op",
    deny_unknown_fields,
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
pub(crate) enum Step {
    Buffers {
        names: Vec<String>,
        #[serde(default, rename = "type")]
        dtype: DataType,
        #[serde(default = "default_elements")]
        elements: usize,
        #[serde(default, skip_serializing_if = "is_default")]
        per_rank: bool,
    },
    Create {
        stream: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        handle_of: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kind: Option<StreamKind>,
    },
    Destroy {
        stream: String,
    },
    Launch {
        stream: String,
        kernel: Kernel,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<String>,
        to: String,
        #[serde(default, skip_serializing_if = "is_default")]
        up_to: Option<u32>,
    },
    Copy {
        stream: String,
        from: String,
        to: String,
    },
    Collective(Call),
    Group {
        steps: Vec<Step>,
    },
    Remake {
        #[serde(default)]
        comm: usize,
    },
    Abort {
        #[serde(default)]
        comm: usize,
        #[serde(default, skip_serializing_if = "is_default")]
        stream: Option<String>,
    },
    Capture(Call),
    Replay {
        stream: String,
        graph: String,
        #[serde(default, skip_serializing_if = "is_default")]
        sync: Option<bool>,
    },
    Record {
        stream: String,
        event: String,
    },
    Wait {
        stream: String,
        event: String,
    },
    Sync {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stream: Option<String>,
    },
    Poll {
        stream: String,
    },
    Pause {
        rank: u32,
        milliseconds: u64,
    },
    Parallel {
        threads: Vec<Vec<Step>>,
    },
    Repeat {
        times: u32,
        steps: Vec<Step>,
    },
    Hold {
        stream: String,
    },
    Release {
        hold: String,
    },
    ProveDangling {
        stream: String,
    },
    ProveIndependent {
        stream: String,
        hold: String,
    },
    ProveFree {
        stream: String,
        hold: String,
    },
    ExpectBlocked {
        stream: String,
        hold: String,
    },
    ExpectFree {
        stream: String,
        hold: String,
    },
    Check {
        buffer: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signature: Option<Signature>,
    },
}

/// The keys of a `collective` step. A `capture` step has the same, and `graph`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Call {
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: CallKind,
    pub stream: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub graph: Option<String>,
    #[serde(default)]
    pub comm: usize,
    pub from: String,
    pub to: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operator: Option<Operator>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub root: Option<u32>,
    /// How many ranks ahead the receiver of a send is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distance: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grouped: Option<bool>,
    /// Whether the call is in an inner group of its own, as under PyTorch's coalescing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nested: bool,
    /// Whether a device other than the communicator's is current during the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_device: bool,
    /// Whether the call names the null stream as `hipStreamLegacy`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub legacy: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operator {
    #[default]
    Sum,
    Prod,
    Max,
    Min,
    Avg,
    /// An operator from `ncclRedOpCreatePreMulSum` that doubles each input.
    PremulSum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CallKind {
    #[default]
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Reduce,
    AllToAll,
    /// Every rank sends to one peer, and receives from another.
    SendRecv,
}

/// The ways to make a communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MadeBy {
    #[default]
    InitRank,
    NonBlocking,
    /// `ncclCommInitAll`, which puts all ranks in one process.
    InitAll,
    /// A split of communicator 0 that keeps all ranks, and reverses their order.
    Split,
    /// A split of communicator 0 into the even and the odd ranks, each in reverse order.
    SplitHalves,
}

/// How a stream differs from a non-blocking one that the main thread uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StreamKind {
    /// An ordinary stream, all of whose steps run on a dedicated thread.
    OwnThread,
    /// A dedicated thread's per-thread stream.
    PerThread,
    Blocking,
    HighPriority,
    LowPriority,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kernel {
    Fill,
    Add,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn default_elements() -> usize {
    1024
}

impl fmt::Display for Step {
    /// Writes the step's `op`, and the stream or array that it acts on.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = serde_json::to_value(self).map_err(|_| fmt::Error)?;
        let words: Vec<_> =
            ["op", "stream", "buffer"].iter().filter_map(|&key| fields[key].as_str()).collect();
        f.write_str(&words.join(" "))
    }
}

impl Step {
    pub fn buffers(names: &[&str], dtype: DataType, elements: usize) -> Self {
        let names = names.iter().map(|&name| name.into()).collect();
        Self::Buffers { names, dtype, elements, per_rank: false }
    }

    pub fn create(stream: &str, kind: Option<StreamKind>) -> Self {
        Self::Create { stream: stream.into(), handle_of: None, kind }
    }

    pub fn fill(stream: &str, to: &str, up_to: Option<u32>) -> Self {
        Self::Launch {
            stream: stream.into(),
            kernel: Kernel::Fill,
            from: None,
            to: to.into(),
            up_to,
        }
    }

    pub fn add(stream: &str, from: &str, to: &str) -> Self {
        let (stream, from, to) = (stream.into(), Some(from.into()), to.into());
        Self::Launch { stream, kernel: Kernel::Add, from, to, up_to: None }
    }

    pub fn check(buffer: &str) -> Self {
        Self::Check { buffer: buffer.into(), signature: None }
    }
}

impl Call {
    /// A sum over all ranks, as a group of one.
    pub fn sum(stream: &str, comm: usize, from: &str, to: &str) -> Self {
        Self { stream: stream.into(), comm, from: from.into(), to: to.into(), ..Self::default() }
    }
}

impl CallKind {
    pub const ALL: [Self; 7] = [
        Self::AllReduce,
        Self::AllGather,
        Self::ReduceScatter,
        Self::Broadcast,
        Self::Reduce,
        Self::AllToAll,
        Self::SendRecv,
    ];

    /// The library's function. A send stands for itself and the receive that goes with it.
    pub fn function(self) -> CollectiveKind {
        CollectiveKind::ALL[self as usize]
    }

    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce)
    }

    pub fn works_in_place(self) -> bool {
        !matches!(self, Self::AllToAll | Self::SendRecv)
    }
}

impl fmt::Display for CallKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Operator {
    pub const ALL: [Self; 6] =
        [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::Avg, Self::PremulSum];

    /// How the ranks' elements are combined.
    pub fn reduction(self) -> ReduceOp {
        match self {
            Self::Sum | Self::PremulSum => ReduceOp::Sum,
            Self::Prod => ReduceOp::Prod,
            Self::Max => ReduceOp::Max,
            Self::Min => ReduceOp::Min,
            Self::Avg => ReduceOp::Avg,
        }
    }

    /// What each input is multiplied by first.
    pub fn factor(self) -> Option<u8> {
        (self == Self::PremulSum).then_some(2)
    }

    /// Whether every GPU gives the same bits. MI300's 8-bit floats have another bias, which shows
    /// when two are multiplied.
    pub fn is_portable(self, dtype: DataType) -> bool {
        !(matches!(self, Self::Prod | Self::PremulSum) && DataType::FP8.contains(&dtype))
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl MadeBy {
    /// The communicators that `ranks` ranks form. Each lists its members in its own order.
    pub fn teams(self, ranks: u32) -> Vec<Vec<u32>> {
        let backwards = |step: u32, colour: u32| {
            (0..ranks).rev().filter(|rank| rank % step == colour).collect()
        };
        match self {
            Self::InitRank | Self::NonBlocking | Self::InitAll => vec![(0..ranks).collect()],
            Self::Split => vec![backwards(1, 0)],
            Self::SplitHalves => vec![backwards(2, 0), backwards(2, 1)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_call_has_the_function_of_its_name() {
        let names = CallKind::ALL.map(|kind| kind.function().name().replace('_', "-"));
        assert_eq!(names, CallKind::ALL.map(|kind| kind.to_string().replace("-recv", "")));
    }
}
