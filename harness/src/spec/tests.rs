//! Tests of all that is derived from a specification, and examples for other modules' tests.

use std::{fs, time::Duration};

use streamgate_reports::Cell;

use super::{
    arguments::shell_line,
    inputs::{InputFiles, Snapshot},
    saved::SavedSpec,
    types::{CaseSpec, CellSpec, LibrarySpec, StackSpec},
};
use crate::{
    options::{BenchOptions, LauncherKind, LauncherOptions, RunOptions, SanitizerOptions},
    stack::VirtualDevice,
    target::Target,
};

fn stack(runtime: &str, collectives: &str) -> StackSpec {
    let library = |label: &str| LibrarySpec {
        label: label.into(),
        name: None,
        sha256: None,
        is_swapped: true,
    };
    StackSpec {
        name: None,
        target: Target::Sim,
        runtime: library(runtime),
        collectives: library(collectives),
        env: Default::default(),
        virtual_device: None,
    }
}

pub fn plain() -> CellSpec {
    CellSpec {
        case: CaseSpec::BuiltIn { name: "ddp".into(), needs_exact: true, sha256: None },
        stack: stack("sim:7", "ref:tag"),
        baseline: None,
        options: RunOptions::default(),
        repeat: 0,
        control: false,
        required: false,
    }
}

fn command(words: &[&str]) -> CellSpec {
    let words = words.iter().map(|&word| word.into()).collect();
    CellSpec { case: CaseSpec::Command { words, name: None }, ..plain() }
}

/// One of each kind of case. Between them, they use every option.
pub fn examples() -> Vec<CellSpec> {
    let sanitizer = SanitizerOptions {
        sanitize: true,
        guard: false,
        quarantine: Some(0),
        suppressions: Some("s.toml".into()),
    };
    let launcher =
        LauncherOptions { kind: LauncherKind::Srun, arguments: vec!["-N".into(), "2".into()] };
    let timeout = Some(Duration::from_millis(1500));
    let mut scenario = plain();
    scenario.case =
        CaseSpec::ScenarioFile { name: "mine".into(), path: "a b.toml".into(), sha256: "1".into() };
    scenario.stack.target = Target::Virtual;
    scenario.stack.virtual_device = Some(VirtualDevice {
        gpus: 2,
        chip: "gfx950".into(),
        kernels: crate::options::VirtualKernels::Execute,
    });
    scenario.stack.env.insert("A".into(), "b=c d".into());
    scenario.options = RunOptions {
        ranks: Some(4),
        gpus_per_process: Some(2),
        timeout,
        size: Some(64),
        iterations: Some(3),
        width: Some(16),
        bucket: Some(128),
        python: Some("/bin/sh".into()),
        python_name: None,
        sanitizer: SanitizerOptions { guard: true, ..sanitizer.clone() },
        launcher: launcher.clone(),
    };
    let mut bench = plain();
    bench.case = CaseSpec::Bench(BenchOptions {
        min_bytes: 8,
        max_bytes: 64,
        step_factor: 2,
        gpus_per_process: 2,
        iterations: Some(5),
        warm_up: Some(0),
        ranks: Some(2),
        rounds: Some(3),
        budget_percent: 2.5,
        call_budget: Some(1.0),
        all_reduce_perf: Some("./perf".into()),
        is_one_of_several: false,
    });
    let mut baseline = stack("sim:6", "ref:safe");
    baseline.collectives.name = Some("stock".into());
    bench.baseline = Some(baseline);
    bench.stack.runtime.name = Some("new HIP".into());
    bench.stack.env.insert("B".into(), "1".into());
    bench.options = RunOptions { timeout, launcher, ..RunOptions::default() };
    let explore = CellSpec {
        case: CaseSpec::Explore {
            seed: u64::MAX,
            programs: Some(9),
            time: Some(std::time::Duration::from_secs(90)),
        },
        options: RunOptions { ranks: Some(3), sanitizer, ..RunOptions::default() },
        ..plain()
    };
    let mut unswapped = command(&["sh", "-c", "it's --out"]);
    (unswapped.stack.runtime.is_swapped, unswapped.stack.collectives.is_swapped) = (false, false);
    vec![plain(), scenario, bench, explore, unswapped]
}

fn saved(spec: &CellSpec) -> Cell {
    let mut cell = Cell::default();
    spec.describe(&mut cell, InputFiles::default());
    cell
}

#[test]
fn a_specification_is_read_back_as_it_was_saved() {
    for spec in examples() {
        let read = SavedSpec::of(&saved(&spec)).unwrap();
        assert_eq!((read.redacted, read.fingerprint), (spec.clone(), spec.fingerprint()));
    }
    assert!(SavedSpec::of(&Cell::default()).is_none());
}

#[test]
fn a_repro_line_gives_a_shell_the_arguments() {
    assert_eq!(
        saved(&plain()).repro,
        "streamgate run ddp --target sim --rocm sim:7 --rccl ref:tag --exact"
    );
    for spec in examples() {
        let line = shell_line(&spec.arguments()).replacen("streamgate", "printf '%s\\n'", 1);
        let printed = std::process::Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), spec.arguments().join("\n") + "\n");
    }
}

#[test]
fn a_secret_changes_the_fingerprint_and_is_not_saved() {
    let with = |secret: &str| {
        let mut spec = command(&["train", "--token", secret, secret]);
        spec.stack.env.insert("SPEC_TOKEN".into(), secret.into());
        spec.options.launcher.arguments.push(format!("--export=SPEC_TOKEN={secret}"));
        spec
    };
    let [first, second] = ["hunter2-first", "hunter2-second"].map(with);
    assert_ne!(first.fingerprint(), second.fingerprint());
    assert_eq!(first.id_parts(), second.id_parts());
    let cells = [&first, &second].map(saved);
    assert_ne!(cells[0].stack(), cells[1].stack());
    assert!(!format!("{cells:?}{:?}", first.id_parts()).contains("hunter2"));
}

/// Runs a cell of `script` for each of `cells`, which is what happens to the file `x y` meanwhile.
/// Then writes `last` to that file, and returns why the run cannot be resumed.
fn change(script: &str, exists: bool, cells: &[Option<&str>], last: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x y");
    let spec = command(&["sh", "-c", &script.replace('@', &format!("'{}'", path.display()))]);
    exists.then(|| fs::write(&path, "first").unwrap());
    let run = |written: &Option<&str>| {
        let snapshot = Snapshot::take(&spec);
        written.iter().for_each(|text| fs::write(&path, text).unwrap());
        snapshot.finish()
    };
    let finished: Vec<_> = cells.iter().map(run).collect();
    fs::write(&path, last).unwrap();
    InputFiles::first_change(finished.iter(), [spec].into_iter())
}

#[test]
fn an_edited_input_is_named_however_a_script_names_it() {
    for script in ["python3 @", "x --config=@", "python3 @>log", "(python3 @)", "x >log <@&&true"] {
        assert_eq!(change(script, true, &[None], "first"), None);
        let reason = change(script, true, &[None], "edited").expect(script);
        assert!(reason.contains("x y has changed"), "{reason}");
    }
}

#[test]
fn a_file_that_is_edited_during_a_cell_is_not_taken_for_output() {
    for cells in [&[Some("edited")][..], &[None, Some("edited"), None]] {
        assert!(change("python3 @", true, cells, "edited").unwrap().contains("was modified while"));
    }
}

#[test]
fn a_cells_output_is_no_input() {
    assert_eq!(change("x >> @", true, &[None], "later"), None);
    assert_eq!(change("x --log @", false, &[Some("a"), None], "later"), None);
    assert_eq!(change("x --log @", true, &[Some("a"), Some("b")], "later"), None);
}
