//! A release policy, as its file gives it. Every mistake in one is an error that shows its line.

mod rulings;

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use serde::Deserialize;
use streamgate_reports::Evidence;
use toml::Spanned;

use crate::{
    cases::{self, Case, Selected},
    cli::{Tuning, release::Measure},
    error::Result,
    input::{self, Source},
    rules::KnownFailure,
    secrets,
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
    options: Option<Spanned<Options>>,
    latency: Option<Spanned<Options>>,
    #[serde(default)]
    stack: Vec<Stack>,
    #[serde(default)]
    known_failure: Vec<KnownFailure>,
}

/// The long flags of a command, as keys, so that both have one meaning and one set of limits.
type Options = std::collections::BTreeMap<Spanned<String>, toml::Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    pub name: Spanned<String>,
    pub rocm: Option<String>,
    pub rccl: Option<String>,
    #[serde(default)]
    pub env: Environment,
}

pub struct Policy {
    pub path: PathBuf,
    /// Without secrets.
    pub text: String,
    pub target: Target,
    pub evidence: Evidence,
    pub stacks: Vec<Stack>,
    pub baseline: Option<String>,
    pub selection: Vec<Selected>,
    pub repeat: u32,
    pub tuning: Tuning,
    pub latency: Option<Measure>,
    pub known_failures: Vec<KnownFailure>,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Flags<T: clap::Args> {
    #[command(flatten)]
    inner: T,
}

impl Source<'_> {
    /// Each key is tried alone first, so that a fault has a line.
    fn flags<T: clap::Args>(&self, options: &Options) -> Result<T> {
        let mut words = Vec::new();
        for (key, value) in options {
            let word = match value {
                toml::Value::Boolean(_) => format!("--{key}"),
                toml::Value::String(text) => format!("--{key}={text}"),
                other => format!("--{key}={other}"),
            };
            if let Err(error) = Flags::<T>::try_parse_from([&word]) {
                let message = error.to_string();
                let lines = message
                    .lines()
                    .map(str::trim)
                    .take_while(|line| !line.starts_with("Usage"))
                    .filter(|line| !line.is_empty());
                return Err(self.error(
                    key.span(),
                    lines.collect::<Vec<_>>().join("; ").replace("error: ", "").replace("'--", "'"),
                ));
            }
            words.extend((value.as_bool() != Some(false)).then_some(word));
        }
        Flags::try_parse_from(words)
            .map(|flags| flags.inner)
            .map_err(|error| self.error(options.keys().next().map_or(0..0, Spanned::span), error))
    }

    /// An exact name is that case alone, and any other is part of a name or a scenario file.
    fn selection(
        &self,
        require: &Spanned<Vec<Spanned<String>>>,
        tuning: &Tuning,
    ) -> Result<Vec<Selected>> {
        let mut selection: Vec<Selected> = Vec::new();
        for name in require.get_ref() {
            let text = if name.get_ref().ends_with(".toml") {
                self.beside(name.get_ref())
            } else {
                name.get_ref().clone()
            };
            for selected in cases::select(&[text], true, tuning)
                .map_err(|error| self.error(name.span(), error))?
            {
                let is_file = |one: &Selected| matches!(one.case, Case::File(..));
                match selection.iter().find(|other| other.case.name() == selected.case.name()) {
                    Some(twin) if is_file(twin) || is_file(&selected) => {
                        return Err(self.error(
                            name.span(),
                            format!("another required case is also called `{}`", twin.case.name()),
                        ));
                    }
                    Some(_) => {}
                    None => selection.push(Selected { required: true, ..selected }),
                }
            }
        }
        if selection.is_empty() {
            Err(self.error(require.span(), "it requires no case"))
        } else {
            Ok(selection)
        }
    }

    /// Paths are taken from the policy's own folder.
    fn beside(&self, name: &str) -> String {
        let is_path = !name.starts_with("ref:") && !name.starts_with("sim:");
        self.path
            .parent()
            .filter(|_| is_path)
            .map_or(name.into(), |folder| folder.join(name).to_string_lossy().into())
    }

    fn check_names(&self, file: &File, selection: &[Selected]) -> Result<()> {
        let names: Vec<&str> =
            file.stack.iter().map(|stack| stack.name.get_ref().as_str()).collect();
        if let Some((_, twin)) =
            file.stack.iter().enumerate().find(|&(index, _)| names[..index].contains(&names[index]))
        {
            return Err(self.error(twin.name.span(), "another stack has this name"));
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
            if !(selection.iter().any(|selected| selected.case.name() == case)
                || case == "bench" && file.latency.is_some())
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

/// The text itself, comments and all, unless it has a secret.
fn without_secrets(text: &str) -> String {
    let original: toml::Table = text.parse().unwrap_or_default();
    let mut table = original.clone();
    let stacks = table.get_mut("stack").and_then(toml::Value::as_array_mut).into_iter().flatten();
    for (name, value) in stacks.filter_map(|stack| stack.get_mut("env")?.as_table_mut()).flatten() {
        *value = secrets::value(name, value.as_str().unwrap_or_default()).into();
    }
    if table == original { text.into() } else { table.to_string() }
}

impl Policy {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file: File = input::versioned_toml(path, "policy", SCHEMA)?;
        let text = input::text(path, "cannot read the policy")?;
        let source = Source { noun: "policy", path, text: &text };
        let target = match &file.target {
            Some(name) => Target::from_str(name.get_ref(), false)
                .ok()
                .filter(|&target| target != Target::Auto)
                .ok_or_else(|| {
                    source.error(name.span(), "the target is rocm, cuda, virtual or sim")
                })?,
            None => Target::Rocm,
        };
        let tuning: Tuning = file
            .options
            .as_ref()
            .map_or(Ok(Tuning::default()), |options| source.flags(options.get_ref()))?;
        let selection = match &file.require {
            Some(require) => source.selection(require, &tuning)?,
            None => cases::select(&[], true, &tuning)?,
        };
        let measure = |latency: &Spanned<Options>| {
            let measure: Measure = source.flags(latency.get_ref())?;
            measure.validate().map_err(|error| source.error(latency.span(), error))?;
            file.baseline
                .as_ref()
                .map(|_| measure)
                .ok_or_else(|| source.error(latency.span(), "a latency budget needs a `baseline`"))
        };
        let latency = file.latency.as_ref().map(measure).transpose()?;
        if let Some(repeat) =
            file.repeat.as_ref().filter(|repeat| !(1..=100_000).contains(repeat.get_ref()))
        {
            return Err(source.error(repeat.span(), "`repeat` is from 1 to 100000"));
        }
        source.check_names(&file, &selection)?;

        if file.stack.is_empty() {
            file.stack.push(Stack {
                name: Spanned::new(0..0, "default".into()),
                rocm: None,
                rccl: None,
                env: Environment::new(),
            });
        }
        for stack in &mut file.stack {
            [&mut stack.rocm, &mut stack.rccl]
                .into_iter()
                .flatten()
                .for_each(|name| *name = source.beside(name));
        }
        Ok(Self {
            path: path.into(),
            text: without_secrets(&text),
            target,
            evidence: file.evidence.unwrap_or(Evidence::Hardware),
            stacks: file.stack,
            baseline: file.baseline.map(Spanned::into_inner),
            selection,
            repeat: file.repeat.map_or(1, Spanned::into_inner),
            tuning,
            latency,
            known_failures: file.known_failure,
        })
    }
}
