//! Reads the launch records that a command line names, and pairs them with traces.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, de::IgnoredAny};
use streamgate_trace::{LaunchRecord, Trace, recording::Recording};

use super::inputs::files_in;
use crate::{
    cli::trace::MOST_RANKS,
    error::{Context, Error, Result},
};

/// The longest record that `streamgate record` writes is smaller than this.
const LARGEST_RECORD: u64 = 1 << 30;

type Unreadable = Box<dyn std::error::Error>;

#[derive(Default)]
pub struct Records {
    /// The records that workloads wrote of themselves, by rank.
    pub counted: BTreeMap<u32, LaunchRecord>,
    /// The records of `streamgate record`.
    recorded: Vec<Recording>,
}

/// The fields that tell which kind of record an object is.
#[derive(Deserialize)]
struct Head {
    #[serde(default)]
    schema: serde_json::Value,
    sequence: Option<IgnoredAny>,
}

impl Records {
    /// Reads the launch records in the given files and folders.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut records = Self::default();
        for path in paths {
            let mut files = vec![path.clone()];
            if path.is_dir() {
                files = files_in(path)?;
                files.retain(|file| file.to_string_lossy().ends_with(".launches.json"));
            }
            if files.is_empty() {
                return Err(Error::Usage(format!("{} holds no *.launches.json", path.display())));
            }
            for file in files {
                let subject = format!("cannot read launch record {}", file.display());
                records.add_file(&file).or_usage_error(subject)?;
            }
        }
        Ok(records)
    }

    /// Adds a file that holds one launch record or an array of them.
    fn add_file(&mut self, path: &Path) -> std::result::Result<(), Unreadable> {
        if fs::metadata(path)?.len() > LARGEST_RECORD {
            return Err(
                format!("it is larger than the limit of {} MiB", LARGEST_RECORD >> 20).into()
            );
        }
        let decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(fs::File::open(path)?);
        let text = &io::read_to_string(decoder)?;
        let heads: Vec<Head> = one_or_many(text)?;
        let Head { schema, sequence } = heads.first().ok_or("it is an empty array")?;
        if schema.is_number() && *schema != LaunchRecord::SCHEMA {
            let ours = LaunchRecord::SCHEMA;
            return Err(
                format!("it has schema {schema}, and this release reads schema {ours}").into()
            );
        }
        if sequence.is_some() {
            for recording in one_or_many::<Recording>(text)? {
                recording.sequence.validate()?;
                let job = recording.rank.zip(recording.world_size);
                job.map_or(Ok(()), |(rank, size)| require_rank(rank, size))?;
                self.recorded.push(recording);
            }
            return Ok(());
        }
        for record in one_or_many::<LaunchRecord>(text)? {
            require_rank(record.rank, record.world_size)?;
            if let Some(duplicate) = self.counted.insert(record.rank, record) {
                return Err(format!("there is another of rank {}", duplicate.rank).into());
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.counted.is_empty() && self.recorded.is_empty()
    }

    pub fn has_recordings(&self) -> bool {
        !self.recorded.is_empty()
    }

    /// The size of the largest job that a workload's own record names. A program under `record` may
    /// profile only some of its ranks, so its records require none.
    pub fn world_size(&self) -> Option<u32> {
        self.counted.values().map(|record| record.world_size).max()
    }

    /// The recording of each process in a trace that has these ranks, or none if one has no single recording.
    pub fn recordings_of(&self, trace: &Trace, ranks: &BTreeSet<u32>) -> Vec<&Recording> {
        let ids: BTreeSet<i64> =
            trace.calls.iter().filter_map(|call| call.thread.device.number()).collect();
        let of_rank = |rank: Option<u32>| {
            let has_rank = |one: &Recording| rank.is_some() && one.rank == rank;
            let has_id =
                |one: &Recording| ranks.len() < 2 && ids.contains(&one.sequence.process.into());
            let only = |test: &dyn Fn(&Recording) -> bool| {
                let mut all = self.recorded.iter().filter(|one| test(one));
                all.next().filter(|_| all.next().is_none())
            };
            only(&|one| has_rank(one) && has_id(one))
                .or_else(|| only(&has_rank))
                .or_else(|| only(&has_id))
                .or_else(|| only(&|_| true).filter(|one| rank.is_none() || one.rank.is_none()))
        };
        match ranks.is_empty() {
            true => of_rank(None).into_iter().collect(),
            false => ranks
                .iter()
                .map(|&rank| of_rank(Some(rank)))
                .collect::<Option<_>>()
                .unwrap_or_default(),
        }
    }
}

fn one_or_many<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<Vec<T>> {
    match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::from_str(text).map(|one| vec![one]),
    }
}

fn require_rank(rank: u32, world_size: u32) -> std::result::Result<(), Unreadable> {
    match rank < world_size && world_size <= MOST_RANKS {
        true => Ok(()),
        false => Err(format!("rank {rank} of {world_size} is not a rank").into()),
    }
}
