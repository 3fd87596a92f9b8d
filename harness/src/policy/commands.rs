//! A policy's `[[command]]` tables: the team's own programs, as required cases.

use std::path::PathBuf;

use serde::Deserialize;
use streamgate_ordering::Variant;
use streamgate_workloads::journal::Signature;
use toml::{Spanned, Value};

use crate::{
    cases,
    cell::{Control, Selected},
    error::Result,
    input::Source,
    redacted_toml::command_words,
    spec::CaseSpec,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyCommand {
    name: Option<Spanned<String>>,
    run: Spanned<Value>,
    /// The reference variant on which the command must exit with an error.
    control: Option<Spanned<String>>,
}

/// The program and its arguments, from a list or from a line that is split as a shell would.
fn words(run: &Value) -> std::result::Result<Vec<String>, &'static str> {
    // No shell runs the line, so these would silently become arguments.
    let shell_syntax = ['|', '&', ';', '<', '>', '$', '`', '*', '\n'];
    if run.as_str().is_some_and(|line| line.trim().contains(shell_syntax)) {
        return Err(r#"no shell runs this line; write a list, such as ["sh", "-c", "a && b"]"#);
    }
    let words = command_words("run", run);
    (words.filter(|words| words.first().is_some_and(|program| !program.is_empty())))
        .ok_or(r#"`run` is a program and its arguments, such as ["./reproduce", "--fast"]"#)
}

/// Resolves a program's path from the policy's folder. A bare name is left for `$PATH`.
pub fn resolve_program(name: &str, source: &Source) -> String {
    match source.path.parent().filter(|_| name.contains('/')) {
        Some(folder) => folder.join(name).components().collect::<PathBuf>().display().to_string(),
        None => name.into(),
    }
}

impl PolicyCommand {
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or(CaseSpec::COMMAND, |name| name.get_ref())
    }

    /// The command's case. Its name must differ from those of the built-in and the `selected` cases.
    pub fn select(&self, selected: &[Selected], source: &Source) -> Result<Selected> {
        let (name, span) = (self.name(), self.name.as_ref().map_or(self.run.span(), Spanned::span));
        let built_in = cases::built_in(&Default::default());
        let mut others = built_in.iter().chain(selected.iter().map(|one| &one.case));
        if name.trim().is_empty() {
            return Err(source.error(span, "the command's `name` is empty"));
        }
        if name == CaseSpec::BENCH || others.any(|case| case.name == name) {
            let problem =
                format!("another case is called `{name}`; give the command a `name` of its own");
            return Err(source.error(span, problem));
        }
        let mut words =
            words(self.run.get_ref()).map_err(|problem| source.error(self.run.span(), problem))?;
        words[0] = resolve_program(&words[0], source);
        let control = match &self.control {
            Some(control) => {
                let text = control.get_ref();
                let variant: Variant = (text.strip_prefix("ref:").unwrap_or(text).parse())
                    .map_err(|problem| source.error(control.span(), problem))?;
                Control::Variant {
                    variant,
                    signature: Signature::Crash,
                    unless_destroy_blocks: false,
                }
            }
            None => Control::NotNeeded,
        };
        Ok(cases::command::define(&words, self.name.as_ref().map(|_| name), control))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_and_a_list_give_the_same_words_and_shell_syntax_is_refused() {
        let read = |text: &str| words(&text.parse().unwrap());
        for text in [r#""./x -n 3 'a b'""#, "['./x', '-n', 3, 'a b']"] {
            assert_eq!(read(text).unwrap(), ["./x", "-n", "3", "a b"]);
        }
        assert_eq!(read("['sh', '-c', 'a && b']").unwrap()[2], "a && b");
        for text in ["''", "[]", "['']", "[['a']]", "true", r#""a 'b""#, "'a && b'", "'a $X'"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
