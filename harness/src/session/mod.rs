//! One run's results as they grow, saved as soon as each cell ends.

mod trials;

use std::{
    env, io,
    path::Path,
    process::ExitCode,
    time::{Duration, Instant, SystemTime},
};

use streamgate_reports::{self as reports, Cell, Results};
use streamgate_workloads::identity::fingerprint;
pub use trials::vouch;

use crate::{
    cell::Trial,
    cli::shell_line,
    error::{Error, Result, exit_code},
    output::Output,
    progress::{self, Progress},
    rules::Rules,
    secrets, variables,
};

/// `results.json` is saved after every cell. The reports, which cost more, at most this often.
const REPORT_PERIOD: Duration = Duration::from_secs(2);
const INTERRUPTED: &str = "The run was interrupted.";
const STOPPED: &str = "The run stopped early";

pub struct Session {
    pub results: Results,
    pub output: Output,
    pub progress: Progress,
    pub rules: Rules,
    /// What a stopped run had finished, less what this one has come to since.
    finished: Vec<Cell>,
    reported: Option<Instant>,
}

impl Session {
    pub fn begin(out: Option<&Path>, notes: &[String], cells: usize) -> Result<Self> {
        Self::start(Output::new(out, SystemTime::now())?, fresh(cells), notes)
    }

    /// A run of these trials that can be resumed. `more` is whatever else decides its cells.
    pub fn of_trials(
        out: Option<&Path>,
        resume: bool,
        notes: &[String],
        trials: &[Trial<'_>],
        more: &str,
    ) -> Result<Self> {
        let plan = fingerprint(
            &trials.iter().map(Trial::identity).chain([more.into()]).collect::<String>(),
        );
        let (output, stored) = match out.filter(|_| resume) {
            Some(folder) => Output::reopen(folder)?,
            None => (Output::new(out, SystemTime::now())?, None),
        };
        let Some(mut results) = stored else {
            return Self::start(output, Results { plan, ..fresh(trials.len()) }, notes);
        };
        if results.plan != plan {
            return Err(Error::Usage(format!(
                "cannot resume in {}: its cases, options or library files differ from these; it was begun by `{}`",
                output.folder.display(),
                results.command
            )));
        }
        let now = variables::inherited();
        if let Some((_, how)) = variables::differences(&results.environment, &now)
            .find(|(name, _)| !variables::is_grant(name))
        {
            return Err(Error::Usage(format!(
                "cannot resume in {}: {how}",
                output.folder.display()
            )));
        }
        let finished = results.cells.iter().filter(|cell| !cell.control).count();
        results.unfinished = trials.len().saturating_sub(finished);
        results.notes.retain(|note| note != INTERRUPTED && !note.starts_with(STOPPED));
        progress::say(&format!("Resuming: {finished} of {} cells had finished.", trials.len()));
        Self::start(output, results, notes)
    }

    fn start(output: Output, results: Results, notes: &[String]) -> Result<Self> {
        let finished: Vec<_> = results.cells.iter().filter(|cell| !cell.control).cloned().collect();
        let progress = Progress::new(results.unfinished + finished.len());
        progress.skip(finished.len());
        let rules = Rules::default();
        let mut session = Self { results, output, progress, rules, finished, reported: None };
        for note in notes {
            progress::say(note);
            session.note(note.clone());
        }
        session.save().map(|()| session)
    }

    /// The rules change no cell's outcome, so they may differ between two parts of a resumed run.
    pub fn follow(&mut self, rules: Rules) {
        self.results.cells.iter_mut().for_each(|cell| rules.excuse(cell));
        self.results.rulings.clear();
        self.rules = rules;
    }

    /// A gate has its policy make the rulings. A run that is not finished cannot pass, and needs none.
    fn rule(&mut self) {
        if self.results.gate.is_none() && self.results.unfinished == 0 {
            let cells: Vec<_> = self.results.cells.iter().filter(|cell| !cell.control).collect();
            self.results.rulings = self.rules.rulings(&cells);
        }
    }

    fn save(&mut self) -> Result<()> {
        let failed = |error: reports::Error| Error::Machine(error.to_string());
        reports::save_results(&self.results, &self.output.folder).map_err(failed)?;
        if self.reported.is_none_or(|time| time.elapsed() > REPORT_PERIOD) {
            reports::save_reports(&self.results, &self.output.folder, &[]).map_err(failed)?;
            self.reported = Some(Instant::now());
        }
        Ok(())
    }

    pub fn note(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.results.notes.push(note);
        }
    }

    fn push(&mut self, mut cell: Cell) {
        self.rules.excuse(&mut cell);
        self.progress.end(&cell);
        self.results.unfinished =
            self.results.unfinished.saturating_sub(usize::from(!cell.control));
        self.results.cells.push(cell);
    }

    /// Saved at once, so that whatever ends the run, a finished cell is not lost.
    pub fn add(&mut self, cell: Cell) -> Result<()> {
        self.push(cell);
        self.rule();
        self.save()
    }

    /// A run that had to stop still reports what it found, and a defect still decides its exit code.
    pub fn end(mut self, outcome: Result<()>, interrupted: bool) -> Result<ExitCode> {
        if interrupted {
            self.note(INTERRUPTED.into());
        }
        if let Err(error) = &outcome {
            self.note(format!("{STOPPED}: {error}."));
            self.results.unfinished = self.results.unfinished.max(1);
        }
        self.rule();
        self.reported = None;
        let saved = self.save();
        drop(self.progress);
        progress::say("");
        let code = summarise(&self.results);
        progress::say(&format!("Reports are in {}", self.output.folder.display()));
        match outcome.and(saved) {
            Err(Error::Machine(_)) if self.results.verdict() == reports::Verdict::Defect => {
                Ok(code)
            }
            outcome => outcome.map(|()| code),
        }
    }
}

/// Prints the summary, and returns the exit code that goes with it.
pub fn summarise(results: &Results) -> ExitCode {
    progress::print(&reports::terminal(results, progress::wants_colour(&io::stdout())));
    exit_code(results.verdict())
}

fn fresh(cells: usize) -> Results {
    Results {
        schema: Results::SCHEMA,
        version: env!("CARGO_PKG_VERSION").into(),
        command: shell_line(secrets::words(
            env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()),
        )),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        unfinished: cells,
        folder: env::current_dir().unwrap_or_default().to_string_lossy().into(),
        environment: variables::inherited(),
        ..Results::default()
    }
}
