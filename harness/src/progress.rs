//! A run's progress output: a progress bar on a terminal, and plain lines anywhere else.
//!
//! A closed pipe must not end a run, so errors in writing are ignored.

use std::{
    env,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use streamgate_reports::{Cell, cell_line};

use crate::secrets;

/// Writes a line to standard error, without secrets.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", secrets::redact_text(line));
}

/// Writes a command's result to standard output, without secrets.
pub fn print(text: &str) {
    let _ = io::stdout().write_all(secrets::redact_text(text).as_bytes());
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

fn is_interactive(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && !is_set("CI") && env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    is_interactive(stream) && !is_set("NO_COLOR")
}

/// Counts the cells that were asked for. Controls are reported, but not counted.
pub struct Progress {
    bar: ProgressBar,
}

impl Progress {
    pub fn new(cells: usize) -> Self {
        let bar = if is_interactive(&io::stderr()) {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template("[{bar:20}] {pos}/{len} {elapsed} {wide_msg}");
        bar.set_style(style.expect("the template is valid").progress_chars("=> "));
        bar.set_length(cells as u64);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { bar }
    }

    pub fn skip(&self, cells: usize) {
        self.bar.inc(cells as u64);
    }

    pub fn begin(&self, what: String) {
        self.bar.set_message(what);
    }

    pub fn end(&self, cell: &Cell) {
        self.bar.inc((!cell.control).into());
        let total = self.bar.length().unwrap_or_default().to_string();
        let count = format!("[{:>1$}/{total}]", self.bar.position(), total.len());
        let count = if cell.control { " ".repeat(count.len()) } else { count };
        self.bar
            .suspend(|| say(&format!("{count} {}", cell_line(cell, wants_colour(&io::stderr())))));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
