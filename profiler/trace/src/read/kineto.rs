//! Reads the Chrome traces that any release of Kineto, or streamgate's collector, writes.

use std::{hash::BuildHasher, ops::Range};

use foldhash::HashMap;

use super::{
    chrome,
    error::{Result, malformed},
    fields::Fields,
    json::{Scalar, Scanner},
    keep::{Keep, Names},
    vocabulary::{Category, Field},
};
use crate::{
    Annotation, ArrowEnd, ArrowKind, Call, Format, GpuEvent, GpuKind, Label, Name, PackedTrace,
    write::SCHEMA,
};

/// The byte ranges of the values that a repair rewrites.
#[derive(Default)]
pub struct ValueRanges {
    /// The ranges of each of the trace's GPU events.
    pub gpu: Vec<GpuEventRanges>,
    /// The `tid` of each of the trace's arrow ends.
    pub arrows: Vec<Tid>,
    pub attribution: Option<Range<u64>>,
}

/// The byte range and the spelling of one `tid` value.
pub struct Tid {
    range: Range<u64>,
    /// The text before and after the number. Old releases of Kineto wrote `"stream 7"`.
    quotes: [&'static str; 2],
}

impl Tid {
    fn of(tid: &Scalar) -> Self {
        let quotes = match tid.is_string {
            true if tid.bytes().starts_with(b"stream ") => ["\"stream ", "\""],
            true => ["\""; 2],
            false => [""; 2],
        };
        Self { range: tid.range.clone(), quotes }
    }

    /// The edit that gives this `tid` another number, in the same spelling.
    pub fn renumbered(self, number: Label) -> (Range<u64>, String) {
        (self.range, format!("{}{number}{}", self.quotes[0], self.quotes[1]))
    }
}

pub struct GpuEventRanges {
    pub tid: Tid,
    pub stream: Option<Range<u64>>,
    /// Whether the event already has a `placement` argument.
    pub is_marked: bool,
}

/// Corrects the kind and the name of an event. Old ROCm traces call everything a kernel, and name
/// copies as HIP does.
fn gpu_kind(fields: &Fields, kind: GpuKind) -> (GpuKind, Option<&'static str>) {
    match fields[Field::Name].bytes() {
        b"CopyHostToDevice" => (GpuKind::Copy, Some("Memcpy HtoD")),
        b"CopyDeviceToHost" => (GpuKind::Copy, Some("Memcpy DtoH")),
        b"CopyDeviceToDevice" => (GpuKind::Copy, Some("Memcpy DtoD")),
        b"FillBuffer" => (GpuKind::Memset, None),
        _ => (kind, None),
    }
}

pub struct Reader<'a> {
    keep: &'a Keep,
    ranges: Option<&'a mut ValueRanges>,
    trace: PackedTrace,
    /// The reader of events that have no category, for the file may turn out not to be Kineto's.
    other_dialects: chrome::Reader<'a>,
    names: Names,
    /// For each call's name as the file spells it, the name and whether such calls are kept.
    functions: HashMap<Box<[u8]>, (Name, bool)>,
    has_events: bool,
    /// The process of the last call, if that call was not kept. Kineto follows every call with an
    /// arrow head, which is then dropped too.
    left_out: Option<Label>,
}

impl<'a> Reader<'a> {
    pub fn new(keep: &'a Keep, ranges: Option<&'a mut ValueRanges>) -> Self {
        Self {
            keep,
            ranges,
            trace: PackedTrace::new(Format::Kineto),
            other_dialects: chrome::Reader::new(keep),
            names: Names::default(),
            functions: HashMap::default(),
            has_events: false,
            left_out: None,
        }
    }

    pub fn finish(self) -> Option<PackedTrace> {
        let other = self.trace.gpu.is_empty().then(|| self.other_dialects.finish()).flatten();
        other.or(self.has_events.then_some(self.trace))
    }

    /// Reads one member of the file's outermost object.
    pub fn member(&mut self, json: &mut Scanner, key: &[u8]) -> Result<()> {
        match key {
            b"traceEvents" => {
                self.has_events = true;
                self.events(json)
            }
            b"distributedInfo" if json.peek()? == b'{' => json.object(|json, key| match key {
                b"rank" => json.value().map(|value| self.trace.header.rank = value.integer()),
                b"world_size" => {
                    json.value().map(|value| self.trace.header.world_size = value.integer())
                }
                _ => json.skip(),
            }),
            b"streamgate" => {
                self.trace.header.format = Format::Streamgate;
                json.object(|json, key| self.provenance(key, &json.value()?))
            }
            _ => json.skip(),
        }
    }

    /// Reads one member of the `streamgate` object, which says how the collector made the trace.
    fn provenance(&mut self, key: &[u8], value: &Scalar) -> Result<()> {
        match key {
            b"schema" if value.integer() != Some(SCHEMA) => {
                let cause = format!(
                    "the trace has schema {}, and this release reads schema {SCHEMA}",
                    value.text()
                );
                return Err(malformed(value.range.start, cause));
            }
            b"source" => self.trace.header.source = value.text().into(),
            b"attribution" => {
                self.trace.header.attribution = value.text().into();
                self.ranges
                    .iter_mut()
                    .for_each(|ranges| ranges.attribution = Some(value.range.clone()));
            }
            b"dropped_records" => {
                self.trace.header.dropped = value.integer().ok_or_else(|| {
                    malformed(value.range.start, "`dropped_records` is not a count")
                })?;
            }
            b"cut_short" => self.trace.header.cut_short = value.bytes() == b"true",
            _ => {}
        }
        Ok(())
    }

    pub fn events(&mut self, json: &mut Scanner) -> Result<()> {
        let (mut fields, mut is_empty) = (Fields::default(), true);
        json.array(|json| {
            let category = fields.read(json)?;
            // A bare array is a trace only if it holds what look like events.
            self.has_events |= category != Category::Absent || fields[Field::Phase].is_present();
            is_empty = false;
            match (category, fields[Field::Phase].bytes()) {
                (Category::Gpu(kind), b"X") => self.gpu_event(&fields, kind)?,
                (Category::Call, b"X") => self.call(&fields)?,
                (Category::Annotation, b"X") => self.annotation(&fields)?,
                (Category::Arrow(kind), [phase @ (b's' | b'f')]) => {
                    self.arrow(&fields, kind, *phase == b'f')?
                }
                (Category::Absent, _) => self.other_dialects.event(&fields)?,
                (Category::RpdLink, b"s" | b"f") => self.other_dialects.link(&fields)?,
                (Category::Gpu(_), b"" | b"B") => {
                    return Err(malformed(
                        fields.offset,
                        "a GPU event must have `ph` X, as Kineto writes it",
                    ));
                }
                _ => return Ok(()),
            }
            self.trace.require_room(fields.offset)
        })?;
        self.has_events |= is_empty;
        Ok(())
    }

    fn gpu_event(&mut self, fields: &Fields, kind: GpuKind) -> Result<()> {
        let (row, (kind, renamed)) = (fields.row()?, gpu_kind(fields, kind));
        let rank = fields[Field::Rank].integer();
        let correlation = fields[Field::Correlation].integer().unwrap_or(0);
        if let Some(graph) = fields[Field::Graph].integer().filter(|&graph| graph != 0) {
            self.trace.facts.graphs.insert((rank, correlation), graph);
        }
        self.trace.facts.row_ids_are_text = fields[Field::Tid].is_string;
        if let Some(device) = fields[Field::Device].integer() {
            self.trace.header.gpus.entry(row.device).or_insert(device);
        }
        self.trace.add_work(GpuEvent {
            kind,
            name: self.names.get(&renamed.map_or_else(|| fields[Field::Name].text(), Into::into)),
            row,
            labelled: fields[Field::Stream]
                .integer()
                .filter(|&stream| Label::Number(stream) != row.number),
            rank,
            queue: fields[Field::Queue].integer().filter(|&queue| queue != 0),
            correlation,
            span: fields.span()?,
            bytes: fields[Field::Bytes].integer(),
        });
        if let Some(ranges) = &mut self.ranges {
            let stream = &fields[Field::Stream];
            ranges.gpu.push(GpuEventRanges {
                tid: Tid::of(&fields[Field::Tid]),
                stream: stream.is_present().then(|| stream.range.clone()),
                is_marked: fields[Field::Placement].is_present(),
            });
        }
        Ok(())
    }

    fn call(&mut self, fields: &Fields) -> Result<()> {
        let (spelling, thread) = (&fields[Field::Name], fields.row()?);
        let (name, is_wanted) = match self.functions.get(spelling.bytes()) {
            Some(function) => function,
            None => self.functions.entry(spelling.bytes().into()).or_insert_with(|| {
                (self.names.get(&spelling.text()), self.keep.call(&spelling.text()))
            }),
        };
        let handle = |field: Field| {
            if fields[field].bytes() == b"(nil)" { Some(0) } else { fields[field].integer() }
        };
        let stream = handle(Field::Stream);
        let is_kept = stream.is_some() || *is_wanted;
        self.left_out = (!is_kept).then_some(thread.device);
        if is_kept {
            let rank = fields[Field::Rank].integer();
            let correlation = fields[Field::Correlation].integer().unwrap_or(0);
            // On ROCm a copy's call states its size and its kind, of which 0 is host to host.
            if [Field::CopySize, Field::CopyKind]
                .map(|field| fields[field].integer())
                .contains(&Some(0))
            {
                self.trace.facts.calls_without_work.insert((rank, correlation));
            }
            self.trace.add_call(Call {
                name: name.clone(),
                thread,
                rank,
                correlation,
                span: fields.span()?,
                stream,
                event: handle(Field::Event),
                context: 0,
            });
        }
        Ok(())
    }

    fn annotation(&mut self, fields: &Fields) -> Result<()> {
        let name = fields[Field::Name].text();
        if self.keep.annotation(&name) {
            self.trace.header.annotations.push(Annotation {
                name: self.names.get(&name),
                thread: fields.row()?,
                span: fields.span()?,
            });
        }
        Ok(())
    }

    fn arrow(&mut self, fields: &Fields, kind: ArrowKind, is_head: bool) -> Result<()> {
        let row = fields.row()?;
        if self.left_out.take() == Some(row.device) && is_head {
            return Ok(());
        }
        let id = fields.required(Field::Id, "id", |id| {
            Some(
                id.integer()
                    .unwrap_or_else(|| foldhash::fast::FixedState::default().hash_one(id.bytes())),
            )
        })?;
        self.trace.add_arrow(ArrowEnd { kind, id, is_head, row, at: fields.start()? });
        self.ranges.iter_mut().for_each(|ranges| ranges.arrows.push(Tid::of(&fields[Field::Tid])));
        Ok(())
    }
}
