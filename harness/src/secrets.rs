//! Keeps secrets out of all output, since result folders and CI logs are passed around.
//!
//! A secret is recognised by the name of its variable or flag, or as the login of a URL. A value that
//! looks like a token is then remembered for the whole process, so that [`redact_text`] can also
//! remove it from logs and messages, where it has no name beside it.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub const REDACTED: &str = "REDACTED";
const QUOTES: [char; 2] = ['"', '\''];
/// The shortest value to remove from any text, where its name surely marks a secret, and where the
/// name is also used for other things.
const SHORTEST_CERTAIN: usize = 8;
const SHORTEST_POSSIBLE: usize = 16;

struct Known {
    /// The values that [`redact_text`] removes, longest first, since one can contain another.
    secrets: Vec<String>,
    /// For a variable's name and its redacted value: the distinct real values, in order of first use.
    alternatives: BTreeMap<(String, String), Vec<String>>,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: Mutex<Known> =
        Mutex::new(Known { secrets: Vec::new(), alternatives: BTreeMap::new() });
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `value` can be removed from any text without the risk of removing ordinary words or
/// numbers. CI systems set variables such as `CACHE_KEY=nightly` and `SSH_AUTH_SOCK=/run/agent`.
fn looks_like_a_token(value: &str, shortest: usize) -> bool {
    let has = |kind: fn(&u8) -> bool| value.as_bytes().iter().any(kind);
    let is_mixed = has(u8::is_ascii_digit) || value.len() >= 24;
    value.len() >= shortest
        && has(u8::is_ascii_alphabetic)
        && is_mixed
        && !value.contains(REDACTED)
        && !Path::new(value).exists()
}

/// Remembers `secret` if it looks like a token of at least `shortest` characters.
fn learn(secret: &str, shortest: usize) {
    let (secret, secrets) = (secret.trim_matches(QUOTES), &mut known().secrets);
    if !secrets.iter().any(|seen| seen == secret) && looks_like_a_token(secret, shortest) {
        secrets.insert(secrets.partition_point(|seen| seen.len() > secret.len()), secret.into());
    }
}

/// Learns the secrets in this process's arguments and environment.
pub fn learn_from_process() {
    redact_words(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    for (name, value) in env::vars_os() {
        redact_value(&name.to_string_lossy(), &value.to_string_lossy());
    }
}

/// Redacts each `NAME=VALUE` or `NAME = "VALUE"` with a name in capitals, and each URL's login, in a
/// text of any form, such as a file with comments or an error that quotes a line.
pub fn redact_assignments(text: &str) -> String {
    let (mut redacted, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('=') {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let name = before.trim_end().trim_end_matches(QUOTES);
        let name = name.rsplit(|letter| !is_in_name(letter)).next().unwrap_or_default();
        let start = after.trim_start_matches([' ', '\t']);
        let (start, end) = match start.strip_prefix(QUOTES) {
            Some(inside) => (inside, inside.find([start.as_bytes()[0].into(), '\n'])),
            None => (
                start,
                start.find(|letter: char| letter.is_whitespace() || QUOTES.contains(&letter)),
            ),
        };
        redacted += &rest[..rest.len() - start.len()];
        rest = start;
        if name == name.to_uppercase() && shortest_token(name).is_some() {
            let value;
            (value, rest) = start.split_at(end.unwrap_or(start.len()));
            redacted += &redact_value(name, value);
        }
    }
    redact_value("", &(redacted + rest))
}

/// `text` without any secret that has been seen so far.
pub fn redact_text(text: &str) -> Cow<'_, str> {
    known().secrets.iter().fold(text.into(), |text, secret| match text.contains(secret) {
        true => text.replace(secret, REDACTED).into(),
        false => text,
    })
}

/// `None` unless `name` marks a secret. Otherwise, the length from which its value is a token.
fn shortest_token(name: &str) -> Option<usize> {
    const ENDINGS: [&str; 7] =
        ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
    const WORDS: [&str; 6] = ["KEY", "AUTH", "AUTHORIZATION", "COOKIE", "PASS", "PAT"];
    let of_word = |word: &str| match ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        true => Some(SHORTEST_CERTAIN),
        false => WORDS.contains(&word).then_some(SHORTEST_POSSIBLE),
    };
    name.to_uppercase().split(['_', '-', '.']).filter_map(of_word).min()
}

/// The value of the variable or flag `name`, as it may be shown.
pub fn redact_value(name: &str, value: &str) -> String {
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    if let Some(shortest) = shortest_token(name).filter(|_| !is_switch) {
        learn(value, shortest);
        return REDACTED.into();
    }
    let without_login = |(index, part): (usize, &str)| {
        let authority = part.split(['/', ' ', '\n']).next().filter(|_| index > 0);
        let Some(at) = authority.and_then(|authority| authority.rfind('@')) else {
            return part.into();
        };
        match part[..at].split_once(':') {
            Some((_, password)) => learn(password, SHORTEST_CERTAIN),
            None => learn(&part[..at], SHORTEST_POSSIBLE),
        }
        format!("{REDACTED}{}", &part[at..])
    };
    let parts: Vec<String> = value.split("://").enumerate().map(without_login).collect();
    redact_text(&parts.join("://")).into()
}

/// Like [`redact_value`], but a variable's second secret value becomes `REDACTED-2`, and so on.
/// Reports can then tell apart the stacks of a sweep over such a variable.
pub fn redact_distinctly(name: &str, value: &str) -> String {
    let redacted = redact_value(name, value);
    if redacted == value {
        return redacted;
    }
    let alternatives = &mut known().alternatives;
    let values = alternatives.entry((name.into(), redacted.clone())).or_default();
    let index = values.iter().position(|seen| seen == value).unwrap_or(values.len());
    values.extend((index == values.len()).then(|| value.into()));
    match index {
        0 => redacted,
        _ => redacted.replacen(REDACTED, &format!("{REDACTED}-{}", index + 1), 1),
    }
}

fn redact_assignment(word: &str) -> String {
    match word.split_once('=').filter(|(name, _)| !name.contains("://")) {
        Some((name, rest)) if shortest_token(name).is_some() => {
            format!("{name}={}", redact_value(name, rest))
        }
        Some((name, rest)) => format!("{name}={}", redact_assignment(rest)),
        None => redact_value("", word),
    }
}

/// Splits a shell script at unquoted spaces. Quotes are kept, so joining the parts restores it.
fn script_words(script: &str) -> impl Iterator<Item = String> {
    let mut quote = None;
    let is_separator = move |letter: char| {
        quote = match (quote, letter) {
            (None, '"' | '\'') => Some(letter),
            (open, _) => open.filter(|&open| open != letter),
        };
        quote.is_none() && letter == ' '
    };
    script.split(is_separator).map(Into::into)
}

/// A command's words as they may be shown. Secrets are found in `NAME=VALUE`, `--flag=VALUE` and
/// `--flag VALUE`, also inside the script of an `sh -c`.
pub fn redact_words(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut last = String::new();
    let redact = |word: String| {
        let flag = std::mem::replace(&mut last, word.clone());
        let is_long_flag = flag.starts_with("--") && !flag.contains('=');
        let takes_script = flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c');
        let parts: Vec<_> = script_words(&word).collect();
        if is_long_flag && shortest_token(&flag).is_some() && !word.starts_with("--") {
            redact_value(&flag, &word)
        } else if takes_script && parts.len() > 1 {
            redact_words(parts).join(" ")
        } else {
            redact_assignment(&word)
        }
    };
    words.into_iter().map(redact).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted_and_settings_are_kept() {
        let saved = |line: &str| redact_words(line.split(' ').map(Into::into)).join(" ");
        assert_eq!(
            saved(
                "--env HF_TOKEN=a --env=AWS_SECRET_ACCESS_KEY=b=c --api-key d P=http://me:e@host/x"
            ),
            "--env HF_TOKEN=REDACTED --env=AWS_SECRET_ACCESS_KEY=REDACTED --api-key REDACTED P=http://REDACTED@host/x"
        );
        assert_eq!(saved("P=ftp://a:b@c/,ftp://d:e@f"), "P=ftp://REDACTED@c/,ftp://REDACTED@f");
        assert_eq!(
            redact_words(["-c", "A_TOKEN='a b' ./x --token c && ls"].map(Into::into))[1],
            "A_TOKEN=REDACTED ./x --token REDACTED && ls"
        );
        let plain = "USE_AUTH=1 --env NCCL_IB_PKEY=3 --env PATH=/a@b --rccl key.so TOKENIZERS_PARALLELISM=0";
        assert_eq!(saved(plain), plain);
    }

    #[test]
    fn a_token_that_was_seen_with_its_name_is_removed_from_any_text() {
        let text = "got s3cr3t-one, s3cr3t-one-two and /s3cr3t+base64";
        assert_eq!(redact_text(text), text);
        let words =
            ["A_TOKEN=s3cr3t-one", "ftp://me:s3cr3t-one-two@host", "B_SECRET=/s3cr3t+base64"];
        redact_words(words.map(Into::into));
        assert_eq!(redact_text(text), "got REDACTED, REDACTED and REDACTED");
        assert_eq!(redact_value("HUB", "s3cr3t-one"), REDACTED);
    }

    #[test]
    fn an_ordinary_value_of_a_variable_with_such_a_name_stays_in_other_texts() {
        let words = [
            "SONAR_PROJECT_KEY=streamgate",
            "CACHE_KEY=linux-x86_64",
            "MAX_TOKEN=134217728",
            "ssh://jenkins@host",
            concat!("TOKEN=", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/schema-1.toml"),
        ];
        assert!(redact_words(words.map(Into::into)).iter().all(|word| word.contains(REDACTED)));
        assert_eq!(redact_text(&words.join(" ")), words.join(" "));
    }

    #[test]
    fn assignments_are_redacted_in_any_text_and_prose_is_kept() {
        assert_eq!(
            redact_assignments(
                "env = { A_TOKEN =\t\"a b\", 'B_KEY' = 'c' x } # é C_PASS=d, '-x D_PAT=e'"
            ),
            "env = { A_TOKEN =\t\"REDACTED\", 'B_KEY' = 'REDACTED' x } # é C_PASS=REDACTED '-x D_PAT=REDACTED'"
        );
        let plain = "# first pass = ddp\nranks = 8\nenv = { USE_AUTH = \"1\" }\nx =";
        assert_eq!(redact_assignments(plain), plain);
    }

    #[test]
    fn two_secret_values_of_one_variable_stay_distinct() {
        assert_eq!(
            ["a", "b", "a", "1"].map(|value| redact_distinctly("SWEPT_TOKEN", value)),
            ["REDACTED", "REDACTED-2", "REDACTED", "1"]
        );
    }
}
