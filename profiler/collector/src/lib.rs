//! The collector: a preloaded library that records which stream each piece of GPU work came from.
//!
//! On ROCm it is a rocprofiler-sdk tool, or uses HIP's tracer hook; on CUDA it uses CUPTI. Every source
//! takes the stream when the call is entered, because a GPU record can arrive before the call returns.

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
