//! Reads the JSON, JSON lines and CSV of rccl-tests. These formats have no footer, so a run that
//! died between two lines looks the same as a shorter run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    names::UNKNOWN,
    rows::{IN_PLACE, Import, OUT_OF_PLACE, Row},
};

/// One JSON object or CSV line. Keys are reduced to lower-case letters, and values are trimmed
/// text.
struct Record(BTreeMap<String, String>);

fn key(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
}

impl Record {
    fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let members = objects.into_iter().filter_map(Value::as_object).flatten();
        Self(
            members
                .map(|(name, value)| {
                    (
                        key(name),
                        value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()),
                    )
                })
                .collect(),
        )
    }

    fn get(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.0.get(*name)).map(String::as_str)
    }

    /// The number under the first of `names` that is present. `None` if the value is absent, empty, `N/A`
    /// or null.
    fn number(&self, names: &[&str]) -> Result<Option<f64>, String> {
        let text = self.get(names).filter(|text| !["", "N/A", "#N/A", "null"].contains(text));
        text.map(|text| {
            text.parse().map_err(|_| format!("`{}` is `{text}`, which is not a number", names[0]))
        })
        .transpose()
    }

    fn row(&self, placement: Option<&'static str>) -> Result<Row, String> {
        let required =
            |names: &[&str]| self.number(names)?.ok_or_else(|| format!("it has no `{}`", names[0]));
        let size = required(&["size"])?;
        if size < 0.0 || size.fract() != 0.0 {
            return Err(format!("{size} is not a size"));
        }
        let stated = || match self.get(&["inplace"]).map(str::to_lowercase).as_deref() {
            Some("1" | "1.0" | "true") => Ok(IN_PLACE),
            Some("0" | "0.0" | "false") => Ok(OUT_OF_PLACE),
            _ => Err("its `inPlace` is neither 0 nor 1"),
        };
        Ok(Row {
            test: self
                .get(&["name", "collective"])
                .filter(|name| !["", "null"].contains(name))
                .unwrap_or(UNKNOWN)
                .into(),
            size_bytes: size as u64,
            dtype: self.get(&["type"]).unwrap_or_default().into(),
            redop: self.get(&["redop"]).unwrap_or_default().into(),
            placement: placement.map_or_else(stated, Ok)?,
            time_us: required(&["time", "cputime"])?,
            cpu_time: self.get(&["time"]).is_none(),
            algbw_gbps: self.number(&["algbw"])?,
            busbw_gbps: self.number(&["busbw"])?,
            wrong: self.number(&["wrong", "nwrong"])?,
            valid: false,
        })
    }
}

/// Groups consecutive rows of one test, so that a wrong value invalidates that whole test.
fn by_test(rows: Vec<Row>) -> Import {
    let mut import = Import::default();
    rows.chunk_by(|a, b| a.test == b.test)
        .for_each(|test| import.add_test(&test[0].test, test.into(), None));
    import
}

/// Reads the JSON report that newer releases write. The report's copy of the environment is
/// ignored.
fn report(report: &Value, import: &mut Import) -> Result<(), String> {
    let mut rows = Vec::new();
    for (index, result) in report["results"].as_array().into_iter().flatten().enumerate() {
        for (member, placement) in [("out_of_place", OUT_OF_PLACE), ("in_place", IN_PLACE)]
            .into_iter()
            .filter(|(member, _)| result[member].is_object())
        {
            rows.push(
                Record::of([result, &result[member]])
                    .row(Some(placement))
                    .map_err(|why| format!("result {}: {why}", index + 1))?,
            );
        }
    }
    let error = report["errors"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .find(|error| !error.trim().is_empty());
    let is_out_of_bounds =
        report["out_of_bounds"]["count"].as_f64().is_some_and(|count| count != 0.0);
    let fault = error
        .or(is_out_of_bounds.then_some("it counted values out of bounds"))
        .or(rows.is_empty().then_some("it has no results"));
    let program = report["args"][0].as_str().and_then(|path| path.rsplit('/').next());
    import.add_test(program.unwrap_or(UNKNOWN), rows, fault.map(Into::into));
    Ok(())
}

/// Rewrites what serde_json would refuse, and copies every string unchanged. C++ prints `inf` or `nan`
/// for the bandwidth of a time of zero: such a number becomes `null`. Any white space becomes ASCII.
fn strict_json(text: &str) -> String {
    let (mut strict, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            _ if is_in_word(first) => rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        strict += match token {
            _ if is_non_finite(token) => "null",
            _ if first.is_whitespace() && !first.is_ascii() => " ",
            _ => token,
        };
        rest = after;
    }
    strict
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "+-.".contains(letter)
}

fn is_non_finite(word: &str) -> bool {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    ["inf", "infinity", "nan"].iter().any(|name| unsigned.eq_ignore_ascii_case(name))
}

/// The length in bytes of the JSON string that `text` starts with, or of `text` if that string never ends.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closing_quote = text.bytes().skip(1).position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    closing_quote.map_or(text.len(), |index| index + 2)
}

/// Reads one JSON value or several: reports, arrays of records, or single records.
pub fn json(text: &str) -> Result<Import, String> {
    let (mut import, mut rows, text) = (Import::default(), Vec::new(), strict_json(text));
    for value in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        let value = value.map_err(|error| {
            if error.is_eof() { format!("it is cut short ({error})") } else { error.to_string() }
        })?;
        if value["results"].is_array() {
            report(&value, &mut import)?;
            continue;
        }
        for record in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            rows.push(
                Record::of([record])
                    .row(None)
                    .map_err(|why| format!("record {}: {why}", rows.len() + 1))?,
            );
        }
    }
    let mut flat = by_test(rows);
    import.rows.append(&mut flat.rows);
    import.failures.append(&mut flat.failures);
    Ok(import)
}

/// Reads a CSV table. Returns `None` if the text has no header line of such a table.
pub fn csv(text: &str) -> Option<Result<Import, String>> {
    let is_header = |line: &str, delimiter: char| {
        ["size", "time", "inplace"]
            .iter()
            .all(|name| line.split(delimiter).any(|cell| key(cell) == *name))
    };
    let (skipped, delimiter) = text.lines().enumerate().find_map(|(index, line)| {
        Some((index, [',', ';', '\t'].into_iter().find(|&delimiter| is_header(line, delimiter))?))
    })?;
    let table = text.split_inclusive('\n').skip(skipped).collect::<String>();
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(table.as_bytes());
    let (mut header, mut rows) = (Vec::<String>::new(), Vec::new());
    for record in reader.records() {
        let record = match record {
            Ok(record) => record,
            Err(error) => return Some(Err(error.to_string())),
        };
        let line = record.position().map_or(0, |position| position.line()) + skipped as u64;
        let mut cells: Vec<String> =
            record.iter().map(|cell| cell.trim_matches(['"', ' ', '\u{a0}']).into()).collect();
        // A spreadsheet pads every line with empty cells, but the header's own columns can be empty too.
        let written = cells.len();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.iter().any(|cell| key(cell) == "inplace") {
            header = cells.iter().map(|cell| key(cell)).collect();
        } else if !cells.is_empty() {
            cells.resize(cells.len().max(written.min(header.len())), String::new());
            rows.push(
                csv_row(&header, cells, delimiter).map_err(|why| format!("line {line}: {why}")),
            );
        }
    }
    Some(rows.into_iter().collect::<Result<_, _>>().map(by_test))
}

fn csv_row(header: &[String], mut cells: Vec<String>, delimiter: char) -> Result<Row, String> {
    // Builds with MPI write counts of nodes and ranks that their header lacks, all before the size.
    if let (Some(extra @ 1..), Some(size)) =
        (cells.len().checked_sub(header.len()), header.iter().position(|name| name == "size"))
    {
        cells.drain(size..size + extra);
    }
    if cells.len() < header.len() {
        return Err(format!(
            "it is cut short: it has {} values, and the header {}",
            cells.len(),
            header.len()
        ));
    }
    // With semicolons between cells, a spreadsheet writes decimal commas. Text keeps its commas.
    let value = |cell: String| {
        let number = cell.replace(',', ".");
        if delimiter == ';' && number.parse::<f64>().is_ok() { number } else { cell }
    };
    Record(header.iter().cloned().zip(cells.into_iter().map(value)).collect()).row(None)
}
