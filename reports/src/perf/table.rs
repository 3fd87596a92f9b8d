//! Reads the lines of one rccl-tests table. The header says which columns this release has.
//!
//! The benchmark writes a line in parts, with a measurement between them. A library's messages can
//! therefore stand before, between and after those parts.

use super::rows::{IN_PLACE, OUT_OF_PLACE, Row};

/// The columns of one placement: the time, two bandwidths and the count of wrong values.
const GROUP: usize = 4;
/// The benchmark prints a time without decimals only from this many microseconds on.
const LEAST_WHOLE_TIME: i64 = 10_000;
const TYPES: [&str; 8] = ["int", "uint", "half", "float", "double", "bf", "f8", "fp8"];
/// The types and operations of the releases that have no `root` column after them.
const OLD_NAMES: &str =
    "int8 uint8 int32 uint32 int64 uint64 half float double bfloat16 sum prod max min avg mulsum";

#[derive(Default)]
pub struct Table {
    /// The column names from the header.
    pub columns: Vec<String>,
    /// Whether the line above the header names only in-place columns.
    pub is_in_place: bool,
    pub rows: Vec<Row>,
    /// The values read so far of the current line. An empty column has an empty value.
    values: Vec<String>,
}

fn is_value(word: &str) -> bool {
    word == "N/A" || word.parse::<f64>().is_ok()
}

fn is_whole(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}

fn is_decimal(word: &str) -> bool {
    is_value(word) && word.contains('.') && !word.contains('e')
}

fn begins_line(words: &[&str]) -> bool {
    matches!(words, [size, count, dtype, ..]
        if is_whole(size) && is_whole(count) && TYPES.iter().any(|known| dtype.starts_with(known)))
}

/// Whether the words begin with a time and two bandwidths, and not with a message's own numbers.
fn begins_group(words: &[&str]) -> bool {
    matches!(words, [time, algbw, busbw, ..]
        if is_value(time) && is_decimal(algbw) && is_decimal(busbw))
}

/// Whether the text begins with further values of a table line. A message can begin with a number
/// too, but it is not indented as the table's columns are.
fn continues_line(text: &str, words: &[&str]) -> bool {
    let has_message = words.contains(&"NCCL") && text.starts_with("  ");
    has_message || words.iter().all(|word| is_value(word))
}

/// The value at the start of a word that runs into a message, such as `-1` in `-1node3:71:71`.
/// A host's name can begin with digits, but no value has digits after a leading `0` or `-1`.
fn leading_value(word: &str) -> Option<&str> {
    let number = word.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let number = &word[..number.unwrap_or(word.len())];
    let fixed = ["N/A", "-1", "0"].into_iter().find(|value| word.starts_with(value));
    if is_decimal(number) { Some(number) } else { fixed.or(is_whole(number).then_some(number)) }
}

impl Table {
    /// The index of each placement's time column.
    fn times(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|&at| matches!(&*self.columns[at], "time" | "cputime"))
    }

    /// How many values of a line are read.
    fn width(&self) -> usize {
        self.times().last().map_or(0, |last| last + GROUP)
    }

    /// Reads text that may hold a table line or a part of one.
    pub fn read(&mut self, text: &str) -> Result<(), &'static str> {
        if self.width() == 0 {
            return Ok(());
        }
        let words: Vec<_> = text.split_whitespace().collect();
        let (mut result, mut rest) = (Ok(()), &words[..]);
        if let Some(start) = (0..words.len()).find(|&at| begins_line(&words[at..])) {
            if !self.end_line() {
                result = Err("the table line before this one is cut short");
            }
            rest = self.take_values(&words[start..]);
        } else if self.values.is_empty() {
            let is_table_line = words.first().is_some_and(|word| is_whole(word))
                && words.iter().filter(|word| is_value(word)).count() >= GROUP;
            return if is_table_line { Err("the table line cannot be read") } else { Ok(()) };
        } else if continues_line(text, &words) {
            rest = self.take_values(rest);
        }
        while self.times().any(|at| at == self.values.len())
            && let Some(start) = (0..rest.len()).find(|&at| begins_group(&rest[at..]))
        {
            rest = self.take_values(&rest[start..]);
        }
        result
    }

    /// Adds words to the current line until it is complete or a message begins. Returns the rest.
    fn take_values<'a>(&mut self, mut words: &'a [&'a str]) -> &'a [&'a str] {
        while let [word, rest @ ..] = words
            && self.values.len() < self.width()
        {
            let column = self.columns.get(self.values.len()).map_or("", String::as_str);
            let is_text = ["type", "redop", "algo", "proto"].contains(&column);
            let value = if is_value(word) { Some(*word) } else { leading_value(word) };
            let is_empty = value.is_some_and(|value| match column {
                "redop" => true,
                "root" => !value.parse::<i64>().is_ok_and(|root| root < LEAST_WHOLE_TIME),
                "#wrong" | "error" => {
                    // A whole number is a count, unless only two bandwidths follow it.
                    let values = words.iter().take_while(|word| is_value(word)).count();
                    (is_decimal(value) || values == GROUP - 1) && begins_group(words)
                }
                _ => false,
            });
            if is_empty {
                self.values.push(String::new());
                continue;
            }
            let runs_into_message = is_text
                && self.times().any(|at| at == self.values.len() + 1)
                && rest.first().is_some_and(|next| !is_value(next));
            if runs_into_message
                && let Some(name) = OLD_NAMES.split(' ').find(|name| word.starts_with(name))
            {
                self.values.push(name.into());
                return rest;
            }
            // The first word of a message from NCCL is `host:process:thread`.
            let Some(value) = (if is_text && !word.contains(':') { Some(*word) } else { value })
            else {
                break;
            };
            if value != *word && !matches!(column, "root" | "#wrong" | "error") {
                break;
            }
            self.values.push(value.into());
            words = rest;
            if value != *word {
                break;
            }
        }
        if self.values.len() == self.width() {
            self.end_line();
        }
        words
    }

    /// Turns the current line into rows, and returns false if it is cut short. Its last column may
    /// be empty, since the footer also counts the wrong values.
    pub fn end_line(&mut self) -> bool {
        let values = std::mem::take(&mut self.values);
        if values.is_empty() || values.len() + 1 < self.width() {
            return values.is_empty();
        }
        let named = |name: &str| {
            let at = self.columns.iter().position(|column| column == name);
            at.and_then(|at| values.get(at)).cloned().unwrap_or_default()
        };
        let number = |at: usize| values.get(at)?.parse().ok();
        let row = |(index, at): (usize, usize)| Row {
            size_bytes: values[0].parse().unwrap_or_default(),
            dtype: named("type"),
            redop: named("redop"),
            placement: if index > 0 || self.is_in_place { IN_PLACE } else { OUT_OF_PLACE },
            time_us: number(at).unwrap_or(f64::NAN),
            cpu_time: self.columns[at] == "cputime",
            algbw_gbps: number(at + 1),
            busbw_gbps: number(at + 2),
            // The old `error` column is the largest rounding error, which only the footer judges.
            wrong: number(at + 3)
                .filter(|_| self.columns.get(at + 3).is_some_and(|name| name != "error")),
            ..Row::default()
        };
        let rows: Vec<_> = self.times().enumerate().map(row).collect();
        self.rows.extend(rows);
        true
    }
}
