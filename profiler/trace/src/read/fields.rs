//! Reads one event of the Chrome trace format, which Kineto, JAX, rocprof and RPD all write.

use super::{
    error::{Result, malformed},
    json::{Scalar, Scanner},
    layout::Layouts,
    numbers,
    vocabulary::{Category, Field},
};
use crate::{Label, Row, Span, check::shortened};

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
