//! The vendors' C declarations, written by `ci/regenerate`.
//!
//! Call a function through its field in the table, which reports a missing symbol as an error. The
//! table's method of the same name panics instead.
#![allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

#[rustfmt::skip]
pub mod cuda;
#[rustfmt::skip]
pub mod hip;
#[rustfmt::skip]
pub mod nccl;
