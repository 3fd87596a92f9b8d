//! The binary, used as people use it. Everything here runs on the simulator.

mod bad_input;
mod commands;
mod faults;
mod processes;
mod scenarios;
mod simulator;
mod support;
mod variants;
