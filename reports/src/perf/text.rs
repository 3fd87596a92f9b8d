//! Reads the table that rccl-tests prints. The header says which columns this release has.

use super::rows::{IN_PLACE, Import, OUT_OF_PLACE, Row};

/// The test whose output is being read.
#[derive(Default)]
struct Test {
    name: Option<String>,
    has_banner: bool,
    /// The column names from the header.
    columns: Vec<String>,
    /// Whether the line above the header names only in-place columns.
    is_in_place: bool,
    /// The words read so far of a table line that a library's message has split in two.
    partial: Vec<String>,
    rows: Vec<Row>,
    fault: Option<String>,
    has_ended: bool,
}

/// Removes the prefix that `mpirun --tag-output` or `srun --label` puts on a line.
fn untagged(line: &str) -> &str {
    let line = line
        .split_once("<stdout>:")
        .or(line.split_once("<stderr>:"))
        .map_or(line, |(_, rest)| rest);
    let is_label = |(label, _): &(&str, &str)| label.trim().parse::<u32>().is_ok();
    line.split_once(": ").filter(is_label).map_or(line, |(_, rest)| rest)
}

fn is_value(word: &str) -> bool {
    word == "N/A" || word.parse::<f64>().is_ok()
}

impl Test {
    fn fail(&mut self, number: usize, why: &str) {
        self.fault.get_or_insert_with(|| format!("line {number}: {}", why.trim()));
    }

    /// The index of each placement's time column.
    fn times(&self) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&column| matches!(&*self.columns[column], "time" | "cputime"))
            .collect()
    }

    /// Reads a line that may hold a table line or a part of one.
    fn table_line(&mut self, number: usize, line: &str) {
        let (words, times) = (line.split_whitespace().collect::<Vec<_>>(), self.times());
        let Some(&last) = times.last() else { return };
        let is_whole = |word: &str| word.parse::<u64>().is_ok();
        let is_start = |at: &usize| matches!(words[*at..], [size, count, dtype, ..] if is_whole(size) && is_whole(count) && ["int", "uint", "half", "float", "double", "bf", "f8", "fp8"].iter().any(|known| dtype.starts_with(known)));
        // A library's message can share the line, before the table's values or after them.
        let rest = match (0..words.len()).find(is_start) {
            Some(start) => {
                if !std::mem::take(&mut self.partial).is_empty() {
                    self.fail(number, "the table line before this one is cut short");
                }
                &words[start..]
            }
            None if !self.partial.is_empty() => &words,
            None if words.first().is_some_and(|word| is_whole(word))
                && words.iter().filter(|word| is_value(word)).count() > 3 =>
            {
                return self.fail(number, "the table line cannot be read");
            }
            None => return,
        };
        for word in rest {
            let is_text = self
                .columns
                .get(self.partial.len())
                .is_none_or(|name| ["type", "redop", "algo", "proto"].contains(&&**name));
            if !is_text && !is_value(word) || self.partial.len() == last + 4 {
                break;
            }
            self.partial.push((*word).into());
        }
        if self.partial.len() == last + 4 {
            let words = std::mem::take(&mut self.partial);
            let named = |name: &str| {
                self.columns
                    .iter()
                    .position(|column| column == name)
                    .map_or("", |column| &words[column])
            };
            let row = |(index, &at): (usize, &usize)| Row {
                size_bytes: words[0].parse().unwrap_or_default(),
                dtype: named("type").into(),
                redop: named("redop").into(),
                placement: if index > 0 || self.is_in_place { IN_PLACE } else { OUT_OF_PLACE },
                time_us: words[at].parse().unwrap_or(f64::NAN),
                cpu_time: self.columns[at] == "cputime",
                algbw_gbps: words[at + 1].parse().ok(),
                busbw_gbps: words[at + 2].parse().ok(),
                // The old `error` column is the largest rounding error, which only the footer judges.
                wrong: words[at + 3]
                    .parse()
                    .ok()
                    .filter(|_| self.columns.get(at + 3).is_some_and(|name| name != "error")),
                ..Row::default()
            };
            let rows: Vec<_> = times.iter().enumerate().map(row).collect();
            self.rows.extend(rows);
        }
    }

    /// Adds the finished test to `import`, as a failure if its output is incomplete.
    fn close(self, import: &mut Import) {
        let has_begun = self.name.is_some() || self.has_banner || !self.columns.is_empty();
        let fault = match () {
            () if !has_begun => None,
            () if !self.partial.is_empty() => Some("its last table line is cut short"),
            () if !self.has_ended => Some("it is cut short: its footer never comes"),
            () => self.rows.is_empty().then_some("its table is empty"),
        };
        import.add_test(
            self.name.as_deref().unwrap_or("unknown"),
            self.rows,
            self.fault.or(fault.map(Into::into)),
        );
    }
}

pub fn parse(text: &str) -> Import {
    let (mut import, mut test) = (Import::default(), Test::default());
    // A log that was copied from a web page has no-break spaces between its columns.
    let text = text.replace('\u{a0}', " ");
    for (number, line) in (1..).zip(text.lines().map(untagged)) {
        let comment = line.split_once('#').map_or("", |(_, rest)| rest.trim());
        let (name, is_banner) =
            (comment.strip_prefix("Collective test starting:"), comment.starts_with("nThread"));
        let is_header = comment.starts_with("size ") && comment.contains(" count ");
        let has_table = !test.columns.is_empty();
        if name.is_some()
            || is_banner && (test.has_banner || has_table)
            || test.has_ended && (is_header || comment.contains("-place"))
        {
            std::mem::take(&mut test).close(&mut import);
        }
        test.has_banner |= is_banner;
        if let Some(name) = name {
            test.name = Some(name.trim().into());
        } else if is_header {
            test.columns = comment.split_whitespace().map(Into::into).collect();
        } else if comment.contains("-place") {
            test.is_in_place = !comment.contains(OUT_OF_PLACE);
        } else if let Some(count) = comment.strip_prefix("Out of bounds values") {
            test.has_ended = true;
            if !count.trim_start_matches([' ', ':']).starts_with("0 OK") {
                test.fail(number, comment);
            }
        } else if line.contains("Test ") && (line.contains(" failure") || line.contains(" timeout"))
        {
            test.fail(number, line);
        } else if !test.has_ended && !line.trim_start().starts_with('#') {
            test.table_line(number, line);
        }
    }
    test.close(&mut import);
    import
}
