//! [`Collective`]: a collective operation as a value, without its buffers, stream or communicator.
//!
//! To add a collective, add its line to `collective_kinds!` below. Every `match` on
//! [`CollectiveKind`] is exhaustive, so the compiler then lists the code that must handle it.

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
}

/// How a reduction combines elements. The discriminants are those of `ncclRedOp_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ReduceOp {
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

/// What a collective call computes. Only the constructors make one, so a field can be added for a
/// new kind, such as a broadcast's root, without a change to any caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collective {
    /// Which collective is performed.
    pub kind: CollectiveKind,
    /// The element type of both buffers.
    pub dtype: DataType,
    /// How the ranks' elements are combined.
    pub op: ReduceOp,
    /// The C function's `count` argument, in elements.
    pub count: usize,
}

impl Collective {
    /// An all-reduce of `count` elements.
    pub fn all_reduce(dtype: DataType, op: ReduceOp, count: usize) -> Self {
        Self { kind: CollectiveKind::AllReduce, dtype, op, count }
    }

    /// How many elements one rank reads from its input and writes to its output, in a communicator
    /// with the given number of ranks.
    pub fn buffer_lengths(self, _ranks: u32) -> [usize; 2] {
        match self.kind {
            CollectiveKind::AllReduce => [self.count; 2],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bindings::nccl::*;

    #[test]
    fn operator_codes_agree_with_nccl() {
        let ours = ReduceOp::ALL.map(|op| op as u32);
        assert_eq!(ours, [ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg]);
        assert_eq!(ours.len() as u32, ncclNumOps);
    }
}
