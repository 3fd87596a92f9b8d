//! The arguments of `compare` and `merge`, and the value of `--shard`.

use std::path::PathBuf;

use clap::Args;

use crate::options::Shard;

const MOST_SHARDS: usize = 1000;

#[derive(Args)]
pub struct Compare {
    /// The result folder of the earlier run
    pub old: PathBuf,
    /// The result folder of the later run
    pub new: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print Markdown, for a CI job's summary
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Args)]
pub struct Merge {
    /// The result folders of one run's shards, or of whole runs on different stacks
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// A new or empty folder for the merged results
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

pub fn shard(text: &str) -> Result<Shard, String> {
    let numbers = text.split_once('/').and_then(|(index, count)| {
        index.trim().parse::<usize>().ok().zip(count.trim().parse::<usize>().ok())
    });
    match numbers {
        None => Err("a shard is like 2/3, for the second of three".into()),
        Some((_, count)) if !(1..=MOST_SHARDS).contains(&count) => {
            Err(format!("a run has from 1 to {MOST_SHARDS} shards"))
        }
        Some((index, count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
        Some((_, count)) => Err(format!("shards count from 1 to {count}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_count_from_one() {
        assert_eq!(shard("3/3"), Ok(Shard { index: 3, count: 3 }));
        for (text, problem) in [
            ("0/3", "count from 1"),
            ("4/3", "to 3"),
            ("1/0", "1000"),
            ("2", "like"),
            ("/", "like"),
        ] {
            assert!(shard(text).unwrap_err().contains(problem), "{text}");
        }
    }
}
