//! `report.html`: one file that needs no network and no script. The template escapes every value.

use std::io;

use askama::Template;

use crate::{
    Results,
    view::{self, Table, Text, Tone},
};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    headline: Text,
    caveats: Vec<String>,
    tables: Vec<Table>,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Unsure => "unsure",
            Self::Quiet => "quiet",
        }
    }
}

pub fn render(results: &Results) -> io::Result<String> {
    let tables =
        view::summary_tables(results).into_iter().chain(view::libraries(results)).collect();
    Page { results, headline: view::headline(results), caveats: view::caveats(results), tables }
        .render()
        .map_err(io::Error::other)
}
