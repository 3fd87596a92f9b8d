//! A small librccl: the collectives, send and receive on one node, through whichever GPU runtime the process uses.
//!
//! The harness links this crate once for each ordering variant, to show that a check fails on a
//! known defect and passes on a known fix. The library is not a release of RCCL, and is not built
//! for speed.

mod communicator;
mod error;
mod exports;
mod group;
mod implicit_order;
mod kernels;
mod lifetime;
mod operators;
mod segment;
