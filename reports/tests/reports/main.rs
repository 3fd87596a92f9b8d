//! Tests of the report formats and of the rccl-tests readers. They share one binary, so that they are linked once.

mod changes;
mod evidence;
mod formats;
mod perf;
mod perf_logs;
mod sample_runs;
mod snapshots;
mod trace_rows;
