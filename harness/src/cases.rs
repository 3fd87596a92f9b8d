//! The cases, and which of them a command line asks for.

use std::path::Path;

use streamgate_ordering::Variant;
use streamgate_reports::Level;
use streamgate_workloads::{
    TorchCase,
    conformance::{TOPICS, Topic},
    ddp::Shape,
    rows::Pattern,
    scenario::{self, Load, Scenario},
};

use crate::{
    cli::{Tuning, release::Measure},
    error::{Context, Error, Result},
};

const DDP_RANKS: u32 = 4;
const USUAL_RANKS: u32 = 2;

#[derive(Clone)]
pub enum Case {
    Ddp,
    /// The built-in scenario at this index, at its least load. [`Case::scenario`] gives it another.
    Builtin(usize, Scenario),
    /// A user's scenario, and its path as typed.
    File(String, Scenario),
    /// Random scenarios under this name, run one after another.
    Programs(&'static str, Vec<Scenario>),
    LaunchCost,
    Rows(Pattern),
    BackendParity,
    Torch(TorchCase),
    Runtime(&'static Topic),
    /// A user's program and its arguments.
    Command(Vec<String>),
    /// Latency against a baseline.
    Bench(Measure),
}

pub struct Selected {
    pub case: Case,
    /// It was named exactly, so skipping it is no verdict.
    pub required: bool,
}

pub fn catalogue() -> Vec<Case> {
    let scenarios = scenario::builtin(Load::LEAST)
        .into_iter()
        .enumerate()
        .map(|(index, one)| Case::Builtin(index, one));
    [Case::Ddp]
        .into_iter()
        .chain(scenarios)
        .chain([Case::LaunchCost])
        .chain(
            [Pattern::ManyStreams, Pattern::HtodCopies, Pattern::GraphReplay, Pattern::SharedQueue]
                .map(Case::Rows),
        )
        .chain([Case::BackendParity, Case::Torch(TorchCase::Ddp), Case::Torch(TorchCase::Streams)])
        .chain(TOPICS.iter().map(Case::Runtime))
        .collect()
}

impl Case {
    pub fn name(&self) -> &str {
        match self {
            Self::Ddp => "ddp",
            Self::Builtin(_, scenario) | Self::File(_, scenario) => &scenario.name,
            Self::Programs(name, _) => name,
            Self::LaunchCost => "launch-cost",
            Self::Rows(Pattern::ManyStreams) => "many-streams",
            Self::Rows(Pattern::HtodCopies) => "htod-copies",
            Self::Rows(Pattern::GraphReplay) => "graph-replay",
            Self::Rows(Pattern::SharedQueue) => "shared-queue",
            Self::BackendParity => "backend-parity",
            Self::Torch(TorchCase::Ddp) => "torch-ddp",
            Self::Torch(TorchCase::Streams) => "torch-streams",
            Self::Runtime(topic) => topic.name,
            Self::Command(_) => "command",
            Self::Bench(_) => "bench",
        }
    }

    pub fn description(&self) -> &str {
        match self {
            Self::Ddp => {
                "Data-parallel training: gradients match the host's, and the trace has each stream on its row"
            }
            Self::Builtin(_, scenario) | Self::File(_, scenario) => &scenario.description,
            Self::Programs(..) => "Random scenarios",
            Self::LaunchCost => "Counts the runtime calls in one collective launch, and times it",
            Self::Rows(Pattern::ManyStreams) => {
                "More streams than hardware queues, each on a row of its own"
            }
            Self::Rows(Pattern::HtodCopies) => {
                "Small and large copies beside a running kernel, each on its stream's row"
            }
            Self::Rows(Pattern::GraphReplay) => {
                "Replayed graphs, whole and on the rows of the streams that launched them"
            }
            Self::Rows(Pattern::SharedQueue) => {
                "Threads launch at once on streams that share queues, each on its stream's row"
            }
            Self::BackendParity => {
                "rocprofiler-sdk and HIP's tracer hook give the same rows and arrows"
            }
            Self::Torch(TorchCase::Ddp) => {
                "PyTorch DDP under torch.profiler: Kineto groups the work by stream"
            }
            Self::Torch(TorchCase::Streams) => {
                "Nine PyTorch streams with copies: Kineto gives each its own row"
            }
            Self::Runtime(topic) => topic.description,
            Self::Command(_) => "A program of your own",
            Self::Bench(_) => "All-reduce latency against a baseline",
        }
    }

    /// Whether it calls the collective library that is under test.
    pub fn uses_library(&self) -> bool {
        !matches!(
            self,
            Self::Runtime(_)
                | Self::Rows(_)
                | Self::BackendParity
                | Self::Torch(TorchCase::Streams)
        )
    }

    /// A scenario's level follows from its steps.
    pub fn level(&self, tuning: &Tuning) -> Option<Level> {
        match self.least_scenario() {
            Some(scenario) if scenario.is_strict(self.layout(tuning).0) => Some(Level::Strict),
            _ if matches!(self, Self::Bench(_) | Self::Programs(..)) => None,
            _ => Some(Level::Promised),
        }
    }

    /// The scenario as a control runs it, if the case is one.
    pub fn least_scenario(&self) -> Option<&Scenario> {
        match self {
            Self::Builtin(_, scenario) | Self::File(_, scenario) => Some(scenario),
            _ => None,
        }
    }

    pub fn scenario(&self, load: Load) -> Option<Scenario> {
        match self {
            Self::Builtin(index, _) => Some(scenario::builtin(load).swap_remove(*index)),
            _ => self.least_scenario().cloned(),
        }
    }

    /// The number of ranks, and how many of them each process has.
    pub fn layout(&self, tuning: &Tuning) -> (u32, u32) {
        match (self, tuning.gpus_per_process.unwrap_or(1)) {
            (Self::Ddp | Self::Torch(TorchCase::Ddp), _) => (tuning.ranks.unwrap_or(DDP_RANKS), 1),
            (Self::Runtime(_) | Self::Rows(_) | Self::BackendParity | Self::Torch(_), _) => (1, 1),
            (Self::Command(_), _) => (1, 1),
            (Self::Bench(measure), _) => measure.layout(),
            (_, each) => (tuning.ranks.unwrap_or(USUAL_RANKS.max(each)), each),
        }
    }

    fn validate(&self, tuning: &Tuning) -> Result<()> {
        let (ranks, each) = self.layout(tuning);
        if ranks % each != 0 {
            return Err(Error::Usage(format!(
                "--ranks {ranks} is not a multiple of --gpus-per-process {each}"
            )));
        }
        let Some(scenario) = self.scenario(tuning.load(true)) else { return Ok(()) };
        let subject = if let Self::File(path, _) = self { path } else { &scenario.name };
        scenario.validate(ranks).or_usage(subject)?;
        scenario.control.iter().try_for_each(|control| {
            control
                .variant
                .parse::<Variant>()
                .map(drop)
                .or_usage(format_args!("{subject}: control"))
        })
    }
}

impl Tuning {
    pub fn load(&self, on_hardware: bool) -> Load {
        let usual = if on_hardware { Load::FULL } else { Load::SMALL };
        Load {
            bytes: self.size.unwrap_or(usual.bytes),
            iterations: self.iterations.unwrap_or(usual.iterations),
        }
    }

    pub fn shape(&self, on_hardware: bool) -> Shape {
        let usual = if on_hardware { Shape::FULL } else { Shape::SMALL };
        Shape {
            width: self.width.map_or(usual.width, |width| width as usize),
            bucket_bytes: self.bucket.unwrap_or(usual.bucket_bytes),
        }
    }
}

/// The built-in cases that match a filter, in their own order, and then the scenario files.
/// With `exact`, a filter that is a case's whole name matches no other.
pub fn select(arguments: &[String], exact: bool, tuning: &Tuning) -> Result<Vec<Selected>> {
    let all = catalogue();
    let matches_some = |filter: &str| all.iter().any(|case| case.name().contains(filter));
    let is_file = |argument: &&String| {
        argument.to_lowercase().ends_with(".toml")
            || (!matches_some(argument) && Path::new(argument).is_file())
    };
    let (files, filters): (Vec<&String>, Vec<&String>) = arguments.iter().partition(is_file);
    if let Some(unknown) = filters.iter().find(|filter| !matches_some(filter)) {
        let names: Vec<_> = all.iter().map(Case::name).collect();
        return Err(Error::Usage(format!(
            "no case matches `{unknown}`; the cases are {}",
            names.join(", ")
        )));
    }
    let names: Vec<String> = all.iter().map(|case| case.name().into()).collect();
    let matches = |name: &str, filter: &String| {
        if exact && names.contains(filter) { name == filter } else { name.contains(filter) }
    };
    let wanted = |case: &Case| {
        arguments.is_empty() || filters.iter().any(|filter| matches(case.name(), filter))
    };
    let mut selected: Vec<Selected> = (all.into_iter().filter(wanted))
        .map(|case| Selected {
            required: filters.iter().any(|filter| case.name() == *filter),
            case,
        })
        .collect();
    for path in files {
        let scenario = read_scenario(path)?;
        if selected.iter().any(|other| other.case.name() == scenario.name) {
            return Err(Error::Usage(format!(
                "{path}: another selected case is also called `{}`",
                scenario.name
            )));
        }
        selected.push(Selected { case: Case::File(path.clone(), scenario), required: true });
    }
    selected.iter().try_for_each(|one| one.case.validate(tuning))?;
    Ok(selected)
}

fn read_scenario(path: &str) -> Result<Scenario> {
    let subject = format!("cannot read scenario {path}");
    let text = crate::input::text(path.as_ref(), &subject)?;
    Scenario::parse(&text).or_usage(&subject)
}
