//! Traces through rocprofiler-sdk, called the SDK here. The SDK finds this library by its
//! `rocprofiler_configure`.

#[allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod bindings;
#[rustfmt::skip]
mod arguments;
mod callbacks;
mod configure;
mod forks;
mod hsa;
mod layout;
mod other_tools;
mod queues;
mod register;
mod tool;
mod writers;

#[cfg(test)]
pub use arguments::CALLS;
pub use tool::source;
