//! The format of `results.json`. Fields may be added, with a default; none may change its meaning
//! or be removed.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    gate::{Gate, Ruling},
    latency::Latency,
    paths::Paths,
    sanitized::Sanitized,
};

/// One run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The format's version.
    pub schema: u32,
    /// The version of streamgate that ran.
    #[serde(default)]
    pub version: String,
    /// The command, as it could be typed again.
    #[serde(default)]
    pub command: String,
    /// When the run began, in RFC 3339.
    #[serde(default)]
    pub started: String,
    /// The machines that took part. There are several under a launcher, and in a run that was merged
    /// or was resumed elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Host>,
    /// How many planned cells have not been run, because the run is going on or was stopped.
    #[serde(default)]
    pub unfinished: usize,
    /// What a reader should know about the whole run.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The folder that the command was run in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub folder: String,
    /// The inherited variables that can change what a GPU stack does, without secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// A hash of all that was to run, by which `--resume` identifies the run.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub plan: String,
    /// For a run with `--shard`: its `index` and `count`, and what `merge` needs of the whole run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<serde_json::Value>,
    /// The result of applying a policy to the cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// The rulings of a run that has no policy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Ruling>,
    /// The cells, in the order in which they ended.
    pub cells: Vec<Cell>,
}

impl Results {
    /// The version that this release writes.
    pub const SCHEMA: u32 = 1;
}

/// A machine on which streamgate or its ranks ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// The host name.
    pub name: String,
    /// The name of each GPU that ranks could see. Empty if no rank ran here.
    pub gpus: Vec<String>,
    /// The kernel driver and its version, or what stood in for it. `None` if that is not known.
    pub driver: Option<String>,
    /// How long streamgate ran here. It is 0 for a node that only ran ranks.
    pub seconds: f64,
}

/// One case on one stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// An id that is unique in the run, and is the name of the cell's folder.
    pub id: String,
    /// The case's name.
    pub case: String,
    /// The target: `rocm`, `cuda`, `virtual` or `sim`.
    pub target: String,
    /// The runtime, as it was typed or found.
    pub runtime: String,
    /// The collective library, as it was typed or found.
    pub rccl: String,
    /// The variables set with `--env`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Which repetition this is, from 0.
    pub repeat: u32,
    /// What the ranks ran on. `None` if no runtime could be loaded at all.
    pub evidence: Option<Evidence>,
    /// Whether this is a known-bad run, which is meant to fail.
    pub control: bool,
    /// What happened.
    pub outcome: Outcome,
    /// The kind of failure.
    pub signature: Option<String>,
    /// The reason for the outcome, with any raw codes and signals.
    pub detail: String,
    /// For a control, whether it failed in the way that it must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_expected: Option<bool>,
    /// The id of the control that this cell's pass depends on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_id: Option<String>,
    /// Whether the case was named exactly, so that a skip leaves the run without a verdict.
    #[serde(default)]
    pub required: bool,
    /// Whether a kernel that the virtual device cannot run took part, so that only order was judged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub data_unchecked: bool,
    /// How the virtual device ran the cell's kernels. `None` on other targets, and if none was launched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Kernels>,
    /// What the runtime was seen to do, for a conformance case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observations: Vec<Observation>,
    /// The number of ranks.
    #[serde(default)]
    pub ranks: u32,
    /// The devices that the ranks used.
    #[serde(default)]
    pub devices: Vec<String>,
    /// How long the cell took.
    #[serde(default)]
    pub seconds: f64,
    /// A command that runs this cell again.
    #[serde(default)]
    pub repro: String,
    /// Further facts about how the cell ran, such as which triggers were proved.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The files that the ranks' calls were bound to.
    #[serde(default)]
    pub libraries: Vec<Library>,
    /// Where the trace showed each stream's work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<RowCount>,
    /// For a PyTorch case, the work on each row of each rank's trace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace_rows: Vec<crate::trace_rows::TraceRows>,
    /// The interface that the trace's records came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_source: Option<String>,
    /// How the rows were chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribution: Option<String>,
    /// What one launch cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// What the sanitizer or the guard saw, if either was on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sanitizer: Option<Sanitized>,
    /// For a candidate of `bench`: its comparison with the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<Latency>,
    /// For a launch-path case: what it probed, and where it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<Paths>,
    /// The words of `repro`, after the program's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// The name that a policy or `NAME=` gave the stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_name: Option<String>,
    /// Why the outcome does not count: `known failure`, `not promised` or `baseline`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excused: Option<String>,
    /// What the case asks of the stack. `None` for a benchmark and for random scenarios.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    /// The settings that determine what the cell ran, without secrets, for `replay` and `--resume`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<serde_json::Value>,
}

/// How much a case asks of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    /// What every caller may rely on.
    Promised,
    /// Also the order between a communicator's separate calls on different streams, which NCCL
    /// keeps and no document promises.
    Strict,
}

/// What happened in a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Everything was as expected, and was proved.
    Pass,
    /// A defect showed.
    Fail,
    /// Nothing failed, but something could not run or had no evidence.
    #[default]
    NoVerdict,
    /// The stack cannot run this case.
    Skip,
}

/// What implemented the runtime's C interface, from the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// streamgate's stand-in runtime.
    Simulated,
    /// A vendor's runtime with no GPU driver behind it.
    HostOnly,
    /// A vendor's runtime on a GPU.
    Hardware,
}

/// How the virtual device ran kernels. If they ran in several ways, the last of these applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernels {
    /// streamgate's own kernels ran as code that was compiled for the host.
    HostBuild,
    /// A kernel's GPU code was interpreted.
    Executed,
    /// A kernel was not run, or not to its end.
    Skipped,
}

/// A library that the ranks used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    /// The library's role: `runtime` or `collectives`, after `baseline-` for the baseline of `bench`.
    pub role: String,
    /// The file, with links resolved.
    pub path: String,
    /// The file's SHA-256.
    pub sha256: String,
    /// The version that the library reports.
    pub version: Option<String>,
    /// Whether the library is the simulator or a reference variant, and not a vendor's release.
    pub stand_in: bool,
}

/// One stream's work of one kind, in one rank's trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RowCount {
    pub rank: u32,
    pub stream: String,
    pub kind: String,
    pub issued: u64,
    pub found: Vec<RowShare>,
}

/// How many of a stream's events one row holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RowShare {
    pub device: u32,
    pub row: u64,
    pub events: u64,
}

/// The cost of one small collective on an unchanged stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Median time in the library's calls for one launch, with tracing off.
    pub enqueue_ns: u64,
    /// Median time of a batch that was waited for, divided by its length.
    pub collective_ns: u64,
    /// Runtime calls for one launch, by name. `None` where the collector cannot trace.
    pub calls: Option<BTreeMap<String, f64>>,
    /// Packets that 100 launches put on the compute queues, as the virtual device counted them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packets_per_100: Option<f64>,
}

/// One answer of a runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Observation {
    pub question: String,
    pub answer: String,
    /// Whether the answer is defined. It is not for a use after free, whose answer may vary.
    pub defined: bool,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
