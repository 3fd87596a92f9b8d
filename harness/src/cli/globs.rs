//! Lets a shell's pattern follow a flag, as in `--rccl builds/*`.
//!
//! The shell makes that `--rccl builds/a builds/b`, which has the form of `--rccl LIB CASE`. So a
//! word after the value is another value only if it can be neither a filter nor a scenario.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

const FLAGS: [&str; 3] = ["--rccl", "--rocm", "--python"];

/// Whether `word` is a path that only `flag` could take.
fn is_value_of(flag: &str, word: &OsStr, case_names: &dyn Fn() -> Vec<String>) -> bool {
    let (path, text) = (Path::new(word), word.to_string_lossy());
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_form = match flag {
        _ if text.starts_with('-') || name.ends_with(".toml") => false,
        "--rccl" => path.is_dir() || name.ends_with(".so") || name.contains(".so."),
        "--python" => path.is_dir() || name.starts_with("python"),
        _ => path.is_dir(),
    };
    has_form
        && path.symlink_metadata().is_ok()
        && !case_names().iter().any(|case| case.contains(&*text))
}

/// Writes a flag again before each further path that follows its value, and joins `--discover` to
/// a folder that follows it.
pub fn repeat_flags(
    words: impl IntoIterator<Item = OsString>,
    case_names: &dyn Fn() -> Vec<String>,
) -> Vec<OsString> {
    let (mut words, mut all) = (words.into_iter().peekable(), Vec::new());
    while let Some(mut word) = words.next_if(|word| word != "--") {
        if word == "--discover"
            && let Some(folder) = words.next_if(|next| is_value_of("--rocm", next, case_names))
        {
            word.push("=");
            word.push(folder);
        }
        let flag = FLAGS.into_iter().find(|&flag| word == flag);
        all.push(word);
        let Some(flag) = flag else { continue };
        all.extend(words.next_if(|value| value != "--"));
        while let Some(value) = words.next_if(|next| is_value_of(flag, next, case_names)) {
            all.extend([flag.into(), value]);
        }
    }
    all.into_iter().chain(words).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_word_that_cannot_be_a_case_becomes_a_value() {
        let root = tempfile::tempdir().unwrap();
        let at = format!("{}/", root.path().display());
        ["a", "b", "ddp"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
        for file in ["b/librccl.so.1", "b/python3", "mine.toml", "mine", "x.so.toml"] {
            fs::write(root.path().join(file), "").unwrap();
        }
        let repeated = |line: &str| {
            let words = line.split(' ').map(|word| word.replace('@', &at).into());
            let all = repeat_flags(words, &|| vec![format!("{at}ddp")]);
            all.join(" ".as_ref()).to_string_lossy().replace(&at, "@")
        };
        for (line, expected) in [
            ("--rccl @a @b stream --exact", "--rccl @a --rccl @b stream --exact"),
            ("--rccl x @b/librccl.so.1 @mine.toml", "--rccl x --rccl @b/librccl.so.1 @mine.toml"),
            (
                "--rocm @a @b --python x @b/python3",
                "--rocm @a --rocm @b --python x --python @b/python3",
            ),
            ("--discover @a stream", "--discover=@a stream"),
        ] {
            assert_eq!(repeated(line), expected);
        }
        for line in [
            "--rccl @a @ddp",
            "--rccl @a @mine",
            "--rccl @a @x.so.toml",
            "--discover @ddp",
            "--out @a @b",
            "--rccl @a -- train --rccl @a @b",
        ] {
            assert_eq!(repeated(line), line);
        }
    }
}
