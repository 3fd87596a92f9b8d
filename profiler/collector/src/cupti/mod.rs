//! Traces CUDA programs through CUPTI.

#[allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod bindings;
#[rustfmt::skip]
mod arguments;
mod callbacks;
mod handover;
mod library;
mod session;
mod subscribe;

#[cfg(test)]
pub use arguments::CALLS;
pub use subscribe::source;
