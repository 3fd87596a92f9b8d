//! One type for each kind of runtime handle, so that swapped arguments do not compile.

use std::fmt;

use crate::bindings::{cuda::*, hip::*, nccl::cudaStream_t};

/// A stream's address, for comparing and printing. Having one does not prove that the stream exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamHandle(pub usize);

impl StreamHandle {
    /// The null stream, in both HIP and CUDA.
    pub(crate) const NULL: Self = Self(0);
    /// `hipStreamLegacy` and `CU_STREAM_LEGACY`.
    pub(crate) const LEGACY: Self = Self(1);
    /// `hipStreamPerThread` and `CU_STREAM_PER_THREAD`.
    pub(crate) const PER_THREAD: Self = Self(2);
}

impl fmt::Display for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct EventHandle(usize);

#[derive(Clone, Copy)]
pub(crate) struct GraphHandle(usize);

/// An instantiated graph.
#[derive(Clone, Copy)]
pub(crate) struct GraphExecHandle(usize);

#[derive(Clone, Copy)]
pub(crate) struct ModuleHandle(usize);

/// A kernel in a loaded module. The default value is the null handle.
#[derive(Clone, Copy, Default)]
pub(crate) struct FunctionHandle(usize);

/// A CUDA context.
#[derive(Clone, Copy)]
pub(crate) struct ContextHandle(usize);

/// Converts between a handle and `Raw`, the pointer type that a vendor's header uses for it.
pub(crate) trait Handle<Raw> {
    fn from_raw(raw: Raw) -> Self;
    fn raw(self) -> Raw;
}

macro_rules! raw_types {
    ($($handle:ident: $($raw:ty),+;)*) => {$($(
        impl Handle<$raw> for $handle {
            fn from_raw(raw: $raw) -> Self {
                Self(raw as usize)
            }

            fn raw(self) -> $raw {
                self.0 as $raw
            }
        }
    )+)*};
}

raw_types! {
    StreamHandle: hipStream_t, CUstream, cudaStream_t;
    EventHandle: hipEvent_t, CUevent;
    GraphHandle: hipGraph_t, CUgraph;
    GraphExecHandle: hipGraphExec_t, CUgraphExec;
    ModuleHandle: hipModule_t, CUmodule;
    FunctionHandle: hipFunction_t, CUfunction;
    ContextHandle: CUcontext;
}
