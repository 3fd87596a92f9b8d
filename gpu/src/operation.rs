//! [`Collective`]: a collective operation as a value, without its buffers, stream or communicator.
//!
//! To add a collective, add its line to `collective_kinds!` below. Every `match` on
//! [`CollectiveKind`] is exhaustive, so the compiler then lists the code that must handle it.

use serde::{Deserialize, Serialize};

use crate::DataType;

/// Defines the enum, its list and its names from one table, so that they cannot disagree.
macro_rules! collective_kinds {
    ($($(#[$doc:meta])* $kind:ident: $name:literal, $symbol:literal;)*) => {
        /// Which collective a call performs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum CollectiveKind {
            $($(#[$doc])* $kind,)*
        }

        impl CollectiveKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The collective's name in launch records and traces.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The C function that performs the collective.
            pub const fn symbol(self) -> &'static str {
                match self {
                    $(Self::$kind => $symbol,)*
                }
            }
        }
    };
}

collective_kinds! {
    /// Combines all ranks' inputs, element by element, and gives the result to every rank.
    AllReduce: "all_reduce", "ncclAllReduce";
    /// Gives every rank all ranks' inputs, one after another.
    AllGather: "all_gather", "ncclAllGather";
    /// Combines all ranks' inputs, and gives each rank its own part of the result.
    ReduceScatter: "reduce_scatter", "ncclReduceScatter";
    /// Gives the root's input to every rank.
    Broadcast: "broadcast", "ncclBroadcast";
    /// Combines all ranks' inputs, and gives the result to the root.
    Reduce: "reduce", "ncclReduce";
    /// Gives each rank its own part of every rank's input. RCCL also calls it `ncclAllToAll`.
    AllToAll: "all_to_all", "ncclAlltoAll";
    /// Sends the input to one peer.
    Send: "send", "ncclSend";
    /// Receives the output from one peer.
    Recv: "recv", "ncclRecv";
}

/// How a reduction combines elements. The discriminants are those of `ncclRedOp_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ReduceOp {
    #[default]
    Sum,
    Prod,
    Max,
    Min,
    Avg,
}

impl ReduceOp {
    /// Every operator, in the order of their codes.
    pub const ALL: [Self; 5] = [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::Avg];
}

/// What a collective call computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collective {
    /// Which collective is performed.
    pub kind: CollectiveKind,
    /// The element type of both buffers.
    pub dtype: DataType,
    /// How the ranks' elements are combined, if the collective reduces.
    pub op: ReduceOp,
    /// The C function's `count` argument, in elements.
    pub count: usize,
    /// The root of a broadcast or a reduce, or the peer of a send or a receive.
    pub root: u32,
    /// If set, each input is multiplied by this before the sum, through an operator from
    /// `ncclRedOpCreatePreMulSum`. `op` must be a sum.
    pub factor: Option<u8>,
}

impl Collective {
    /// A collective of any kind. A kind that has no operator or no root ignores that argument.
    pub fn new(
        kind: CollectiveKind,
        dtype: DataType,
        op: ReduceOp,
        count: usize,
        root: u32,
    ) -> Self {
        Self { kind, dtype, op, count, root, factor: None }
    }

    /// An all-reduce of `count` elements.
    pub fn all_reduce(dtype: DataType, op: ReduceOp, count: usize) -> Self {
        Self::new(CollectiveKind::AllReduce, dtype, op, count, 0)
    }

    /// How many elements one rank reads from its input and writes to its output, in a communicator
    /// with the given number of ranks.
    pub fn buffer_lengths(self, ranks: u32) -> [usize; 2] {
        let (one, all) = (self.count, self.count.saturating_mul(ranks as usize));
        match self.kind {
            CollectiveKind::AllReduce | CollectiveKind::Broadcast | CollectiveKind::Reduce => {
                [one; 2]
            }
            CollectiveKind::AllGather => [one, all],
            CollectiveKind::ReduceScatter => [all, one],
            CollectiveKind::AllToAll => [all; 2],
            CollectiveKind::Send => [one, 0],
            CollectiveKind::Recv => [0, one],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bindings::nccl::*;

    #[test]
    fn kind_codes_agree_with_the_kernels() {
        use streamgate_kernels::args::*;
        let kernels = [
            SG_ALL_REDUCE,
            SG_ALL_GATHER,
            SG_REDUCE_SCATTER,
            SG_BROADCAST,
            SG_REDUCE,
            SG_ALL_TO_ALL,
        ];
        let names = kernels.map(|code| CollectiveKind::ALL[code as usize].name());
        assert_eq!(
            names.join(" "),
            "all_reduce all_gather reduce_scatter broadcast reduce all_to_all"
        );
    }

    #[test]
    fn operator_codes_agree_with_nccl() {
        let ours = ReduceOp::ALL.map(|op| op as u32);
        assert_eq!(ours, [ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg]);
        assert_eq!(ours.len() as u32, ncclNumOps);
    }
}
