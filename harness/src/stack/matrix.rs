//! The runtimes, libraries and environments that a command's options name.

use std::collections::BTreeMap;

use super::{library::Library, runtime::Runtime, tree};
use crate::{
    error::{Context, Error, Result},
    options::{Discover, StackOptions},
    target::Target,
    variables::Environment,
    workspace::Workspace,
};

/// Every combination of these is one stack. All files are checked before anything runs.
pub struct StackMatrix {
    pub runtimes: Vec<Runtime>,
    pub environments: Vec<Environment>,
    /// If there is none, each runtime is used with its own collective library.
    pub libraries: Vec<Library>,
    /// Sentences that tell the user of each choice that was made for them.
    pub notes: Vec<String>,
}

fn distinct(items: &[String]) -> impl Iterator<Item = &String> {
    items
        .iter()
        .enumerate()
        .filter(|&(index, item)| !items[..index].contains(item))
        .map(|(_, item)| item)
}

impl StackMatrix {
    pub fn new(options: &StackOptions, workspace: &Workspace) -> Result<Self> {
        let mut notes = Vec::new();
        if options.target != Target::Virtual
            && (options.virtual_gpus.is_some()
                || options.virtual_chip.is_some()
                || options.virtual_kernels.is_some())
        {
            return Err(Error::Usage(
                "--virtual-gpus, --virtual-chip and --virtual-kernels need --target virtual".into(),
            ));
        }
        let trees = [options.rocm.clone(), discover(options)?].concat();
        let runtimes = if trees.is_empty() {
            let target = if options.target == Target::Auto {
                Target::detect("/".as_ref())
            } else {
                options.target
            };
            if options.target == Target::Auto {
                let reason =
                    if target == Target::Sim { "no AMD or NVIDIA GPU" } else { "such a GPU" };
                notes.push(format!("The target is {target}, since this machine has {reason}."));
            }
            vec![Runtime::default_for(target, options, workspace)?]
        } else {
            distinct(&trees)
                .map(|tree| Runtime::named(tree, options, workspace))
                .collect::<Result<_>>()?
        };
        let libraries = distinct(&options.rccl)
            .map(|name| Library::collectives(name, workspace))
            .collect::<Result<_>>()?;
        Ok(Self { runtimes, environments: environments(&options.env), libraries, notes })
    }

    pub fn require_one_stack(&self, command: &str) -> Result<()> {
        if [self.runtimes.len(), self.environments.len(), self.libraries.len()]
            .iter()
            .any(|&count| count > 1)
        {
            return Err(Error::Usage(format!(
                "{command} takes one --rocm, one --rccl and one value for each --env name; use `sweep` for several"
            )));
        }
        Ok(())
    }
}

fn discover(options: &StackOptions) -> Result<Vec<String>> {
    let (trees, searched) = match &options.discover {
        None => return Ok(Vec::new()),
        Some(Discover::Installed) => {
            (tree::installed(), "/opt, /usr, $ROCM_PATH, $VIRTUAL_ENV or $CONDA_PREFIX".into())
        }
        Some(Discover::In(folder)) => {
            folder.read_dir().or_usage_error(format_args!("cannot search {}", folder.display()))?;
            (tree::under(folder), folder.display().to_string())
        }
    };
    if trees.is_empty() {
        return Err(Error::Machine(format!("--discover found no ROCm tree in {searched}")));
    }
    Ok(trees.iter().map(|tree| tree.to_string_lossy().into()).collect())
}

/// Returns every environment that gives each name one of its values.
fn environments(variables: &[(String, String)]) -> Vec<Environment> {
    let mut values: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for (name, value) in variables {
        values.entry(name).or_default().push(value.clone());
    }
    values.into_iter().fold(vec![Environment::new()], |partial, (name, values)| {
        let extend = |base: &Environment, value: &String| {
            base.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
        };
        partial
            .iter()
            .flat_map(|base| distinct(&values).map(move |value| extend(base, value)))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_one_name_are_an_axis_and_names_multiply() {
        let variables = [("A", "1"), ("B", "x"), ("A", "2"), ("A", "1")]
            .map(|(name, value)| (name.into(), value.into()));
        assert_eq!(
            format!("{:?}", environments(&variables)),
            r#"[{"A": "1", "B": "x"}, {"A": "2", "B": "x"}]"#
        );
        assert_eq!(environments(&[]), [Environment::new()]);
    }
}
