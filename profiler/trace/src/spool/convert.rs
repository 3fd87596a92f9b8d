//! Turns a spool into a trace, a part at a time, so that memory does not grow with its length.
//!
//! A call and its work can lie far apart in the file, but share a correlation id, and ids rise with
//! time. So blocks are read in the order of their lowest id: every id below the next block's is
//! then complete.

use std::io::{self, Read, Seek, SeekFrom, Write};

use foldhash::HashMap;

use super::{
    peers::StreamDevices,
    record::{Direction, Header, RECORD_BYTES, Record},
};
use crate::{
    Annotation, Attribution, Call, GpuEvent, GpuKind, Name, Row, Trace,
    arrows::ArrowBuilder,
    attribution::RowAssigner,
    links::{Lifetimes, Links},
    write::Writer,
};

const BLOCK_RECORDS: usize = 4096;
const PART_RECORDS: usize = 8 * BLOCK_RECORDS;

/// Counts and provenance of a converted spool.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Summary {
    pub header: Header,
    pub source: String,
    pub calls: u64,
    pub gpu_events: u64,
}

/// An open spool file, and the index that a first pass over it has built.
struct Spool<R> {
    file: R,
    summary: Summary,
    names: HashMap<u32, Name>,
    /// Each block's lowest correlation id and its index, in that order.
    blocks: Vec<(u64, u64)>,
    /// How many GPU events the collector could not match to a call.
    unproved: u64,
    has_device_copies: bool,
}

/// Writes the trace of `spool` to `out`. A last record that was cut short is left out, and a
/// damaged one counts as dropped.
pub fn convert(spool: impl Read + Seek, rule: Attribution, out: impl Write) -> io::Result<Summary> {
    let mut spool = Spool::scan(spool)?;
    let (mut assigner, mut arrows) = (RowAssigner::new(rule), ArrowBuilder::default());
    let mut devices = StreamDevices::default();
    // Sources other than rocprofiler-sdk report the stream's GPU directly.
    let has_peer_copies =
        spool.has_device_copies && spool.summary.source.starts_with("rocprofiler-sdk");
    if rule == Attribution::Backfill || has_peer_copies {
        spool.for_each_part(|part, links| {
            assigner.note_queues(part, links);
            devices.note_devices(part, links);
            Ok(())
        })?;
    }
    let Header { rank, world_size, dropped, ended, .. } = spool.summary.header;
    let (source, attribution) = (spool.summary.source.clone(), rule.name().into());
    let head = Trace {
        source,
        attribution,
        rank,
        world_size,
        dropped,
        cut_short: !ended,
        ..Trace::default()
    };
    let mut writer = Writer::begin(out, &head, spool.unproved)?;
    spool.for_each_part(|part, links| {
        if has_peer_copies {
            devices.assign(part, links);
        }
        assigner.assign(part, links);
        arrows.draw(part, links);
        writer.events(part)
    })?;
    writer.end().map(|()| spool.summary)
}

/// Counts the GPU events in a spool that the collector could not match to a call. Their rows are
/// not proved.
pub fn count_unproved(spool: impl Read + Seek) -> io::Result<u64> {
    Spool::scan(spool).map(|spool| spool.unproved)
}

impl<R: Read + Seek> Spool<R> {
    /// Reads the whole spool once, to collect its names and counts and to order its blocks.
    fn scan(mut file: R) -> io::Result<Self> {
        let mut bytes = [0; RECORD_BYTES];
        file.rewind()?;
        let header = file.read_exact(&mut bytes).ok().and_then(|()| Header::decode(&bytes));
        let header =
            header.ok_or_else(|| io::Error::other("it has no spool header of a known version"))?;
        let summary = Summary { header, ..Summary::default() };
        let mut spool = Self {
            file,
            summary,
            names: HashMap::default(),
            blocks: Vec::new(),
            unproved: 0,
            has_device_copies: false,
        };
        let mut texts: HashMap<u32, Vec<u8>> = HashMap::default();
        for index in 0.. {
            let (block, summary) = (spool.block(index)?, &mut spool.summary);
            if block.is_empty() {
                break;
            }
            for record in &block {
                match record {
                    Some(Record::Call { .. }) => summary.calls += 1,
                    Some(Record::Work { queue, correlation, direction, .. }) => {
                        summary.gpu_events += 1;
                        spool.unproved += u64::from(*queue != 0 && *correlation == 0);
                        spool.has_device_copies |= *direction == Direction::DtoD;
                    }
                    Some(Record::Text { name, piece }) => {
                        texts
                            .entry(*name)
                            .or_default()
                            .extend(piece.iter().take_while(|&&byte| byte != 0));
                    }
                    Some(Record::Range { .. }) => {}
                    None => summary.header.dropped = summary.header.dropped.saturating_add(1),
                }
            }
            let lowest =
                block.iter().flatten().map(Record::correlation).filter(|&id| id != 0).min();
            spool.blocks.push((lowest.unwrap_or(0), index));
        }
        spool.blocks.sort_unstable();
        spool.names = texts.into_iter().map(|(id, text)| (id, demangled(&text))).collect();
        spool.summary.source = spool.name(header.source).to_string();
        Ok(spool)
    }

    fn block(&mut self, index: u64) -> io::Result<Vec<Option<Record>>> {
        let size = (BLOCK_RECORDS * RECORD_BYTES) as u64;
        self.file.seek(SeekFrom::Start(RECORD_BYTES as u64 + index * size))?;
        let mut bytes = Vec::with_capacity(size as usize);
        self.file.by_ref().take(size).read_to_end(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(Record::decode).collect())
    }

    fn name(&self, id: u32) -> Name {
        self.names.get(&id).cloned().unwrap_or_else(|| "unnamed".into())
    }

    /// Calls `visit` with consecutive parts of the trace. A call and its work are always in the
    /// same part.
    fn for_each_part(
        &mut self,
        mut visit: impl FnMut(&mut Trace, &Links) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut pending, mut lifetimes) = (Vec::new(), Lifetimes::default());
        let mut due = PART_RECORDS;
        for position in 0..self.blocks.len() {
            pending.extend(self.block(self.blocks[position].1)?.into_iter().flatten());
            let next = self.blocks.get(position + 1).map(|&(lowest, _)| lowest.max(1));
            if pending.len() >= due || next.is_none() {
                let is_complete =
                    |record: &mut Record| next.is_none_or(|next| record.correlation() < next);
                let mut part = self.part(&pending.extract_if(.., is_complete).collect::<Vec<_>>());
                let links = Links::continuing(&part, &mut lifetimes);
                visit(&mut part, &links)?;
                due = pending.len() + PART_RECORDS;
            }
        }
        Ok(())
    }

    fn part(&self, records: &[Record]) -> Trace {
        let on = |thread: u32| Row::new(self.summary.header.process.into(), thread.into());
        let some = |value: u64| (value != 0).then_some(value);
        let (mut part, mut requested) = (Trace::default(), HashMap::default());
        for &record in records {
            match record {
                Record::Call {
                    name,
                    thread,
                    context,
                    correlation,
                    span,
                    stream,
                    event,
                    direction,
                    bytes,
                } => {
                    let (name, thread, event) = (self.name(name), on(thread), some(event));
                    if let Some(kind @ (GpuKind::Copy | GpuKind::Memset)) =
                        GpuKind::issued_by(&name)
                    {
                        requested.insert(correlation, (kind, direction, bytes));
                    }
                    part.calls.push(Call {
                        name,
                        thread,
                        rank: None,
                        correlation,
                        span,
                        stream,
                        event,
                        context,
                    });
                }
                Record::Range { name, thread, span } => {
                    part.annotations.push(Annotation {
                        name: self.name(name),
                        thread: on(thread),
                        span,
                    });
                }
                Record::Work { .. } | Record::Text { .. } => {}
            }
        }
        for &record in records {
            let Record::Work { kind, name, device, queue, correlation, span, direction, bytes } =
                record
            else {
                continue;
            };
            // HIP does small copies and all memsets with kernels, and the tracer hook reports no
            // direction. So the kind and direction come from the call.
            let (kind, direction, bytes) = match requested.get(&correlation) {
                Some(&(kind, way, size)) if direction == Direction::Unknown => {
                    (kind, way, some(bytes).unwrap_or(size))
                }
                _ => (kind, direction, bytes),
            };
            let name = match kind {
                GpuKind::Kernel => self.name(name),
                GpuKind::Copy => direction.copy_name().into(),
                GpuKind::Memset => "Memset".into(),
            };
            let (row, queue, bytes) = (Row::new(device.into(), 0), some(queue), some(bytes));
            part.gpu.push(GpuEvent {
                kind,
                name,
                row,
                queue,
                correlation,
                span,
                bytes,
                ..GpuEvent::default()
            });
        }
        part.gpu.sort_by_key(|event| (event.span.start, event.correlation));
        part
    }
}

/// Demangles a C++ symbol, as Kineto does. Any other name is returned unchanged.
fn demangled(symbol: &[u8]) -> Name {
    let parsed =
        symbol.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let demangled = parsed.and_then(|parsed| parsed.demangle().ok());
    demangled.map_or_else(|| String::from_utf8_lossy(symbol).into(), Into::into)
}
