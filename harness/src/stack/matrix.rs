//! The runtimes, libraries and environments that a command's options name.

use std::{collections::BTreeMap, path::Path};

use super::{builds::Builds, library::Library, runtime::Runtime, tree};
use crate::{
    error::{Context, Error, Result},
    options::{Discover, Named, StackOptions},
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

fn distinct<T: PartialEq>(items: &[T]) -> impl Iterator<Item = &T> {
    items
        .iter()
        .enumerate()
        .filter(|&(index, item)| !items[..index].contains(item))
        .map(|(_, item)| item)
}

/// Refuses two values of one flag that reports would show under one name.
pub fn check_names(flag: &str, values: &[Named]) -> Result<()> {
    for (index, one) in values.iter().enumerate() {
        if let Some(other) =
            values[..index].iter().find(|other| other.shown() == one.shown() && *other != one)
        {
            return Err(Error::Usage(format!(
                "{flag} {} and {flag} {} are both called `{}`; give each a name of its own",
                other.value,
                one.value,
                one.shown()
            )));
        }
    }
    Ok(())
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
        let (mut trees, mut builds) = (options.rocm.clone(), Vec::new());
        for library in &options.rccl {
            let found = builds_in(library, &mut notes);
            builds.extend(if found.is_empty() { vec![library.clone()] } else { found });
        }
        discover(options, &mut trees, &mut builds, &mut notes)?;
        check_names("--rocm", &trees)?;
        check_names("--rccl", &builds)?;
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
                .map(|Named { name, value }| {
                    Ok(Runtime { name: name.clone(), ..Runtime::named(value, options, workspace)? })
                })
                .collect::<Result<_>>()?
        };
        let libraries = distinct(&builds)
            .map(|Named { name, value }| {
                Ok(Library { name: name.clone(), ..Library::collectives(value, workspace)? })
            })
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

/// The builds that `folder` holds, or the folder itself if it is one. They get names under its name.
fn builds_in(folder: &Named, notes: &mut Vec<String>) -> Vec<Named> {
    let root = Path::new(&folder.value);
    if !root.is_dir() {
        return Vec::new();
    }
    // A ROCm tree stands for its own library, whatever else is in it.
    if tree::find(root, tree::HIP).is_some() {
        return vec![folder.clone()];
    }
    let Builds { found, without_library } = Builds::under(root);
    let left_out = without_library.iter().filter(|_| !found.is_empty());
    notes.extend(left_out.map(|path| {
        format!("{} holds no librccl.so or libnccl.so, and was left out.", path.display())
    }));
    let named = |build: &Path| match build.file_name().filter(|_| build != root) {
        Some(own) => Named {
            name: folder.name.as_ref().map(|name| format!("{name}/{}", own.display())),
            value: build.to_string_lossy().into(),
        },
        None => folder.clone(),
    };
    found.iter().map(|build| named(build)).collect()
}

/// Adds what `--discover` finds. Builds count only in a folder that has no ROCm tree, since a
/// library that is given replaces every tree's own.
fn discover(
    options: &StackOptions,
    trees: &mut Vec<Named>,
    builds: &mut Vec<Named>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let (found, missing) = match &options.discover {
        None => return Ok(()),
        Some(Discover::Installed) => {
            (tree::installed(), "in /opt, /usr, $ROCM_PATH, $VIRTUAL_ENV or $CONDA_PREFIX".into())
        }
        Some(Discover::In(folder)) => {
            folder.read_dir().or_usage_error(format_args!("cannot search {}", folder.display()))?;
            let found = tree::under(folder);
            let mut libraries = Vec::new();
            if found.is_empty() {
                libraries = builds_in(&(*folder.to_string_lossy()).into(), notes);
            }
            if !libraries.is_empty() {
                add_new(builds, libraries);
                return Ok(());
            }
            (found, format!("and no build of librccl in {}", folder.display()))
        }
    };
    if found.is_empty() {
        return Err(Error::Machine(format!("--discover found no ROCm tree {missing}")));
    }
    add_new(trees, found.iter().map(|tree| (*tree.to_string_lossy()).into()).collect());
    Ok(())
}

/// Adds those of `found` that the user has not given already, perhaps under a name.
fn add_new(given: &mut Vec<Named>, mut found: Vec<Named>) {
    found.retain(|new| given.iter().all(|old| old.value != new.value));
    given.extend(found);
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
