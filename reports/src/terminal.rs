//! Terminal output: the summary at the end of a run, and the progress line for each cell.

use crate::{
    Cell, Results,
    text::one_line,
    view::{self, ChangesView, Table, Text, Tone},
};

fn paint(text: &Text, colour: bool) -> String {
    let words = one_line(&text.words);
    let code = match text.tone {
        _ if !colour => return words,
        Tone::Plain => return words,
        Tone::Good => "32",
        Tone::Bad => "1;31",
        Tone::Unsure => "33",
        Tone::Quiet => "2",
    };
    format!("\x1b[{code}m{words}\x1b[0m")
}

/// The progress line for a cell that has just ended.
pub fn cell_line(cell: &Cell, colour: bool) -> String {
    format!(
        "{}: {} ({:.1} s)",
        one_line(&cell.title()),
        paint(&cell.status(), colour),
        cell.seconds
    )
}

/// The table of the calls that the sanitizer counted in one program.
pub fn callers(libraries: &[crate::sanitized::Caller]) -> String {
    draw(&view::callers(libraries), false)
}

/// The table of one latency comparison.
pub fn comparison(latency: &crate::latency::Latency) -> String {
    draw(&view::comparison(latency), false)
}

/// The summary of a run: the tables, then each cell that needs attention, then the verdict.
pub fn terminal(results: &Results, colour: bool) -> String {
    summary(results, None, colour)
}

/// The comparison of two runs: the tables, then each new failure, then the verdict.
pub fn changes(changes: &ChangesView, colour: bool) -> String {
    let mut blocks: Vec<String> = changes.tables.iter().map(|table| draw(table, colour)).collect();
    for failure in &changes.failures {
        let lines = failure.lines.iter().cloned().chain([format!("repro: {}", failure.repro)]);
        let lines: String = lines.map(|line| format!("\n  {}", one_line(&line))).collect();
        let (status, title) = (paint(&failure.status, colour), one_line(&failure.title));
        blocks.push(format!("{status}: {title}{lines}"));
    }
    let ending = [&changes.old_run, &changes.new_run].into_iter().chain(&changes.remark);
    let ending: String = ending.map(|line| one_line(line) + "\n").collect();
    blocks.push(ending + &paint(&changes.headline, colour));
    blocks.join("\n\n") + "\n"
}

/// The summary of a run, with any `changes` since an earlier run before its verdict.
pub fn summary(results: &Results, changes: Option<&ChangesView>, colour: bool) -> String {
    let mut blocks: Vec<String> =
        view::summary_tables(results).iter().map(|table| draw(table, colour)).collect();
    for cell in results.cells.iter().filter(|cell| cell.needs_attention()) {
        let (status, title) = (paint(&cell.status(), colour), one_line(&cell.title()));
        let advice = view::advice(results, cell);
        let mut lines = vec![cell.detail.clone(), format!("repro: {}", cell.repro)];
        lines.extend(advice.iter().flat_map(view::Advice::lines));
        let lines = lines.iter().map(|line| format!("\n  {}", one_line(line)));
        blocks.push(format!("{status}: {title}{}", lines.collect::<String>()));
    }
    if let Some(changes) = changes {
        blocks.extend(changes.tables.iter().map(|table| draw(table, colour)));
        let lines = [&changes.old_run].into_iter().chain(&changes.remark);
        let lines: String = lines.map(|line| one_line(line) + "\n").collect();
        blocks.push(lines + &paint(&changes.headline, colour));
    }
    let mut ending: Vec<String> = view::notes(results).iter().map(|note| one_line(note)).collect();
    ending.push(paint(&view::headline(results), colour));
    blocks.push(ending.join("\n"));
    blocks.join("\n\n") + "\n"
}

/// Lays out a table in aligned columns.
pub fn draw(table: &Table, colour: bool) -> String {
    let header: Vec<Text> = table.header.iter().map(Into::into).collect();
    let lines = || [&header].into_iter().chain(&table.rows);
    let width = |text: &Text| text.words.chars().count();
    let widths: Vec<usize> = (0..header.len())
        .map(|column| lines().map(|row| width(&row[column])).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<Text>| {
        let padded = row.iter().zip(&widths).map(|(text, room)| {
            format!("  {}{}", paint(text, colour), " ".repeat(room - width(text)))
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    let footnote = table
        .footnote
        .iter()
        .flat_map(|note| note.lines())
        .map(|line| format!("  {}", one_line(line)));
    [one_line(&table.title)]
        .into_iter()
        .chain(lines().map(line))
        .chain(footnote)
        .collect::<Vec<_>>()
        .join("\n")
}
