//! Reads the log that rccl-tests prints: where each test begins and ends, and whether it failed.

use std::collections::HashMap;

use super::{
    labels::{self, Piece},
    names::{self, UNKNOWN},
    rows::{Import, OUT_OF_PLACE},
    table::Table,
};

/// The output of one run of one benchmark.
#[derive(Default)]
struct Test {
    name: Option<String>,
    has_banner: bool,
    table: Table,
    fault: Option<String>,
    has_ended: bool,
}

/// What a line of the log is.
enum Line<'a> {
    Name(&'a str),
    Banner,
    /// The line above the header, and whether it names only in-place columns.
    Placements(bool),
    Header(&'a str),
    Footer(&'a str),
    Failure,
    Comment,
    /// A table line, a part of one, or a message.
    Other,
}

impl<'a> Line<'a> {
    fn of(text: &'a str) -> Self {
        let comment = text.split_once('#').map_or("", |(_, rest)| rest.trim());
        let is_failure = text.contains(" failure") || text.contains(" timeout");
        match comment.strip_prefix("Collective test starting:") {
            Some(name) => Self::Name(name.trim()),
            None if comment.starts_with("nThread") => Self::Banner,
            None if comment.starts_with("size") && comment.contains("count") => {
                Self::Header(comment)
            }
            None if comment.contains("-place") => Self::Placements(!comment.contains(OUT_OF_PLACE)),
            None if comment.starts_with("Out of bounds values") => Self::Footer(comment),
            None if is_failure && text.contains("Test ") => Self::Failure,
            None if text.trim_start().starts_with('#') => Self::Comment,
            None => Self::Other,
        }
    }

    /// Whether the line begins a test, given the test that its rank printed last.
    fn begins_test(&self, last: Option<&Test>) -> bool {
        match self {
            Self::Name(_) => true,
            Self::Banner => {
                last.is_none_or(|last| last.has_banner || !last.table.columns.is_empty())
            }
            Self::Placements(_) | Self::Header(_) => last.is_none_or(|last| last.has_ended),
            _ => false,
        }
    }
}

impl Test {
    fn fail(&mut self, number: usize, why: &str) {
        self.fault.get_or_insert_with(|| format!("line {number}: {}", why.trim()));
    }

    fn read(&mut self, number: usize, line: &Line<'_>, piece: &Piece<'_>) {
        match *line {
            Line::Name(name) => self.name = Some(name.into()),
            Line::Banner => self.has_banner = true,
            Line::Placements(is_in_place) => self.table.is_in_place = is_in_place,
            Line::Header(names) => {
                self.table.columns = names.split_whitespace().map(Into::into).collect();
            }
            Line::Footer(footer) => {
                self.has_ended = true;
                let count = footer.split_once(':').map_or("", |(_, count)| count);
                if !count.trim_start().starts_with("0 OK") {
                    self.fail(number, footer);
                }
            }
            Line::Failure => self.fail(number, piece.text),
            Line::Other if !self.has_ended => {
                for text in piece.writes() {
                    if let Err(why) = self.table.read(text) {
                        self.fail(number, why);
                    }
                }
            }
            Line::Other | Line::Comment => {}
        }
    }

    /// Adds the finished test to `import`, as a failure if its output is incomplete.
    fn close(mut self, import: &mut Import) {
        let fault = match self.table.end_line() {
            false => Some("its last table line is cut short"),
            true if !self.has_ended => Some("it is cut short: its footer never comes"),
            true => self.table.rows.is_empty().then_some("its table is empty"),
        };
        let name = self.name.as_deref().unwrap_or(UNKNOWN);
        import.add_test(name, self.table.rows, self.fault.or(fault.map(Into::into)));
    }
}

pub fn parse(text: &str) -> Import {
    // A log that was copied from a web page has no-break spaces between its columns.
    let text = text.replace('\u{a0}', " ");
    let mut tests: Vec<Test> = Vec::new();
    // Each rank's latest test. Every rank prints a table if the benchmark was built without MPI.
    let mut latest: HashMap<&str, usize> = HashMap::new();
    let mut announced = None;
    for (number, whole_line) in (1..).zip(text.lines()) {
        for piece in labels::pieces(whole_line) {
            let (line, own) = (Line::of(piece.text), latest.get(piece.label).copied());
            if !piece.text.contains("# Collective test ") {
                announced = names::announced_by(piece.text).or(announced);
            }
            let is_first_failure = matches!(line, Line::Failure) && tests.is_empty();
            let test = if line.begins_test(own.map(|index| &tests[index])) || is_first_failure {
                latest.insert(piece.label, tests.len());
                tests.push(Test { name: announced.clone(), ..Test::default() });
                tests.last_mut()
            } else {
                // The messages of a rank with no open table belong to the test that began last.
                match own.filter(|&index| !tests[index].has_ended) {
                    Some(index) => tests.get_mut(index),
                    None => tests.last_mut(),
                }
            };
            test.into_iter().for_each(|test| test.read(number, &line, &piece));
        }
    }
    let mut import = Import::default();
    tests.into_iter().for_each(|test| test.close(&mut import));
    import
}
