//! The collector: a preloaded library that records which stream each piece of GPU work came from.
//!
//! The records come from one of three sources: rocprofiler-sdk or HIP's tracer hook on ROCm, and
//! CUPTI on CUDA. Every source reads the stream when the call is entered, because a GPU record can
//! arrive before the call returns. Records are appended to a spool file, which
//! `streamgate_trace::spool` turns into a trace.

#[cfg(test)]
mod argument_tests;
mod calls;
mod clock;
mod cupti;
mod exports;
mod ffi;
mod hook;
mod recording;
mod sdk;
mod session;
mod signature;
mod source;
