//! Keeps secrets out of what a run saves. Result folders are uploaded and passed around.

use std::env;

use crate::stack::Environment;

pub const HIDDEN: &str = "REDACTED";

/// The inherited variables that can change what a GPU stack does. No other is saved.
const RELEVANT: [&str; 11] = [
    "NCCL_",
    "RCCL_",
    "HIP_",
    "HSA_",
    "ROC",
    "AMD_",
    "GPU_",
    "CUDA_",
    "LD_",
    "STREAMGATE_",
    "GLIBC_",
];

pub fn is_relevant(name: &str) -> bool {
    RELEVANT.iter().any(|start| name.starts_with(start))
}

fn is_secret(name: &str) -> bool {
    const ENDINGS: [&str; 7] =
        ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
    const WORDS: [&str; 6] = ["KEY", "AUTH", "AUTHORIZATION", "COOKIE", "PASS", "PAT"];
    let name = name.to_uppercase();
    name.split(['_', '-', '.'])
        .any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// The value as it may be saved.
pub fn value(name: &str, value: &str) -> String {
    let login =
        value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    match login {
        _ if is_secret(name) => HIDDEN.into(),
        Some((login, _)) => value.replacen(&format!("{login}@"), &format!("{HIDDEN}@"), 1),
        None => value.into(),
    }
}

pub fn variables(all: &Environment) -> Environment {
    all.iter().map(|(name, text)| (name.clone(), value(name, text))).collect()
}

pub fn inherited() -> Environment {
    let all = env::vars_os().map(|(name, text)| {
        (name.to_string_lossy().into_owned(), text.to_string_lossy().into_owned())
    });
    variables(&all.filter(|(name, _)| is_relevant(name)).collect())
}

/// A command's words as they may be saved: of `NAME=VALUE`, `--flag=VALUE` and `--flag VALUE`.
pub fn words(words: impl IntoIterator<Item = String>) -> Vec<String> {
    fn assignment(word: &str) -> String {
        match word.split_once('=').filter(|(name, _)| !name.contains("://")) {
            Some((name, _)) if is_secret(name) => format!("{name}={HIDDEN}"),
            Some((name, rest)) => format!("{name}={}", assignment(rest)),
            None => value("", word),
        }
    }
    let mut follows_flag = false;
    let hide = |word: String| {
        let is_flag = word.starts_with("--") && !word.contains('=') && is_secret(&word);
        if std::mem::replace(&mut follows_flag, is_flag) {
            HIDDEN.into()
        } else {
            assignment(&word)
        }
    };
    words.into_iter().map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_settings_stay() {
        let saved = |line: &str| words(line.split(' ').map(Into::into)).join(" ");
        assert_eq!(
            saved(
                "--env HF_TOKEN=a --env=AWS_SECRET_ACCESS_KEY=b=c --api-key d P=http://me:e@host/x"
            ),
            "--env HF_TOKEN=REDACTED --env=AWS_SECRET_ACCESS_KEY=REDACTED --api-key REDACTED P=http://REDACTED@host/x"
        );
        let plain = "--env NCCL_IB_PKEY=3 --env PATH=/a@b --rccl key.so TOKENIZERS_PARALLELISM=0";
        assert_eq!(saved(plain), plain);
    }
}
