//! Reads a policy's file. Every mistake in one is an error that shows its line.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Deserialize;
use streamgate_reports::{Evidence, Level};
use toml::Spanned;

use super::{
    commands::{PolicyCommand, resolve_program},
    flags::{self, FlagTable},
};
use crate::{
    cases,
    cell::Selected,
    cli::{CaseArgs, release::LatencyArgs},
    error::Result,
    input::Source,
    options::RunOptions,
    redacted_toml::redacted_toml,
    rules::KnownFailure,
    spec::CaseSpec,
    target::Target,
    variables::Environment,
};

const SCHEMA: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(rename = "schema")]
    _schema: Option<u32>,
    target: Option<Spanned<String>>,
    evidence: Option<Evidence>,
    require: Option<Spanned<Vec<Spanned<String>>>>,
    baseline: Option<Spanned<String>>,
    repeat: Option<Spanned<u32>>,
    options: Option<Spanned<FlagTable>>,
    latency: Option<Spanned<FlagTable>>,
    #[serde(default)]
    stack: Vec<PolicyStack>,
    #[serde(default)]
    command: Vec<PolicyCommand>,
    #[serde(default)]
    known_failure: Vec<KnownFailure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyStack {
    pub name: Spanned<String>,
    pub rocm: Option<String>,
    pub rccl: Option<String>,
    pub python: Option<String>,
    #[serde(default)]
    pub env: Environment,
}

pub struct Policy {
    pub path: PathBuf,
    /// The file's text without secrets, for the result folder.
    pub redacted_text: String,
    pub target: Target,
    /// The weakest evidence that the policy accepts.
    pub evidence: Evidence,
    pub stacks: Vec<PolicyStack>,
    /// Whether the policy has no `[[stack]]`, so that its one stack is the command line's.
    pub has_default_stack: bool,
    /// The name of the stack that the others are compared with.
    pub baseline: Option<String>,
    pub selection: Vec<Selected>,
    pub repeat: u32,
    pub options: RunOptions,
    pub level: Option<Level>,
    /// The `bench` case for each `ngpus`, if the policy has a latency budget.
    pub latency: Vec<Selected>,
    pub known_failures: Vec<KnownFailure>,
}

impl Source {
    /// Selects the cases of `require`. A whole name means that case alone. Any other entry is a
    /// part of a name, or a scenario file. The `commands` are required whether or not they are named.
    fn required_cases(
        &self,
        require: &Spanned<Vec<Spanned<String>>>,
        commands: &[PolicyCommand],
        options: &RunOptions,
    ) -> Result<Vec<Selected>> {
        let mut selection: Vec<Selected> = Vec::new();
        let is_command = |name: &str| commands.iter().any(|command| command.name() == name);
        for name in require.get_ref().iter().filter(|name| !is_command(name.get_ref())) {
            let text = if name.get_ref().ends_with(".toml") {
                self.resolve(name.get_ref())
            } else {
                name.get_ref().clone()
            };
            for selected in cases::select(cases::built_in(options), &[text], true, options)
                .map_err(|error| self.error(name.span(), error))?
            {
                let is_file = |one: &Selected| matches!(one.spec, CaseSpec::ScenarioFile { .. });
                match selection.iter().find(|other| other.case.name == selected.case.name) {
                    Some(duplicate) if is_file(duplicate) || is_file(&selected) => {
                        return Err(self.error(
                            name.span(),
                            format!(
                                "another required case is also called `{}`",
                                duplicate.case.name
                            ),
                        ));
                    }
                    Some(_) => {}
                    None => selection.push(Selected { required: true, ..selected }),
                }
            }
        }
        if selection.is_empty() && commands.is_empty() {
            Err(self.error(require.span(), "it requires no case"))
        } else {
            Ok(selection)
        }
    }

    /// Resolves a path from the policy's own folder. `ref:` and `sim:` names are kept.
    fn resolve(&self, name: &str) -> String {
        let is_path = !name.starts_with("ref:") && !name.starts_with("sim:");
        self.path
            .parent()
            .filter(|_| is_path)
            .map_or(name.into(), |folder| folder.join(name).to_string_lossy().into())
    }

    /// Checks that stack names are distinct, and that every stack and case that is named exists.
    fn check_names(&self, file: &File, selection: &[Selected]) -> Result<()> {
        let names: Vec<&str> =
            file.stack.iter().map(|stack| stack.name.get_ref().as_str()).collect();
        if let Some((_, duplicate)) =
            file.stack.iter().enumerate().find(|&(index, _)| names[..index].contains(&names[index]))
        {
            return Err(self.error(duplicate.name.span(), "another stack has this name"));
        }
        let mut mentioned = file
            .baseline
            .iter()
            .chain(file.known_failure.iter().filter_map(|known| known.stack.as_ref()));
        if let Some(unknown) = mentioned.find(|name| !names.contains(&name.get_ref().as_str())) {
            return Err(self.error(
                unknown.span(),
                format!("no stack has this name; the stacks are {}", names.join(", ")),
            ));
        }
        if let Some(baseline) = file.baseline.as_ref().filter(|_| names.len() == 1) {
            return Err(self.error(
                baseline.span(),
                "the baseline is the only stack, so nothing would be gated",
            ));
        }
        for known in &file.known_failure {
            let case = known.case.get_ref();
            if !(selection.iter().any(|selected| selected.case.name == *case)
                || case == CaseSpec::BENCH && file.latency.is_some())
            {
                return Err(
                    self.error(known.case.span(), "the policy runs no case with this whole name")
                );
            }
            known.check(self)?;
        }
        Ok(())
    }
}

impl Policy {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path, "policy")?;
        let redacted_text = redacted_toml(&source.text);
        let mut file: File = source.parse(SCHEMA)?;
        let target = match &file.target {
            Some(name) => Target::from_str(name.get_ref(), false)
                .ok()
                .filter(|&target| target != Target::Auto)
                .ok_or_else(|| {
                    source.error(name.span(), "the target is rocm, cuda, virtual or sim")
                })?,
            None => Target::Rocm,
        };
        let table = file.options.take().map(Spanned::into_inner).unwrap_or_default();
        let case_args: CaseArgs = flags::parse(&table, &source)?;
        if case_args.python.len() > 1
            && let Some(key) = table.keys().find(|key| key.get_ref() == "python")
        {
            return Err(
                source.error(key.span(), "to compare Pythons, give each [[stack]] its `python`")
            );
        }
        let options = case_args.options();
        let mut selection = match &file.require {
            Some(require) => source.required_cases(require, &file.command, &options)?,
            None => cases::select(cases::built_in(&options), &[], true, &options)?,
        };
        for command in &file.command {
            selection.push(command.select(&selection, &source)?);
        }
        let bench = |latency: &Spanned<FlagTable>| {
            let arguments: LatencyArgs = flags::parse(latency.get_ref(), &source)?;
            let bench = (arguments.options().iter().map(cases::bench::select))
                .collect::<Result<Vec<_>>>()
                .map_err(|error| source.error(latency.span(), error))?;
            (file.baseline.as_ref().map(|_| bench))
                .ok_or_else(|| source.error(latency.span(), "a latency budget needs a `baseline`"))
        };
        let latency = file.latency.as_ref().map(bench).transpose()?.unwrap_or_default();
        if let Some(repeat) =
            file.repeat.as_ref().filter(|repeat| !(1..=100_000).contains(repeat.get_ref()))
        {
            return Err(source.error(repeat.span(), "`repeat` is from 1 to 100000"));
        }
        source.check_names(&file, &selection)?;
        file.known_failure.iter_mut().for_each(|known| known.is_in_policy = true);

        let has_default_stack = file.stack.is_empty();
        if has_default_stack {
            file.stack.push(PolicyStack {
                name: Spanned::new(0..0, "default".into()),
                rocm: None,
                rccl: None,
                python: None,
                env: Environment::new(),
            });
        }
        for stack in &mut file.stack {
            [&mut stack.rocm, &mut stack.rccl]
                .into_iter()
                .flatten()
                .for_each(|name| *name = source.resolve(name));
            if let Some(python) = &mut stack.python {
                let beside_policy = source.resolve(python);
                let is_environment = Path::new(&beside_policy).join("bin/python").exists();
                *python =
                    if is_environment { beside_policy } else { resolve_program(python, &source) };
            }
        }
        Ok(Self {
            path: path.into(),
            redacted_text,
            target,
            evidence: file.evidence.unwrap_or(Evidence::Hardware),
            stacks: file.stack,
            has_default_stack,
            baseline: file.baseline.map(Spanned::into_inner),
            selection,
            repeat: file.repeat.map_or(1, Spanned::into_inner),
            options,
            level: case_args.level,
            latency,
            known_failures: file.known_failure,
        })
    }
}
