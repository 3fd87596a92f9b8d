//! The binary, used as people use it. All but `real_rocm` runs on the simulator.

mod awkward;
mod bad_input;
mod bench;
mod commands;
mod doctor;
mod faults;
mod gate;
mod launchers;
mod long_runs;
mod manual;
mod mounts;
mod neighbours;
mod perf;
mod processes;
mod profile;
mod real_rocm;
mod sanitizer;
mod scenarios;
mod simulator;
mod support;
mod terminal;
mod traces;
mod trees;
mod variants;
mod virtual_device;
