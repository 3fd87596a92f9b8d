//! The libamdhip64 stand-in.
#![allow(non_snake_case, non_upper_case_globals)]

mod engine;
mod event;
mod exports;
mod graph;
mod handle;
mod hook;
mod intercept;
mod kernel;
mod memory;
mod module;
mod packet;
mod settings;
mod stale;
mod state;
mod stream;
mod tools;

pub use exports::NAMES;
pub use settings::device_count;

/// A call's outcome: a value, or a `hipError_t` other than success.
type Status<T = ()> = Result<T, streamgate_gpu::bindings::hip::hipError_t>;
