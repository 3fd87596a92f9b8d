//! The vendors' C declarations, written by `ci/regenerate`.
//!
//! Call a table's fields, which report a missing symbol. Its methods of the same names panic.
#![allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]

#[rustfmt::skip]
pub mod cuda;
#[rustfmt::skip]
pub mod hip;
#[rustfmt::skip]
pub mod nccl;
