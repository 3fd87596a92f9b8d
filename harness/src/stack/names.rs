//! Makes a stack's name from the `NAME=` of its runtime, its library and its Python.

use super::{matrix::StackMatrix, platform::Stack};
use crate::variables;

/// What stands between the parts of a stack's name.
pub const NAME_SEPARATOR: &str = " + ";

/// The name of a stack of one of `matrices`, or `None` if no part of it has a name. A part without
/// one is spelled out only if it differs between the stacks, so that no two get the same name.
pub fn stack_name(
    matrices: &[StackMatrix],
    stack: Stack<'_>,
    python: Option<&str>,
) -> Option<String> {
    let (runtime, library, env) = (stack.platform.runtime, stack.library, stack.platform.env);
    runtime.name.as_deref().or(library.name.as_deref()).or(python)?;
    let mut runtimes = matrices.iter().flat_map(|matrix| &matrix.runtimes);
    let mut libraries = matrices.iter().flat_map(|matrix| &matrix.libraries);
    let shows_runtime =
        runtime.name.is_some() || runtimes.any(|other| other.shown() != runtime.shown());
    let shows_library =
        library.name.is_some() || libraries.any(|other| other.shown() != library.shown());
    let parts =
        [shows_runtime.then(|| runtime.shown()), shows_library.then(|| library.shown()), python];
    let mut name = parts.into_iter().flatten().collect::<Vec<_>>().join(NAME_SEPARATOR);
    for (variable, value) in variables::redacted(env) {
        let mut others = matrices.iter().flat_map(|matrix| &matrix.environments);
        if others.any(|other| other.get(&variable) != env.get(&variable)) {
            name += &format!("{NAME_SEPARATOR}{variable}={value}");
        }
    }
    Some(name)
}

impl StackMatrix {
    /// The [`stack_name`] of one of these stacks.
    pub fn name(&self, stack: Stack<'_>, python: Option<&str>) -> Option<String> {
        stack_name(std::slice::from_ref(self), stack, python)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        error::Result,
        options::{Named, StackOptions},
        stack::Platform,
        target::Target,
        workspace::Workspace,
    };

    /// The name of each stack of a sweep. `-` stands for none.
    fn names(rocm: &str, rccl: &str, env: &str, python: Option<&str>) -> Result<Vec<String>> {
        let values = |text: &str| {
            let named = |word: &str| match word.split_once('=') {
                Some((name, value)) => Named { name: Some(name.into()), value: value.into() },
                None => word.into(),
            };
            text.split_whitespace().map(named).collect::<Vec<_>>()
        };
        let options = StackOptions {
            target: Target::Sim,
            rocm: values(rocm),
            rccl: values(rccl),
            env: values(env).into_iter().map(|one| (one.name.unwrap(), one.value)).collect(),
            ..StackOptions::default()
        };
        let workspace = Workspace::new()?;
        let (matrix, mut names) = (StackMatrix::new(&options, &workspace)?, Vec::new());
        for runtime in &matrix.runtimes {
            for env in &matrix.environments {
                let platform = &Platform {
                    runtime,
                    env,
                    loaded: Default::default(),
                    evidence: None,
                    problem: None,
                };
                let name = |library| matrix.name(Stack { platform, library }, python);
                names.extend(
                    matrix.libraries.iter().map(|library| name(library).unwrap_or("-".into())),
                );
            }
        }
        Ok(names)
    }

    #[test]
    fn a_name_has_the_named_parts_and_those_that_differ() {
        for (rocm, rccl, env, python, expected) in [
            ("sim:7", "fix=ref:tag ref:safe", "A=1", None, &["fix", "-"][..]),
            ("sim:7", "a=ref:tag b=ref:tag", "", None, &["a", "b"]),
            ("old=sim:6 sim:7", "fix=ref:tag", "", None, &["old + fix", "sim:7 + fix"]),
            ("new=sim:7", "ref:tag ref:safe", "", None, &["new + ref:tag", "new + ref:safe"]),
            ("", "fix=ref:tag", "A=1 A=2 B=3", None, &["fix + A=1", "fix + A=2"]),
            ("", "fix=ref:tag ref:safe", "", Some("2.9"), &["fix + 2.9", "ref:safe + 2.9"]),
        ] {
            assert_eq!(names(rocm, rccl, env, python).unwrap(), expected);
        }
    }

    #[test]
    fn two_values_of_one_flag_cannot_share_a_name() {
        for rccl in ["a=ref:tag a=ref:safe", "ref:safe=ref:tag ref:safe"] {
            assert!(names("", rccl, "", None).unwrap_err().to_string().contains("are both called"));
        }
        assert_eq!(names("a=sim:7", "a=ref:tag a=ref:tag", "", None).unwrap(), ["a + a"]);
    }
}
