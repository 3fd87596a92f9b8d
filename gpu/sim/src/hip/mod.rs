//! The libamdhip64 stand-in.
#![allow(non_snake_case, non_upper_case_globals)]

mod engine;
mod event;
mod exports;
mod graph;
mod hook;
mod intercept;
mod memory;
mod module;
mod stale;
mod state;
mod stream;
mod tools;

pub use exports::NAMES;
pub use state::device_count;

/// A call's outcome: a value, or a `hipError_t` other than success.
type Status<T = ()> = Result<T, streamgate_gpu::bindings::hip::hipError_t>;
