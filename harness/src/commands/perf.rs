//! `streamgate perf`: imports and compares the output of rccl-tests and nccl-tests.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::json;
use streamgate_reports::{
    self as reports, Verdict,
    latency::{Latency, Standing},
    perf::{self, Import},
};

use crate::{
    cli::release::Perf,
    error::{Context, Error, Result, exit_code},
    progress,
};

const LARGEST_FILE: u64 = 1 << 30;

pub fn dispatch(command: Perf) -> Result<ExitCode> {
    match command {
        Perf::Import { file, json } => import(&file, json),
        Perf::Compare { a, b, budget, json } => compare([&a, &b], budget, json),
    }
}

/// Removes control characters, so that text from a log cannot send escape codes to the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Reads one file, and lists on standard error the tests that gave no valid result.
fn read(path: &Path) -> Result<Import> {
    let subject = format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    let file: Box<dyn io::Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(fs::File::open(path).or_usage_error(&subject)?),
    };
    io::Read::read_to_end(&mut io::Read::take(file, LARGEST_FILE + 1), &mut bytes)
        .or_usage_error(&subject)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::Usage(format!("{subject}: it is larger than 1 GiB")));
    }
    let import = Import::parse(&bytes).or_usage_error(&subject)?;
    import.failures.iter().for_each(|failure| {
        progress::say(&format!("{}: no result from {}", path.display(), printable(failure)))
    });
    Ok(import)
}

/// Reads the files of one set of runs. Their names tell apart the tests that their text does not name.
fn read_all(files: &[PathBuf]) -> Result<Import> {
    let named = |path: &PathBuf| {
        Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), read(path)?))
    };
    files.iter().map(named).collect::<Result<Vec<_>>>().map(Import::join)
}

fn import(path: &Path, as_json: bool) -> Result<ExitCode> {
    let Import { rows, failures } = read_all(&[path.into()])?;
    if as_json {
        progress::print(&format!(
            "{:#}\n",
            json!({ "schema": 1, "rows": rows, "failures": failures })
        ));
    } else {
        for row in &rows {
            let mark = if row.valid { "" } else { "  not valid" };
            progress::print(&format!(
                "{:<22} {:>12} B  {:<12} {:>12.2} us{mark}\n",
                printable(&row.test),
                row.size_bytes,
                row.placement,
                row.time_us
            ));
        }
        let valid = rows.iter().filter(|row| row.valid).count();
        progress::print(&format!(
            "{}, of which {valid} {} valid\n",
            reports::counted(rows.len(), "measurement"),
            if valid == 1 { "is" } else { "are" }
        ));
    }
    Ok(exit_code(if failures.is_empty() { Verdict::Pass } else { Verdict::Defect }))
}

/// Reads one side of a comparison: a file, or all the files in a folder.
fn read_side(path: &Path) -> Result<Import> {
    let mut files: Vec<PathBuf> = match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .map(|entry| entry.path())
            .filter(|path| path.is_file())
            .collect(),
        Err(_) => vec![path.into()],
    };
    if files.is_empty() {
        return Err(Error::Usage(format!("{} holds no file", path.display())));
    }
    files.sort();
    let import = read_all(&files)?;
    import
        .require_comparable_samples()
        .map_err(|problem| printable(&problem))
        .or_usage_error(format_args!("cannot compare {}", path.display()))?;
    if import.rows.iter().any(|row| row.test == "unknown") {
        progress::say(&format!(
            "{}: the tables that name no collective are taken for runs of one. If they are not, \
             name each file after its collective.",
            path.display()
        ));
    }
    Ok(import)
}

fn compare(paths: [&Path; 2], budget: f64, as_json: bool) -> Result<ExitCode> {
    let (a, b) = (read_side(paths[0])?, read_side(paths[1])?);
    let (latency, unmatched) = perf::compare([&a.rows, &b.rows], budget);
    let latency =
        Latency { a: paths[0].display().to_string(), b: paths[1].display().to_string(), ..latency };
    let failures = [a.failures, b.failures].concat();
    if as_json {
        progress::print(&format!(
            "{:#}\n",
            json!({ "schema": 1, "latency": latency, "unmatched": unmatched, "failures": failures })
        ));
    } else if latency.sizes.is_empty() {
        progress::print("The two have no valid measurement in common.\n");
    } else {
        progress::print(&(reports::comparison(&latency) + "\n"));
    }
    if unmatched > 0 {
        let verb = if unmatched == 1 { "has" } else { "have" };
        progress::say(&format!("{unmatched} of A's measurements {verb} no time in B."));
    }
    Ok(exit_code(match latency.verdict {
        _ if !failures.is_empty() => Verdict::Defect,
        Standing::Regression => Verdict::Defect,
        Standing::Inconclusive => Verdict::Unproven,
        _ if unmatched > 0 => Verdict::Unproven,
        Standing::Equivalent | Standing::Improvement => Verdict::Pass,
    }))
}
