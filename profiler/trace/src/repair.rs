//! Moves a trace file's events to the rows that a rule gives them, and leaves every other byte alone.

use std::{
    cmp::Reverse,
    io::{self, BufReader, BufWriter, Read, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8};
use foldhash::{HashMap, HashSet};

use crate::{
    Attribution, Format, Keep, Label, ReadError, Row, Trace, arrows,
    check::launch_streams,
    links::{Links, Stream},
    read::{self, Input, ValueRanges},
    write::ATTRIBUTED,
};

/// Why a file was not repaired.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RepairError {
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The trace does not hold what the rule needs.
    #[error("{0}")]
    NoEvidence(&'static str),
}

/// The edits that repair one file.
#[derive(Debug)]
pub struct Repair {
    path: PathBuf,
    edits: Vec<(Range<u64>, String)>,
    /// How many GPU events the trace has.
    pub events: usize,
    /// How many GPU events change their row.
    pub moved: usize,
    /// How many of the moved events are copies that have no queue, and are marked as attributed.
    pub attributed: usize,
    /// How many events stay where they are, because nothing says where they belong.
    pub unproved: usize,
}

impl Repair {
    /// Reads the file and works out the edits. Nothing is written yet.
    pub fn plan(path: &Path, rule: Attribution) -> Result<Self, RepairError> {
        let mut ranges = ValueRanges::default();
        let before =
            read::read(Input::open(path)?, None, &Keep::default(), Some(&mut ranges))?.unpack();
        let mut after = before.clone();
        let unproved = assign_rows(&mut after, rule).map_err(RepairError::NoEvidence)?;
        let mut repair = Self {
            path: path.into(),
            edits: Vec::new(),
            events: after.gpu.len(),
            moved: 0,
            attributed: 0,
            unproved,
        };

        for ((old, new), event_ranges) in before.gpu.iter().zip(&after.gpu).zip(ranges.gpu) {
            if (old.row, old.labelled) == (new.row, new.labelled) {
                continue;
            }
            let number = new.row.number;
            repair.moved += 1;
            repair.edits.push(event_ranges.tid.renumbered(number));
            if let Some(stream) = event_ranges.stream {
                let mark = if new.is_attributed() && !event_ranges.is_marked {
                    format!(", {ATTRIBUTED}")
                } else {
                    String::new()
                };
                repair.attributed += usize::from(new.is_attributed());
                repair.edits.push((stream, format!("{number}{mark}")));
            }
        }
        for ((old, new), tid) in before.arrows.iter().zip(&after.arrows).zip(ranges.arrows) {
            repair.edits.extend((old.row != new.row).then(|| tid.renumbered(new.row.number)));
        }
        repair
            .edits
            .extend(ranges.attribution.map(|label| (label, format!("\"{}\"", rule.name()))));
        repair.edits.sort_by_key(|(range, _)| range.start);
        Ok(repair)
    }

    /// Writes the repaired file, uncompressed.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let input = Input::open(&self.path).map_err(io::Error::other)?;
        // The output keeps the byte-order mark of a UTF-8 input, which decoding removes.
        if let Some((encoding, length)) = Encoding::for_bom(input.head())
            && encoding == UTF_8
        {
            out.write_all(&input.head()[..length])?;
        }
        let mut input = BufReader::new(input.decoded());
        let (mut out, mut done) = (BufWriter::with_capacity(1 << 16, out), 0);
        for (range, text) in &self.edits {
            let kept = io::copy(&mut input.by_ref().take(range.start - done), &mut out)?;
            let replaced =
                io::copy(&mut input.by_ref().take(range.end - range.start), &mut io::sink())?;
            if done + kept + replaced != range.end {
                return Err(io::Error::other("the input changed while it was repaired"));
            }
            out.write_all(text.as_bytes())?;
            done = range.end;
        }
        io::copy(&mut input, &mut out)?;
        out.flush()
    }
}

/// Gives the events the rows that `rule` chooses. Returns how many events had no evidence, or why
/// the rule cannot be used.
fn assign_rows(trace: &mut Trace, rule: Attribution) -> Result<usize, &'static str> {
    if !matches!(trace.format, Format::Streamgate | Format::Kineto) {
        return Err(match trace.format {
            Format::Rpd => "only a trace in Kineto's format can be rewritten",
            _ => {
                "files of this format hold only the profiler's own view of streams, so there is nothing to repair them from"
            }
        });
    }
    if trace.gpu.is_empty() {
        return Err("the trace has no GPU events");
    }
    let links = Links::of(trace);
    let unproved = (0..trace.gpu.len()).filter(|&event| links.call_stream(event).is_none()).count();
    let (has_streams, has_queues) =
        (unproved < trace.gpu.len(), trace.gpu.iter().any(|event| event.queue.is_some()));
    match rule {
        Attribution::ByStream | Attribution::Backfill if !has_streams => {
            return Err(
                "no launch in the trace names its stream, as in Kineto's since October 2024",
            );
        }
        Attribution::ByStream if trace.format == Format::Kineto => regroup(trace, &links),
        // Before Kineto named queues, its rows were the queues.
        Attribution::Backfill if !has_queues && trace.format == Format::Kineto => {
            for event in &mut trace.gpu {
                let row = event
                    .row
                    .number
                    .number()
                    .ok_or("the trace names no queues, and its rows are not numbers")?;
                event.queue = u64::try_from(row).ok().filter(|&queue| queue != 0);
            }
            rule.apply(trace);
            trace.gpu.iter_mut().for_each(|event| event.queue = None);
        }
        Attribution::ByQueue | Attribution::Backfill if !has_queues => {
            return Err("no event in the trace names its hardware queue");
        }
        _ => rule.apply(trace),
    }
    Ok(if rule == Attribution::ByQueue { 0 } else { unproved })
}

/// Gives each stream of a Kineto trace its own row, and moves as few events as possible. Each row
/// stays with its busiest stream, and a stream that loses its row gets an unused one.
fn regroup(trace: &mut Trace, links: &Links) {
    let before: Vec<Row> = trace.gpu.iter().map(|event| event.row).collect();
    let mut groups = launch_streams::groups(trace, links);
    groups.sort_by_key(|group| Reverse(group.rows[&group.main_row].len()));
    let mut used: HashSet<Row> = before.iter().copied().collect();
    let (mut claimed, mut given) = (HashSet::default(), HashMap::<(Label, Stream), Row>::default());
    for group in groups {
        let (main_row, stream) = (group.main_row, group.call_stream.stream);
        let row = if claimed.insert((main_row, group.call_stream.epoch)) {
            main_row
        } else {
            *given.entry((main_row.device, stream)).or_insert_with(|| {
                let mut rows = (i64::from(stream != Stream::Default)..)
                    .map(|number| main_row.with_number(number));
                rows.find(|&row| used.insert(row)).expect("some number is free")
            })
        };
        // An event on the wrong device is not moved, so that the checks still report it.
        for event in group.rows.into_values().flatten() {
            let event = &mut trace.gpu[event];
            if event.row.device == row.device && row.number.number().is_some() {
                (event.row, event.labelled) = (row, None);
            }
        }
    }
    arrows::move_with_events(trace, &before);
}
