//! Reads the Chrome traces that any release of Kineto, or streamgate's collector, writes.

use std::{hash::BuildHasher, ops::Range};

use super::{
    error::{Result, malformed},
    json::{Scalar, Scanner},
    keep::{Keep, Names},
    numbers,
};
use crate::{
    Annotation, ArrowEnd, ArrowKind, Call, Format, GpuEvent, GpuKind, Label, Row, Span, Trace,
    write::{SCHEMA, WAIT_CATEGORY},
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

#[derive(Clone, Copy, PartialEq)]
enum Category {
    Gpu(GpuKind),
    Call,
    Annotation,
    Arrow(ArrowKind),
    Ignored,
}

impl Category {
    /// Classifies an event's `cat`. The capitalised names are from before PyTorch 1.13.
    fn named(name: &[u8]) -> Self {
        match name {
            b"kernel" | b"Kernel" => Self::Gpu(GpuKind::Kernel),
            b"gpu_memcpy" | b"Memcpy" => Self::Gpu(GpuKind::Copy),
            b"gpu_memset" | b"Memset" => Self::Gpu(GpuKind::Memset),
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => Self::Call,
            b"user_annotation" => Self::Annotation,
            b"ac2g" | b"async_gpu" | b"async_cpu_to_gpu" | b"async" => {
                Self::Arrow(ArrowKind::Launch)
            }
            _ if name == WAIT_CATEGORY.as_bytes() => Self::Arrow(ArrowKind::Wait),
            _ => Self::Ignored,
        }
    }
}

/// The members of an event that matter, and then those of its `args`.
#[derive(Clone, Copy)]
enum Field {
    Phase,
    Category,
    Name,
    Pid,
    Tid,
    Start,
    Duration,
    Id,
    Device,
    Stream,
    Correlation,
    Queue,
    Bytes,
    Rank,
    Event,
    Placement,
}

/// The fields of the event that is being read. The buffers are reused for each event.
#[derive(Default)]
struct Fields {
    values: [Scalar; Field::Placement as usize + 1],
    offset: u64,
}

impl std::ops::Index<Field> for Fields {
    type Output = Scalar;

    fn index(&self, field: Field) -> &Scalar {
        &self.values[field as usize]
    }
}

impl Fields {
    /// Reads one event. Most events are of no interest, and the rest of such an event is skipped
    /// once its category is known.
    fn read(&mut self, json: &mut Scanner) -> Result<Category> {
        self.values.iter_mut().for_each(Scalar::clear);
        json.peek()?;
        self.offset = json.offset();
        let mut category = None;
        json.object(|json, key| {
            let field = match key {
                _ if category == Some(Category::Ignored) => return json.skip(),
                b"ph" => Field::Phase,
                b"cat" => Field::Category,
                b"name" => Field::Name,
                b"pid" => Field::Pid,
                b"tid" => Field::Tid,
                b"ts" => Field::Start,
                b"dur" => Field::Duration,
                b"id" => Field::Id,
                b"args" if json.peek()? == b'{' => return self.arguments(json),
                _ => return json.skip(),
            };
            json.scalar(&mut self.values[field as usize])?;
            if let Field::Category = field {
                category = Some(Category::named(self[field].bytes()));
            }
            Ok(())
        })?;
        Ok(category.unwrap_or(Category::Ignored))
    }

    fn arguments(&mut self, json: &mut Scanner) -> Result<()> {
        json.object(|json, key| {
            let field = match key {
                b"device" => Field::Device,
                b"stream" => Field::Stream,
                b"correlation" => Field::Correlation,
                b"hsa_queue" => Field::Queue,
                b"bytes" => Field::Bytes,
                b"rank" => Field::Rank,
                b"event" => Field::Event,
                b"placement" => Field::Placement,
                _ => return json.skip(),
            };
            json.scalar(&mut self.values[field as usize])
        })
    }

    fn required<T>(
        &self,
        field: Field,
        key: &str,
        parse: impl FnOnce(&Scalar) -> Option<T>,
    ) -> Result<T> {
        let value = &self[field];
        Some(value).filter(|value| value.is_present()).and_then(parse).ok_or_else(|| {
            let name = crate::check::shortened(&self[Field::Name].text());
            match value.is_present() {
                true => malformed(
                    value.range.start,
                    format!(
                        "the `{key}` of `{name}` is `{}`, which is no usable number",
                        crate::check::shortened(&value.text())
                    ),
                ),
                false => malformed(self.offset, format!("the event `{name}` has no `{key}`")),
            }
        })
    }

    fn row(&self) -> Result<Row> {
        let label = |value: &Scalar| {
            let text = value.bytes().trim_ascii();
            let number = numbers::integer(text.strip_prefix(b"stream ").unwrap_or(text));
            Some(
                number
                    .and_then(|number| number.try_into().ok())
                    .map_or_else(|| Label::text(&value.text()), Label::Number),
            )
        };
        Ok(Row {
            device: self.required(Field::Pid, "pid", label)?,
            number: self.required(Field::Tid, "tid", label)?,
        })
    }

    fn start(&self) -> Result<i64> {
        self.required(Field::Start, "ts", |value| {
            numbers::microseconds_as_nanoseconds(value.bytes())
        })
    }

    fn span(&self) -> Result<Span> {
        let start = self.start()?;
        let end = self.required(Field::Duration, "dur", |value| {
            start.checked_add(numbers::microseconds_as_nanoseconds(value.bytes())?)
        })?;
        Ok(Span { start, end })
    }

    /// Corrects the kind and the name of an event. Old ROCm traces call everything a kernel, and
    /// name copies as HIP does.
    fn gpu_kind(&self, kind: GpuKind) -> (GpuKind, Option<&'static str>) {
        match self[Field::Name].bytes() {
            b"CopyHostToDevice" => (GpuKind::Copy, Some("Memcpy HtoD")),
            b"CopyDeviceToHost" => (GpuKind::Copy, Some("Memcpy DtoH")),
            b"CopyDeviceToDevice" => (GpuKind::Copy, Some("Memcpy DtoD")),
            b"FillBuffer" => (GpuKind::Memset, None),
            _ => (kind, None),
        }
    }
}

pub struct Reader<'a> {
    keep: &'a Keep,
    ranges: Option<&'a mut ValueRanges>,
    trace: Trace,
    names: Names,
    has_events: bool,
    /// The process of the last call, if that call was not kept. Kineto follows every call with an
    /// arrow head, which is then dropped too.
    left_out: Option<Label>,
}

impl<'a> Reader<'a> {
    pub fn new(keep: &'a Keep, ranges: Option<&'a mut ValueRanges>) -> Self {
        let trace = Trace { format: Format::Kineto, ..Trace::default() };
        Self { keep, ranges, trace, names: Names::default(), has_events: false, left_out: None }
    }

    pub fn finish(self) -> Option<Trace> {
        self.has_events.then_some(self.trace)
    }

    /// Reads one member of the file's outermost object.
    pub fn member(&mut self, json: &mut Scanner, key: &[u8]) -> Result<()> {
        match key {
            b"traceEvents" => {
                self.has_events = true;
                self.events(json)
            }
            b"distributedInfo" if json.peek()? == b'{' => json.object(|json, key| match key {
                b"rank" => json.value().map(|value| self.trace.rank = value.integer()),
                b"world_size" => json.value().map(|value| self.trace.world_size = value.integer()),
                _ => json.skip(),
            }),
            b"streamgate" => {
                self.trace.format = Format::Streamgate;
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
            b"source" => self.trace.source = value.text().into(),
            b"attribution" => {
                self.trace.attribution = value.text().into();
                self.ranges
                    .iter_mut()
                    .for_each(|ranges| ranges.attribution = Some(value.range.clone()));
            }
            b"dropped_records" => {
                self.trace.dropped = value.integer().ok_or_else(|| {
                    malformed(value.range.start, "`dropped_records` is not a count")
                })?;
            }
            b"cut_short" => self.trace.cut_short = value.bytes() == b"true",
            _ => {}
        }
        Ok(())
    }

    pub fn events(&mut self, json: &mut Scanner) -> Result<()> {
        let (mut fields, mut is_empty) = (Fields::default(), true);
        json.array(|json| {
            let category = fields.read(json)?;
            // A bare array is a trace only if it holds what look like events.
            self.has_events |=
                fields[Field::Phase].is_present() || fields[Field::Category].is_present();
            is_empty = false;
            match (category, fields[Field::Phase].bytes()) {
                (Category::Gpu(kind), b"X") => self.gpu_event(&fields, kind)?,
                (Category::Call, b"X") => self.call(&fields)?,
                (Category::Annotation, b"X") => self.annotation(&fields)?,
                (Category::Arrow(kind), [phase @ (b's' | b'f')]) => {
                    self.arrow(&fields, kind, *phase == b'f')?
                }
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
        let (row, (kind, renamed)) = (fields.row()?, fields.gpu_kind(kind));
        if let Some(device) = fields[Field::Device].integer() {
            self.trace.gpus.entry(row.device).or_insert(device);
        }
        self.trace.gpu.push(GpuEvent {
            kind,
            name: self.names.get(&renamed.map_or_else(|| fields[Field::Name].text(), Into::into)),
            row,
            labelled: fields[Field::Stream]
                .integer()
                .filter(|&stream| Label::Number(stream) != row.number),
            rank: fields[Field::Rank].integer(),
            queue: fields[Field::Queue].integer().filter(|&queue| queue != 0),
            correlation: fields[Field::Correlation].integer().unwrap_or(0),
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
        let (name, thread) = (fields[Field::Name].text(), fields.row()?);
        let handle = |field: Field| {
            if fields[field].bytes() == b"(nil)" { Some(0) } else { fields[field].integer() }
        };
        let correlation = fields[Field::Correlation].integer().unwrap_or(0);
        let stream = handle(Field::Stream);
        let is_kept = stream.is_some() || self.keep.call(&name);
        self.left_out = (!is_kept).then_some(thread.device);
        if is_kept {
            let (name, rank, span) =
                (self.names.get(&name), fields[Field::Rank].integer(), fields.span()?);
            self.trace.calls.push(Call {
                name,
                thread,
                rank,
                correlation,
                span,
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
            self.trace.annotations.push(Annotation {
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
        self.trace.arrows.push(ArrowEnd { kind, id, is_head, row, at: fields.start()? });
        self.ranges.iter_mut().for_each(|ranges| ranges.arrows.push(Tid::of(&fields[Field::Tid])));
        Ok(())
    }
}
