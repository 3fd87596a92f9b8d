//! `summary.md`, for a pull request or a CI job's summary.

use std::io;

use crate::{
    Results,
    text::one_line,
    view::{self, ChangesView, Table, Text, Tone},
};

/// Escapes Markdown's special characters, since names come from users, logs and traces.
pub fn escape(text: &str) -> String {
    let special = |letter: char| "\\`*_[]<>|&~#$!@".contains(letter);
    one_line(text)
        .chars()
        .flat_map(|letter| special(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

fn styled(text: &Text) -> String {
    let words = escape(&text.words);
    if matches!(text.tone, Tone::Bad | Tone::Unsure) { format!("**{words}**") } else { words }
}

/// Formats one line as an indented code block.
fn command(line: &str) -> String {
    format!("    {}", one_line(line))
}

pub fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = format!("## {}\n\n", escape(&table.title));
    text += &line(table.header.iter().map(|name| escape(name)).collect());
    text += &line(vec!["---".into(); table.header.len()]);
    text.extend(table.rows.iter().map(|row| line(row.iter().map(styled).collect())));
    text.extend(
        table
            .footnote
            .iter()
            .flat_map(|note| note.lines())
            .map(|line| format!("\n{}\n", escape(line))),
    );
    text.trim_end().into()
}

/// The comparison of two runs: the verdict, then the tables, then each new failure.
pub fn changes(changes: &ChangesView) -> String {
    let headline = format!("**{}**", escape(&changes.headline.words));
    let mut blocks = vec!["# streamgate: what changed".into(), headline];
    let lines = [&changes.old_run, &changes.new_run].into_iter().chain(&changes.remark);
    blocks.extend(lines.map(|line| escape(line)).chain(changes.tables.iter().map(table)));
    for failure in &changes.failures {
        blocks.push(format!("### {}: {}", escape(&failure.status.words), escape(&failure.title)));
        blocks.extend(failure.lines.iter().map(|line| escape(line)));
        blocks.push(command(&failure.repro));
    }
    blocks.join("\n\n") + "\n"
}

pub fn render(results: &Results, changes: Option<&ChangesView>) -> io::Result<String> {
    let mut blocks =
        vec!["# streamgate".into(), format!("**{}**", escape(&view::headline(results).words))];
    blocks.extend(view::caveats(results).iter().map(|caveat| escape(caveat)));
    blocks.push(command(&results.command));
    if let Some(changes) = changes {
        blocks
            .extend(["## What changed".into(), format!("**{}**", escape(&changes.headline.words))]);
        let lines = [&changes.old_run].into_iter().chain(&changes.remark);
        blocks.extend(lines.map(|line| escape(line)).chain(changes.tables.iter().map(table)));
    }
    blocks.extend(view::summary_tables(results).iter().map(table));
    for cell in results.cells.iter().filter(|cell| cell.needs_attention()) {
        blocks.push(format!("### {}: {}", escape(&cell.status().words), escape(&cell.title())));
        blocks.extend([escape(&cell.detail), command(&cell.repro)]);
        let Some(advice) = view::advice(results, cell) else { continue };
        blocks.push(escape(&advice.meaning));
        if let Some((introduction, table)) = advice.entry {
            let lines: Vec<_> = table.lines().map(command).collect();
            blocks.extend([escape(introduction), lines.join("\n")]);
        }
    }
    blocks.extend(view::libraries(results).iter().map(table));
    blocks.extend(view::seconds(results).iter().map(table));
    Ok(blocks.join("\n\n") + "\n")
}
