//! Reads a policy's table as the long flags of a command, so that both have one meaning and one set
//! of limits.

use std::collections::BTreeMap;

use clap::{ArgAction, CommandFactory, Parser};
use toml::{Spanned, Value};

use crate::{error::Result, input::Source};

/// Flag names, without their dashes, and their values.
pub type FlagTable = BTreeMap<Spanned<String>, Value>;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Flags<T: clap::Args> {
    #[command(flatten)]
    inner: T,
}

/// The command-line words for one key. A list repeats its flag, as a user would.
fn words(
    key: &str,
    value: &Value,
    is_repeatable: bool,
) -> std::result::Result<Vec<String>, String> {
    Ok(match value {
        Value::Array(items) if is_repeatable => {
            let lists = items.iter().map(|item| words(key, item, false));
            lists.collect::<std::result::Result<Vec<_>, _>>()?.concat()
        }
        Value::Array(_) | Value::Table(_) => {
            return Err(format!("`{key}` takes a plain value here"));
        }
        Value::Boolean(_) => vec![format!("--{key}")],
        Value::String(text) => vec![format!("--{key}={text}")],
        other => vec![format!("--{key}={other}")],
    })
}

/// clap's message in one line, without its usage text, and with keys in place of flags.
fn message(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage"));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    lines.join("; ").replace("error: ", "").replace("'--", "'")
}

pub fn parse<T: clap::Args>(table: &FlagTable, source: &Source) -> Result<T> {
    let (command, mut all) = (Flags::<T>::command(), Vec::new());
    for (key, value) in table {
        let flag = command.get_arguments().find(|flag| flag.get_long() == Some(key.get_ref()));
        let is_repeatable = flag.is_none_or(|flag| matches!(flag.get_action(), ArgAction::Append));
        let words = words(key.get_ref(), value, is_repeatable)
            .map_err(|problem| source.error(key.span(), problem))?;
        // Each key is parsed alone first, so that an error has a line.
        Flags::<T>::try_parse_from(&words)
            .map_err(|error| source.error(key.span(), message(&error)))?;
        all.extend(words.into_iter().filter(|_| value.as_bool() != Some(false)));
    }
    Flags::try_parse_from(all)
        .map(|flags| flags.inner)
        .map_err(|error| source.error(table.keys().next().map_or(0..0, Spanned::span), error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cli::CaseArgs, options::RunOptions};

    fn options(text: &str) -> std::result::Result<RunOptions, String> {
        let source = Source { noun: "policy", path: "p".into(), text: text.into() };
        let parsed = parse::<CaseArgs>(&toml::from_str(text).unwrap(), &source);
        parsed.map(|arguments| arguments.options()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_list_repeats_its_flag() {
        let launcher = options("launcher-arg = ['-N', 2]\nguard = false").unwrap().launcher;
        assert_eq!(launcher.arguments, ["-N", "2"]);
        assert_eq!(options("launcher-arg = '-N 2'").unwrap().launcher.arguments, ["-N 2"]);
    }

    #[test]
    fn a_list_or_a_table_is_never_taken_as_text() {
        for text in ["suppressions = ['a']", "launcher-arg = [['a']]", "launcher-arg = { a = 1 }"] {
            assert!(options(text).unwrap_err().contains("takes a plain value"), "{text}");
        }
        assert!(
            options("\nrank = [2]").unwrap_err().contains("line 2: unexpected argument 'rank'")
        );
    }
}
