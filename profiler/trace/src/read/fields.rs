//! Reads one event of the Chrome trace format, which Kineto, JAX, rocprof and RPD all write.

use super::{
    error::{Result, malformed},
    json::{Scalar, Scanner},
    layout::Layouts,
    numbers,
};
use crate::{ArrowKind, GpuKind, Label, Row, Span, check::shortened, write::WAIT_CATEGORY};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Category {
    Gpu(GpuKind),
    Call,
    Annotation,
    Arrow(ArrowKind),
    /// RPD's arrow from a call to its work, which is its only link between them.
    RpdLink,
    /// The event has no `cat`, as outside Kineto's traces most have none.
    #[default]
    Absent,
    Ignored,
}

impl Category {
    /// Classifies an event's `cat`. The capitalised names are from before PyTorch 1.13.
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"kernel" | b"Kernel" => Self::Gpu(GpuKind::Kernel),
            b"gpu_memcpy" | b"Memcpy" => Self::Gpu(GpuKind::Copy),
            b"gpu_memset" | b"Memset" => Self::Gpu(GpuKind::Memset),
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => Self::Call,
            b"user_annotation" => Self::Annotation,
            b"ac2g" | b"async_gpu" | b"async_cpu_to_gpu" | b"async" => {
                Self::Arrow(ArrowKind::Launch)
            }
            b"api_op" => Self::RpdLink,
            _ if name == WAIT_CATEGORY.as_bytes() => Self::Arrow(ArrowKind::Wait),
            _ => Self::Ignored,
        }
    }
}

/// The members of an event that matter, and then those of its `args`.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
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
    Graph,
    CopySize,
    CopyKind,
    /// The name that a metadata event gives to a process or a thread.
    GivenName,
    /// RPD's kind of operation.
    Description,
    BeginNs,
    EndNs,
}

impl Field {
    pub fn of_event(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"ph" => Self::Phase,
            b"cat" => Self::Category,
            b"name" => Self::Name,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"ts" => Self::Start,
            b"dur" => Self::Duration,
            b"id" => Self::Id,
            _ => return None,
        })
    }

    pub fn of_arguments(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"device" | b"dev-id" => Self::Device,
            b"stream" | b"stream-id" => Self::Stream,
            b"correlation" | b"correlation_id" => Self::Correlation,
            b"hsa_queue" | b"queue-id" => Self::Queue,
            b"bytes" => Self::Bytes,
            b"rank" => Self::Rank,
            b"event" => Self::Event,
            b"placement" => Self::Placement,
            b"graph id" | b"cuda_graph_id" => Self::Graph,
            b"size" => Self::CopySize,
            b"kind" => Self::CopyKind,
            b"name" => Self::GivenName,
            b"desc" => Self::Description,
            b"BeginNs" => Self::BeginNs,
            b"EndNs" => Self::EndNs,
            _ => return None,
        })
    }
}

/// The fields of the event that is being read. The buffers are reused for each event.
#[derive(Default)]
pub struct Fields {
    values: [Scalar; Field::EndNs as usize + 1],
    /// One bit for each value that this event has. The others are left from earlier events.
    present: u32,
    absent: Scalar,
    pub offset: u64,
    layouts: Layouts,
}

impl std::ops::Index<Field> for Fields {
    type Output = Scalar;

    fn index(&self, field: Field) -> &Scalar {
        if self.present >> field as u32 & 1 == 1 {
            &self.values[field as usize]
        } else {
            &self.absent
        }
    }
}

impl Fields {
    /// Reads one event.
    pub fn read(&mut self, json: &mut Scanner) -> Result<Category> {
        json.peek()?;
        (self.present, self.offset) = (0, json.offset());
        let (text, depth) = json.ahead();
        let Some(event) = self.layouts.read(text, depth - 2) else {
            self.scan(json, true)?;
            let name = &self[Field::Category];
            return Ok(if name.is_present() {
                Category::named(name.bytes())
            } else {
                Category::Absent
            });
        };
        let mut set = |field: Field, text: &[u8], length: usize, offset: u64| {
            if length > 0 && !matches!(text[0], b'{' | b'[') {
                self.present |= 1 << field as u32;
                self.values[field as usize].set(text, length, offset);
            }
        };
        if event.category != Category::Ignored {
            set(Field::Phase, event.phase, event.phase.len(), self.offset);
            for (field, value) in event.values {
                set(*field, &text[value.start..], value.len(), self.offset + value.start as u64);
            }
        }
        json.advance(event.length);
        Ok(event.category)
    }

    /// Reads any event, or else its `args`, and finds the fault in one that is malformed.
    #[inline(never)]
    fn scan(&mut self, json: &mut Scanner, is_event: bool) -> Result<()> {
        json.object(|json, key| {
            match if is_event { Field::of_event(key) } else { Field::of_arguments(key) } {
                Some(field) => {
                    self.present |= 1 << field as u32;
                    json.scalar(&mut self.values[field as usize])
                }
                None if is_event && key == b"args" && json.peek()? == b'{' => {
                    self.scan(json, false)
                }
                None => json.skip(),
            }
        })
    }

    pub fn required<T>(
        &self,
        field: Field,
        key: &str,
        parse: impl FnOnce(&Scalar) -> Option<T>,
    ) -> Result<T> {
        let value = &self[field];
        Some(value).filter(|value| value.is_present()).and_then(parse).ok_or_else(|| {
            let name = shortened(&self[Field::Name].text());
            match value.is_present() {
                true => malformed(
                    value.range.start,
                    format!(
                        "the `{key}` of `{name}` is `{}`, which is no usable number",
                        shortened(&value.text())
                    ),
                ),
                false => malformed(self.offset, format!("the event `{name}` has no `{key}`")),
            }
        })
    }

    pub fn label(&self, field: Field, key: &str) -> Result<Label> {
        self.required(field, key, |value| {
            let text = value.bytes().trim_ascii();
            let number = numbers::integer(text.strip_prefix(b"stream ").unwrap_or(text));
            let number = number.and_then(|number| number.try_into().ok());
            Some(number.map_or_else(|| Label::text(&value.text()), Label::Number))
        })
    }

    pub fn row(&self) -> Result<Row> {
        Ok(Row { device: self.label(Field::Pid, "pid")?, number: self.label(Field::Tid, "tid")? })
    }

    fn time(&self, field: Field, key: &str) -> Result<i64> {
        self.required(field, key, |value| numbers::microseconds_as_nanoseconds(value.bytes()))
    }

    pub fn start(&self) -> Result<i64> {
        self.time(Field::Start, "ts")
    }

    pub fn span(&self) -> Result<Span> {
        let (start, duration) = (self.start()?, self.time(Field::Duration, "dur")?);
        let is_wrapped = crate::model::is_wrapped(duration);
        Ok(Span { start, end: if is_wrapped { duration } else { start.saturating_add(duration) } })
    }
}
