//! Keeps secrets out of what a run saves. Result folders are uploaded and passed around.

pub const HIDDEN: &str = "REDACTED";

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
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    if is_secret(name) && !is_switch {
        return HIDDEN.into();
    }
    let without_login = |(index, part): (usize, &str)| {
        let at = part.split(['/', ' ']).next().and_then(|authority| authority.rfind('@'));
        at.filter(|_| index > 0).map_or(part.into(), |at| format!("{HIDDEN}{}", &part[at..]))
    };
    value.split("://").enumerate().map(without_login).collect::<Vec<_>>().join("://")
}

fn assignment(word: &str) -> String {
    match word.split_once('=').filter(|(name, _)| !name.contains("://")) {
        Some((name, rest)) if is_secret(name) => format!("{name}={}", value(name, rest)),
        Some((name, rest)) => format!("{name}={}", assignment(rest)),
        None => value("", word),
    }
}

/// A script's words, with their quotes, such that joining them with spaces gives it back.
fn script_words(script: &str) -> impl Iterator<Item = String> {
    let mut quote = None;
    let is_gap = move |letter: char| {
        quote = match (quote, letter) {
            (None, '"' | '\'') => Some(letter),
            (open, _) => open.filter(|&open| open != letter),
        };
        quote.is_none() && letter == ' '
    };
    script.split(is_gap).map(Into::into)
}

/// A command's words as they may be saved: of `NAME=VALUE`, `--flag=VALUE` and `--flag VALUE`, also
/// inside the script of an `sh -c`.
pub fn words(all: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut last = String::new();
    let hide = |word: String| {
        let before = std::mem::replace(&mut last, word.clone());
        let parts: Vec<_> = script_words(&word).collect();
        match before.as_str() {
            flag if flag.starts_with("--")
                && !flag.contains('=')
                && is_secret(flag)
                && !word.starts_with("--") =>
            {
                HIDDEN.into()
            }
            flag if parts.len() > 1
                && flag.starts_with('-')
                && !flag.starts_with("--")
                && flag.ends_with('c') =>
            {
                words(parts).join(" ")
            }
            _ => assignment(&word),
        }
    };
    all.into_iter().map(hide).collect()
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
        assert_eq!(saved("P=ftp://a:b@c/,ftp://d:e@f"), "P=ftp://REDACTED@c/,ftp://REDACTED@f");
        assert_eq!(
            words(["-c", "A_TOKEN='a b' ./x --token c && ls"].map(Into::into))[1],
            "A_TOKEN=REDACTED ./x --token REDACTED && ls"
        );
        let plain = "USE_AUTH=1 --env NCCL_IB_PKEY=3 --env PATH=/a@b --rccl key.so TOKENIZERS_PARALLELISM=0";
        assert_eq!(saved(plain), plain);
    }
}
