//! Reads one event of the Chrome trace format, which Kineto, JAX, rocprof and RPD all write.

use super::{
    error::{Result, malformed},
    json::{Scalar, Scanner},
    numbers,
};
use crate::{ArrowKind, GpuKind, Label, Row, Span, check::shortened, write::WAIT_CATEGORY};

#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    Gpu(GpuKind),
    Call,
    Annotation,
    Arrow(ArrowKind),
    /// RPD's arrow from a call to its work, which is its only link between them.
    RpdLink,
    /// The event has no `cat`, as outside Kineto's traces most have none.
    Absent,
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
            b"api_op" => Self::RpdLink,
            _ if name == WAIT_CATEGORY.as_bytes() => Self::Arrow(ArrowKind::Wait),
            _ => Self::Ignored,
        }
    }
}

/// The members of an event that matter, and then those of its `args`.
#[derive(Clone, Copy)]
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

/// The fields of the event that is being read. The buffers are reused for each event.
#[derive(Default)]
pub struct Fields {
    values: [Scalar; Field::EndNs as usize + 1],
    /// One bit for each value that this event has. The others are left from earlier events.
    present: u32,
    absent: Scalar,
    pub offset: u64,
    /// The text of the last ignored event, up to the end of its category.
    ignored_start: Vec<u8>,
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
    /// Reads one event. Most events are of no interest, and the rest of such an event is skipped
    /// once its category is known.
    pub fn read(&mut self, json: &mut Scanner) -> Result<Category> {
        self.present = 0;
        json.peek()?;
        self.offset = json.offset();
        if json.skip_object_that_starts(&self.ignored_start) {
            return Ok(Category::Ignored);
        }
        let mut category = Category::Absent;
        json.object(|json, key| {
            let field = match key {
                _ if category == Category::Ignored => return json.skip(),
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
            self.take(json, field)?;
            if let Field::Category = field {
                category = Category::named(self[field].bytes());
                if category == Category::Ignored {
                    json.strict_text_since(self.offset).clone_into(&mut self.ignored_start);
                }
            }
            Ok(())
        })?;
        Ok(category)
    }

    #[inline(always)]
    fn take(&mut self, json: &mut Scanner, field: Field) -> Result<()> {
        self.present |= 1 << field as u32;
        json.scalar(&mut self.values[field as usize])
    }

    fn arguments(&mut self, json: &mut Scanner) -> Result<()> {
        json.object(|json, key| {
            let field = match key {
                b"device" | b"dev-id" => Field::Device,
                b"stream" | b"stream-id" => Field::Stream,
                b"correlation" | b"correlation_id" => Field::Correlation,
                b"hsa_queue" | b"queue-id" => Field::Queue,
                b"bytes" => Field::Bytes,
                b"rank" => Field::Rank,
                b"event" => Field::Event,
                b"placement" => Field::Placement,
                b"graph id" | b"cuda_graph_id" => Field::Graph,
                b"size" => Field::CopySize,
                b"kind" => Field::CopyKind,
                b"name" => Field::GivenName,
                b"desc" => Field::Description,
                b"BeginNs" => Field::BeginNs,
                b"EndNs" => Field::EndNs,
                _ => return json.skip(),
            };
            self.take(json, field)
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
