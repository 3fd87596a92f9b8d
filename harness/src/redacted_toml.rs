//! Makes the copy of a policy or of known failures that a result folder holds, without secrets.

use toml::{Table, Value};

use crate::secrets;

/// The words of a list, or of a `run` key's line, which is split as a shell would split it.
pub fn command_words(key: &str, value: &Value) -> Option<Vec<String>> {
    let word = |item: &Value| match item {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        _ => None,
    };
    match value {
        Value::Array(items) => items.iter().map(word).collect(),
        Value::String(line) if key == "run" => shlex::split(line),
        _ => None,
    }
}

fn redact(key: &str, value: &mut Value) {
    if let Some(words) = command_words(key, value) {
        let redacted = secrets::redact_words(words.clone());
        if redacted != words {
            *value = redacted.into();
        }
        return;
    }
    match value {
        Value::String(text) => {
            *text = secrets::redact_words([secrets::redact_value(key, text)]).concat()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact(key, item)),
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| redact(key, value)),
        _ => {}
    }
}

/// Returns `text` without secrets. Its comments and layout are kept, unless a secret shows only in
/// its structure, as after a flag in a list.
pub fn redacted_toml(text: &str) -> String {
    let mut table: Table = text.parse().unwrap_or_default();
    table.iter_mut().for_each(|(key, value)| redact(key, value));
    let in_place = secrets::redact_assignments(text);
    if in_place.parse::<Table>().as_ref() == Ok(&table) {
        in_place
    } else {
        secrets::redact_assignments(&table.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_redacted_wherever_a_policy_has_it() {
        for text in [
            "options = { launcher-arg = '--export=HF_TOKEN=abc' }",
            "options = { launcher-arg = ['-x', 'HF_TOKEN=abc', '--password', 'abc'] }",
            "[[stack]]\nenv = { HF_TOKEN = 'abc', PROXY = 'http://me:abc@host' }",
            "[[known-failure]]\nreason = 'see https://me:abc@host/1'",
            "[[command]]\nrun = './x --token  abc'",
            "[[command]]\nrun = ['./x', '-n', 3, '--token', 'abc']",
            "repeat = 2 # was run with HF_TOKEN=abc",
        ] {
            let copy = redacted_toml(text);
            assert!(!copy.contains("abc") && !copy.parse::<Table>().unwrap().is_empty(), "{copy}");
        }
    }

    #[test]
    fn a_policy_with_no_secret_is_copied_as_it_is() {
        let text = "# first pass = ddp\nrepeat = 2\n[[stack]]\nname = 'a'\nenv = { USE_AUTH = '1' }\n\
             [[command]]\nrun = './x -n 3'\n[[command]]\nrun = ['./x', '-n', 3]\n";
        assert_eq!(redacted_toml(text), text);
    }
}
