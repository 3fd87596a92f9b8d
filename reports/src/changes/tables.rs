//! The comparison as the headline and the tables that each report draws.

use super::{
    Changes, Run,
    outcomes::CellChange,
    stacks::{Build, ValueChange},
    times::{CostChange, LatencyChange},
};
use crate::{
    Verdict,
    text::counted,
    view::{self, ChangesView, NewFailure, Table, Text, Tone},
};

/// A change that holds for more stacks than this gives only their number.
const MOST_STACKS: usize = 3;
/// A library's occasional internal calls can move the mean count of calls by this much.
const CALL_NOISE: f64 = 0.25;

fn table(title: &str, header: &[&str], rows: Vec<Vec<Text>>) -> Option<Table> {
    let header = header.iter().map(|&name| name.into()).collect();
    (!rows.is_empty()).then(|| Table { title: title.into(), header, rows, footnote: None })
}

fn cells(title: &str, changes: &[CellChange]) -> Option<Table> {
    let row = |change: &CellChange| {
        let [was, now] = change.statuses.clone();
        vec![change.name().into(), change.stack.as_str().into(), was, now]
    };
    table(title, &["case", "stack", "was", "now"], changes.iter().map(row).collect())
}

fn stacks(names: &[String]) -> Text {
    match names.len() {
        0 => "all".into(),
        1..=MOST_STACKS => names.join(", ").into(),
        count => counted(count, "stack").into(),
    }
}

fn build(build: &Build) -> Text {
    let version = build.version.as_ref().map(|version| format!("{version}, ")).unwrap_or_default();
    format!("{} ({version}SHA-256 {:.16})", build.name, build.sha256).into()
}

fn latency(change: &LatencyChange) -> Table {
    let mut table = view::comparison(&change.latency);
    table.title = format!("Latency on {}: A is the old run, and B is the new run", change.stack);
    let caution = "\nThe two runs did not alternate, so the machine may have changed too.";
    table.footnote.get_or_insert_default().push_str(caution);
    table
}

/// Times that are not GPU times say nothing, so their row is shown only if the calls changed.
fn cost(changes: &[CostChange]) -> Option<Table> {
    let row = |change: &CostChange| {
        let time = |[old, new]: [f64; 2]| match change.gpu_times {
            true => format!("{old:.1} to {new:.1} ({:+.1}%)", (new / old - 1.0) * 100.0).into(),
            false => Text { tone: Tone::Quiet, .."not GPU times".into() },
        };
        let calls = change.calls.map_or("-".into(), |[old, new]| format!("{old:.2} to {new:.2}"));
        let has_other_calls = change.calls.is_some_and(|[old, new]| (new - old).abs() > CALL_NOISE);
        let (enqueue, collective) = (time(change.enqueue_us), time(change.collective_us));
        (change.gpu_times || has_other_calls)
            .then(|| vec![change.stack.as_str().into(), calls.into(), enqueue, collective])
    };
    table(
        "Cost of one launch, from the old run to the new",
        &["stack", "runtime calls", "enqueue us", "collective us"],
        changes.iter().filter_map(row).collect(),
    )
}

impl Changes {
    fn headline(&self) -> Text {
        let is_clean =
            self.compared > 0 && self.newly_failing.is_empty() && self.still_failing.is_empty();
        let (word, tone) = match self.verdict {
            Verdict::Defect => ("WORSE", Tone::Bad),
            Verdict::Unproven => ("NO VERDICT", Tone::Unsure),
            Verdict::Pass => ("NO WORSE", if is_clean { Tone::Good } else { Tone::Plain }),
        };
        let count = |changes: &[CellChange], what: &str| match changes
            .iter()
            .filter(|change| change.excused.is_some())
            .count()
        {
            0 => format!("{} {what}", changes.len()),
            excused => format!("{} {what} ({excused} excused)", changes.len()),
        };
        let counts = [
            count(&self.newly_failing, "newly failing"),
            count(&self.fixed, "fixed"),
            count(&self.still_failing, "still failing"),
            count(&self.lost, "lost"),
        ];
        let compared = counted(self.compared, "cell");
        Text { tone, ..format!("{word}: {}; {compared} compared.", counts.join(", ")).into() }
    }

    fn stack_changes(&self) -> Option<Table> {
        let libraries = self.libraries.iter().map(|change| {
            let what = format!("{} library", change.role).into();
            vec![what, build(&change.old), build(&change.new), stacks(&change.stacks)]
        });
        let value = |change: &ValueChange| {
            let shown = |value: &Option<String>| {
                value.as_ref().map_or(Text { tone: Tone::Quiet, .."unset".into() }, Into::into)
            };
            let name = change.name.as_str().into();
            vec![name, shown(&change.old), shown(&change.new), stacks(&change.stacks)]
        };
        let rows = libraries.chain(self.variables.iter().chain(&self.settings).map(value));
        let header = ["what", "was", "now", "stacks"];
        table("Changed libraries, variables and settings", &header, rows.collect())
    }

    pub(crate) fn view(&self) -> ChangesView {
        let describe = |age, run: &Run| format!("{age} run, {}: {}", run.started, run.headline);
        let stack_changes = self.stack_changes();
        let is_same = stack_changes.is_none() && self.compared > 0;
        let remark = is_same.then(|| "No library, variable or setting changed.".into());
        let tables = [
            stack_changes,
            cells("Newly failing", &self.newly_failing),
            cells("Lost their verdict", &self.lost),
            cells("Fixed", &self.fixed),
            cells("Still failing", &self.still_failing),
        ];
        let tables = tables.into_iter().flatten().chain(self.latency.iter().map(latency));
        let failure = |change: &CellChange| NewFailure {
            status: change.statuses[1].clone(),
            title: format!("{} on {}", change.name(), change.stack),
            lines: (change.detail.iter().cloned())
                .chain(change.new_conditions.iter().map(|found| format!("new: {found}")))
                .collect(),
            repro: change.repro.clone().unwrap_or_default(),
        };
        ChangesView {
            headline: self.headline(),
            old_run: describe("Old", &self.old),
            new_run: describe("New", &self.new),
            remark,
            tables: tables.chain(cost(&self.cost)).collect(),
            failures: self.newly_failing.iter().map(failure).collect(),
        }
    }
}
