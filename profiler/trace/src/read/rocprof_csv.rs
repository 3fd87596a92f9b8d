//! Reads rocprofv3's CSV tables of kernels, copies and API calls, also after a spreadsheet has
//! saved them again.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use super::{
    error::{ReadError, Result, limit, malformed},
    input::Input,
    keep::Keep,
    numbers,
    rocprof::{self, Builder, Work},
};
use crate::{Format, PackedTrace, Span, Trace, check::shortened};

const DELIMITERS: &[u8] = b",;\t|";
/// A spreadsheet keeps 15 digits of a number, unless it shows fewer and saves what it shows.
const SPREADSHEET_DIGITS: usize = 15;

/// Reduces a column's name to lower-case letters and digits.
fn normalised(name: &[u8]) -> String {
    name.iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}

/// A reader that fails once a line exceeds the limit, before that line fills the memory.
struct LineLimiter {
    input: Input,
    line_bytes: usize,
}

impl Read for LineLimiter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line_bytes > limit::TOKEN_BYTES {
            return Err(io::Error::other(format!(
                "a line is longer than the limit of {} MiB",
                limit::TOKEN_BYTES >> 20
            )));
        }
        self.input.read(buffer).inspect(|length| self.line_bytes += length)
    }
}

/// The offset of the header line, and its delimiter.
fn find_header(head: &[u8]) -> Option<(usize, u8)> {
    let mut offset = 0;
    for line in head.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let has_times = |delimiter: &&u8| {
            line.split(|byte| byte == *delimiter).any(|name| normalised(name) == "starttimestamp")
        };
        if let Some(&delimiter) = DELIMITERS.iter().find(has_times) {
            return Some((offset, delimiter));
        }
        offset += line.len();
    }
    None
}

pub fn read(mut input: Input, keep: &Keep) -> Result<PackedTrace> {
    let Some((skipped, delimiter)) = find_header(input.head()) else {
        return Err(match (input.head_error(), input.head()) {
            (Some(error), head) => malformed(head.len() as u64, error.to_string()),
            (_, head) if head.contains(&0) => {
                ReadError::Unknown("the file is binary data of some other kind").into()
            }
            _ => ReadError::Unknown(
                "the file is neither JSON nor a table with a Start_Timestamp column",
            )
            .into(),
        });
    };
    let lines_skipped =
        input.head()[..skipped].iter().filter(|&&byte| byte == b'\n').count() as u64;
    io::copy(&mut input.by_ref().take(skipped as u64), &mut io::sink()).map_err(ReadError::Io)?;
    let mut csv = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(LineLimiter { input, line_bytes: 0 });
    let mut line = Line::default();
    let mut builder = Builder::new(Format::Rocprofv3Csv, keep);
    loop {
        (line.offset, line.number) =
            (skipped as u64 + csv.position().byte(), lines_skipped + csv.position().line());
        csv.get_mut().line_bytes = 0;
        if !csv
            .read_byte_record(&mut line.cells)
            .map_err(|error| malformed(line.offset, error.to_string()))?
        {
            return Ok(builder.finish());
        }
        let is_header = || {
            line.cells
                .iter()
                .map(normalised)
                .take(line.header.len())
                .eq(line.header.iter().cloned())
        };
        if line.header.is_empty() {
            line.take_header()?;
        } else if line.width() > 0 && !is_header() {
            line.add_to(&mut builder)?;
            builder.trace.require_room(line.offset)?;
        }
    }
}

/// The table's header, and the line that is being read.
#[derive(Default)]
struct Line {
    header: Vec<String>,
    cells: ByteRecord,
    offset: u64,
    number: u64,
}

impl Line {
    /// The number of cells in the line, without empty ones at its end.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }

    fn take_header(&mut self) -> Result<()> {
        self.header = self.cells.iter().take(self.width()).map(normalised).collect();
        let has = |column: &str| self.column(column).is_some();
        if has("Counter_Name") || !["Kernel_Name", "Direction", "Function"].into_iter().any(has) {
            return Err(ReadError::Other(
                "this table is not one of kernels, copies or API calls".into(),
            )
            .into());
        }
        let repeated = |&(index, name): &(usize, &String)| {
            !name.is_empty() && self.header[..index].contains(name)
        };
        match self.header.iter().enumerate().find(repeated) {
            Some((index, _)) => Err(self.error(&format!(
                "the column {} appears twice",
                String::from_utf8_lossy(&self.cells[index])
            ))),
            None => Ok(()),
        }
    }

    fn error(&self, cause: &str) -> Box<ReadError> {
        malformed(self.offset, format!("line {}: {cause}", self.number))
    }

    fn column(&self, name: &str) -> Option<usize> {
        let letters = name
            .bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|letter| letter.to_ascii_lowercase());
        self.header.iter().position(|known| known.bytes().eq(letters.clone()))
    }

    fn text(&self, column: &str) -> Option<String> {
        let cell = String::from_utf8_lossy(self.cells.get(self.column(column)?)?);
        Some(cell.trim().trim_matches('"').into())
    }

    /// The whole number in `column`, or `None` if the table has no such column.
    fn optional<T: TryFrom<i128>>(&self, column: &str) -> Result<Option<T>> {
        let Some(text) = self.text(column) else { return Ok(None) };
        let number = whole_number(&text).and_then(|number| number.try_into().ok());
        number.map(Some).ok_or_else(|| {
            self.error(&format!("{column} is `{}`, which is not a whole number", shortened(&text)))
        })
    }

    fn required<T: TryFrom<i128>>(&self, column: &str) -> Result<T> {
        self.optional(column)?
            .ok_or_else(|| self.error(&format!("the table has no {column} column")))
    }

    fn span(&self, trace: &mut Trace) -> Result<Span> {
        let [start, end] = ["Start_Timestamp", "End_Timestamp"];
        let time = |column| self.required(column).map(numbers::saturated);
        let span = Span { start: time(start)?, end: time(end)? };
        if self.column(end) == Some(self.header.len() - 1)
            && span.end > 0
            && span.end <= span.start / 5
            && !span.is_wrapped()
        {
            return Err(self.error("the line is cut off inside its End_Timestamp"));
        }
        let is_rounded = |column| {
            let text = self.text(column).unwrap_or_default();
            text.split_once(['e', 'E'])
                .is_some_and(|(mantissa, _)| mantissa.len() < SPREADSHEET_DIGITS - 2)
        };
        trace.times_rounded |= is_rounded(start) || is_rounded(end);
        Ok(span)
    }

    fn add_to(&self, builder: &mut Builder<'_>) -> Result<()> {
        if self.cells.len() < self.header.len() || self.width() > self.header.len() {
            let how = if self.cells.len() < self.header.len() {
                "is cut off"
            } else {
                "has too many cells"
            };
            return Err(self.error(&format!(
                "the line {how}: it has {}, and the header {}",
                self.cells.len(),
                self.header.len()
            )));
        }
        let (span, correlation) =
            (self.span(&mut builder.trace.header)?, self.optional("Correlation_Id")?.unwrap_or(0));
        let name = self.text("Kernel_Name");
        let (kernel, agent) = match (&name, self.text("Direction")) {
            (Some(name), _) => (Ok(name.as_str()), "Agent_Id"),
            (None, Some(direction)) => {
                let direction = rocprof::direction(&direction);
                (
                    Err(direction),
                    rocprof::gpu_end(direction, "Source_Agent_Id", "Destination_Agent_Id"),
                )
            }
            (None, None) => {
                let (name, thread) =
                    (self.text("Function").unwrap_or_default(), self.optional("Thread_Id")?);
                builder.call(&name, 0, thread.unwrap_or(0), correlation, span);
                return Ok(());
            }
        };
        let (agent, stream, queue) =
            (self.required(agent)?, self.optional("Stream_Id")?, self.optional("Queue_Id")?);
        builder.work(Work {
            process: 0,
            agent,
            stream,
            queue,
            kernel,
            correlation,
            span,
            bytes: None,
        });
        Ok(())
    }
}

/// Parses a whole number as rocprofv3 writes it (`Agent 4`), or as a spreadsheet may (`1,024`,
/// `7.00`, `1,55E+15`, `'7`). Only `1.000` is ambiguous, and it is read as 1000, since rocprofv3
/// writes no decimals.
fn whole_number(text: &str) -> Option<i128> {
    let text = text.trim_start_matches(['\'', '=']).trim_matches('"');
    let text = ["agent", "gpu", "cpu"].into_iter().fold(text, |text, word| {
        match text.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word) => rest.trim_start(),
            _ => text,
        }
    });
    if text.contains(['e', 'E']) {
        return numbers::integer(text.replace(',', ".").as_bytes());
    }
    let mut groups: Vec<&str> =
        text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}', '\u{fffd}']).collect();
    let is_zero_fraction = |group: &mut &str| {
        group.len() != 3 && !group.is_empty() && group.bytes().all(|digit| digit == b'0')
    };
    if groups.len() > 1 {
        groups.pop_if(is_zero_fraction);
    }
    // Indian digit grouping has groups of two before the last group of three, as in `12,34,567`.
    let grouped = match groups.as_slice() {
        [_] => true,
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        [] => false,
    };
    groups.concat().parse().ok().filter(|_| grouped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_read_as_spreadsheets_write_them() {
        for text in [
            "1234567",
            "1,234,567",
            "1.234.567,00",
            "1 234 567",
            "12,34,567",
            "1234567.0",
            "'1234567",
            "1,234567E+6",
            "Agent 1234567",
        ] {
            assert_eq!(whole_number(text), Some(1_234_567), "{text}");
        }
        assert_eq!(["", "1.5", "1234.567", "n/a", "1,,000"].map(whole_number), [None; 5]);
    }
}
