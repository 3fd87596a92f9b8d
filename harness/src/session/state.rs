//! The results of a run in progress, from its start or its resumption to its summary.

use std::{
    collections::{HashMap, HashSet},
    env, io,
    path::Path,
    process::ExitCode,
    time::{Instant, SystemTime},
};

use streamgate_reports::{self as reports, Cell, Host, Outcome, Results};

use super::{resume, saving::Saver, shard::SavedShard};
use crate::{
    cell::PlannedCell,
    error::{Error, Result, exit_code},
    launch::this_host,
    progress::{self, Progress},
    result_folder::ResultFolder,
    rules::{Rules, title},
    secrets,
    spec::{SavedSpec, shell_line},
    variables,
};

const INTERRUPTED: &str = "The run was interrupted.";
const STOPPED: &str = "The run stopped early";

pub struct Session {
    pub results: Results,
    pub folder: ResultFolder,
    pub progress: Progress,
    pub rules: Rules,
    /// The cells that need not run again, by fingerprint, with their indices in the results: those
    /// that were finished before `--resume`, and the controls that cells share.
    pub(super) reusable: HashMap<String, usize>,
    /// Each case and stack that has had a failure.
    failed: HashSet<String>,
    saver: Saver,
    /// The moment up to which the results count the run's duration.
    timed_until: Instant,
}

impl Session {
    /// Starts a run of `cells` cells that cannot be resumed.
    pub fn new(out: Option<&Path>, notes: &[String], cells: usize) -> Result<Self> {
        Self::start(ResultFolder::new(out, SystemTime::now())?, empty_results(cells), notes)
    }

    /// Starts a run of the `planned` cells, or with `resume` continues the one in `out`.
    pub fn resumable(
        out: Option<&Path>,
        resume: bool,
        notes: &[String],
        planned: &[PlannedCell<'_>],
        is_gate: bool,
    ) -> Result<Self> {
        let plan = resume::plan_hash(planned.iter().map(PlannedCell::spec), is_gate);
        let (folder, stored) = match out.filter(|_| resume) {
            Some(folder) => ResultFolder::reopen(folder)?,
            None => (ResultFolder::new(out, SystemTime::now())?, None),
        };
        let Some(mut results) = stored else {
            return Self::start(folder, Results { plan, ..empty_results(planned.len()) }, notes);
        };
        let first_repeat = planned.iter().filter(|cell| cell.repeat == 0).map(PlannedCell::spec);
        let refusal = resume::refusal(&results, &plan, &variables::inherited())
            .or_else(|| resume::changed_input(&results, first_repeat));
        if let Some(reason) = refusal {
            return Err(Error::Usage(format!(
                "cannot resume in {}: {reason}",
                folder.path.display()
            )));
        }
        let finished = results.cells.iter().filter(|cell| !cell.control).count();
        results.unfinished = planned.len().saturating_sub(finished);
        results.notes.retain(|note| note != INTERRUPTED && !note.starts_with(STOPPED));
        progress::say(&format!(
            "Resuming: {finished} of {} had finished.",
            reports::counted(planned.len(), "cell")
        ));
        Self::start(folder, results, notes)
    }

    fn start(folder: ResultFolder, results: Results, notes: &[String]) -> Result<Self> {
        let finished = results.cells.iter().filter(|cell| !cell.control).count();
        let progress = Progress::new(results.unfinished + finished);
        progress.skip(finished);
        let reusable = (results.cells.iter().zip(0..))
            .filter_map(|(cell, index)| Some((SavedSpec::of(cell)?.fingerprint, index)))
            .collect();
        let (rules, failed, saver) = (Rules::default(), HashSet::new(), Saver::new());
        let timed_until = Instant::now();
        let mut session =
            Self { results, folder, progress, rules, reusable, failed, saver, timed_until };
        session.results.add_host(this_host());
        for note in notes {
            progress::say(note);
            session.note(note);
        }
        session.saver.save(&session.results, &session.folder, false).map(|()| session)
    }

    /// Rules change no cell's outcome, so they may differ between two parts of a resumed run.
    pub fn set_rules(&mut self, rules: Rules) {
        self.results.cells.iter_mut().for_each(|cell| rules.excuse(cell));
        self.results.rulings.clear();
        self.rules = rules;
    }

    /// Marks the run as a shard, if it is one. This must follow [`Session::set_rules`].
    pub fn set_shard(&mut self, shard: Option<SavedShard>) -> Result<()> {
        let Some(shard) = shard else { return Ok(()) };
        self.rules.collectives.leave_to_other_shards(&shard.collectives);
        self.results.shard = Some(serde_json::json!(shard));
        self.note(&shard.note());
        self.saver.save(&self.results, &self.folder, false)
    }

    /// Adds a note on the whole run, unless the results have it already.
    pub fn note(&mut self, note: &str) {
        let note = secrets::redact_text(note).into_owned();
        if !self.results.notes.contains(&note) {
            self.results.notes.push(note);
        }
    }

    pub fn add_hosts(&mut self, hosts: &[Host]) {
        hosts.iter().for_each(|host| self.results.add_host(host.clone()));
    }

    /// Adds a cell and shows it, without saving the results.
    pub(super) fn push(&mut self, mut cell: Cell) {
        for text in [&mut cell.detail].into_iter().chain(&mut cell.notes) {
            *text = secrets::redact_text(text).into();
        }
        self.rules.excuse(&mut cell);
        self.progress.end(&cell);
        self.results.unfinished =
            self.results.unfinished.saturating_sub(usize::from(!cell.control));
        self.results.cells.push(cell);
    }

    /// Adds a cell that started processes, and saves the results if that is due. The first failure of a case
    /// on a stack is always saved at once, since it may not come again.
    pub fn add(&mut self, cell: Cell) -> Result<()> {
        let is_new_failure = cell.outcome == Outcome::Fail && self.failed.insert(title(&cell));
        self.push(cell);
        let is_due = self.saver.is_due_after_cell(self.results.cells.len());
        if is_due || is_new_failure { self.save(false) } else { Ok(()) }
    }

    fn save(&mut self, is_last: bool) -> Result<()> {
        let seconds =
            std::mem::replace(&mut self.timed_until, Instant::now()).elapsed().as_secs_f64();
        self.results.add_host(Host { seconds, ..this_host() });
        // A gate's policy makes its rulings. An unfinished run cannot pass, and so needs none.
        if self.results.gate.is_none() && self.results.unfinished == 0 {
            let cells: Vec<_> = self.results.cells.iter().filter(|cell| !cell.control).collect();
            self.results.rulings = self.rules.rulings(&cells);
        }
        self.saver.save(&self.results, &self.folder, is_last)
    }

    /// Saves and prints the results. A run whose `outcome` is an error still reports what it found,
    /// and a defect still decides its exit code.
    pub fn end(mut self, outcome: Result<()>, interrupted: bool) -> Result<ExitCode> {
        if interrupted {
            self.note(INTERRUPTED);
        }
        if let Err(error) = &outcome {
            self.note(&format!("{STOPPED}: {error}."));
            self.results.unfinished = self.results.unfinished.max(1);
        }
        let saved = self.save(true);
        drop(self.progress);
        progress::say("");
        let code = summarise(&self.results);
        progress::say(&format!("Reports are in {}", self.folder.path.display()));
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

/// The results of this command before any of its `cells` cells has run.
pub fn empty_results(cells: usize) -> Results {
    let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    Results {
        schema: Results::SCHEMA,
        version: env!("CARGO_PKG_VERSION").into(),
        command: secrets::redact_text(&shell_line(&secrets::redact_words(arguments))).into(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        unfinished: cells,
        folder: env::current_dir().unwrap_or_default().to_string_lossy().into(),
        environment: variables::inherited(),
        ..Results::default()
    }
}
