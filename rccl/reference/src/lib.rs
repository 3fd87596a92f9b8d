//! A small librccl: all-reduce on one node, through whichever GPU runtime the process uses.
//!
//! The harness links it once for each ordering variant. It exists to show that a check fires on a
//! known defect and stays quiet on a known fix. It is no release of RCCL, and not built for speed.

mod communicator;
mod error;
mod exports;
mod group;
mod segment;
