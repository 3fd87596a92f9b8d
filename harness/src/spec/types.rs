//! The specification of a cell, and the id and the fingerprint that follow from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use streamgate_workloads::identity::fingerprint;

use crate::{
    options::{BenchOptions, RunOptions},
    secrets,
    stack::VirtualDevice,
    target::Target,
    variables::Environment,
};

/// The settings that determine what one cell runs. It holds secrets in clear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellSpec {
    pub case: CaseSpec,
    pub stack: StackSpec,
    /// For `bench`: the stack that this one is compared with.
    pub baseline: Option<StackSpec>,
    #[serde(default)]
    pub options: RunOptions,
    /// Which repetition this is, from 0.
    pub repeat: u32,
    /// Whether this is a known-bad run, which must fail.
    #[serde(default)]
    pub control: bool,
    /// Whether the case was named exactly, so that a skip leaves the run without a verdict.
    #[serde(default)]
    pub required: bool,
}

/// Which case a cell runs. A scenario's `sha256` is that of its steps, so comments may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum CaseSpec {
    BuiltIn {
        name: String,
        /// Whether the name is also part of another case's name.
        #[serde(default)]
        needs_exact: bool,
        sha256: Option<String>,
    },
    ScenarioFile {
        name: String,
        /// The path as the user typed it.
        path: String,
        sha256: String,
    },
    Command {
        words: Vec<String>,
        /// The case's name, if a policy gave it one.
        name: Option<String>,
    },
    Bench(BenchOptions),
    Explore {
        seed: u64,
        programs: Option<u64>,
        time: Option<Duration>,
    },
}

/// A runtime, a collective library and an environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackSpec {
    /// The name that a policy or `NAME=` gave the stack.
    pub name: Option<String>,
    pub target: Target,
    pub runtime: LibrarySpec,
    pub collectives: LibrarySpec,
    #[serde(default)]
    pub env: Environment,
    pub virtual_device: Option<VirtualDevice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibrarySpec {
    /// The value as the user typed it, or the path at which the file was found.
    pub label: String,
    /// The name that `NAME=` gave the library.
    pub name: Option<String>,
    /// The file's hash, or `None` for a runtime that the dynamic loader finds by its own search.
    pub sha256: Option<String>,
    /// Whether the cell swaps this library in, so that a command must name it to run the cell again.
    #[serde(default)]
    pub is_swapped: bool,
}

impl CaseSpec {
    pub const COMMAND: &str = "command";
    pub const BENCH: &str = "bench";
    pub const EXPLORE: &str = "explore";

    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn { name, .. } | Self::ScenarioFile { name, .. } => name,
            Self::Command { name, .. } => name.as_deref().unwrap_or(Self::COMMAND),
            Self::Bench(_) => Self::BENCH,
            Self::Explore { .. } => Self::EXPLORE,
        }
    }
}

impl CellSpec {
    /// The same cell as a control. A control is never required, and no finding of it is suppressed.
    pub fn into_control(self) -> Self {
        let options = RunOptions { sanitizer: Default::default(), ..self.options };
        Self { control: true, required: false, options, ..self }
    }

    /// The texts that the cell's id is made of. Some may be empty.
    pub fn id_parts(&self) -> [String; 7] {
        let setting = |(name, value): (&String, &String)| {
            format!("{name}={}", secrets::redact_value(name, value))
        };
        let variation = match &self.case {
            CaseSpec::Bench(bench) if bench.is_one_of_several => {
                format!("g{}", bench.gpus_per_process)
            }
            _ => self.options.python_name.clone().unwrap_or_default(),
        };
        [
            self.case.name().into(),
            self.stack.runtime.label.clone(),
            self.stack.collectives.label.clone(),
            variation,
            self.stack.env.iter().map(setting).collect::<Vec<_>>().join(" "),
            if self.repeat > 0 { format!("repeat {}", self.repeat) } else { String::new() },
            if self.control { "control" } else { "" }.into(),
        ]
    }

    /// A hash that is equal for two cells exactly if their specifications are, secrets included.
    pub fn fingerprint(&self) -> String {
        fingerprint(&compact_json(self).to_string())
    }
}

/// `value` as JSON, without the fields that are null, false or empty. An option that a later
/// release adds then changes no fingerprint until it is used.
pub fn compact_json(value: &impl Serialize) -> Value {
    fn is_kept(value: &mut Value) -> bool {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| is_kept(field));
                !fields.is_empty()
            }
            Value::Array(items) => !items.is_empty(),
            other => !matches!(other, Value::Null | Value::Bool(false)),
        }
    }
    let mut json = serde_json::to_value(value).expect("a specification has only text for keys");
    is_kept(&mut json);
    json
}
