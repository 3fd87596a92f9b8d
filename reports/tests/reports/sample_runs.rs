//! Small made-up runs that together use every table and field of the reports.

use streamgate_reports::{
    Cell, Cost, Evidence, Level, Library, Observation,
    Outcome::{self, *},
    Results, RowCount, RowShare, Verdict,
    gate::{Gate, Ruling},
    latency::{Latency, Samples, Size},
    sanitized::{Caller, Finding, Frame, Ordering, Sanitized, Stack},
};

fn run(command: &str, cells: Vec<Cell>) -> Results {
    Results {
        schema: Results::SCHEMA,
        version: "0.1.0".into(),
        command: format!("streamgate {command}"),
        started: "2026-01-02T03:04:05Z".into(),
        cells,
        ..Results::default()
    }
}

/// A cell on the simulator. A failure has the signature `lost-edge`.
fn cell(case: &str, outcome: Outcome, detail: &str) -> Cell {
    Cell {
        id: case.into(),
        case: case.into(),
        target: "sim".into(),
        runtime: "sim:7".into(),
        rccl: "ref:tag".into(),
        evidence: Some(Evidence::Simulated),
        outcome,
        signature: (outcome == Fail).then(|| "lost-edge".into()),
        detail: detail.into(),
        ranks: 2,
        seconds: 0.5,
        repro: format!("streamgate run {case}"),
        level: Some(Level::Promised),
        ..Cell::default()
    }
}

/// The control of `case`, which is caught if it fails.
fn control(case: &str, outcome: Outcome, detail: &str) -> Cell {
    Cell {
        id: format!("{case}_control"),
        rccl: "ref:never-recorded".into(),
        control: true,
        as_expected: Some(outcome == Fail),
        ..cell(case, outcome, detail)
    }
}

fn with_control_id(cell: Cell) -> Cell {
    Cell { control_id: Some(format!("{}_control", cell.case)), ..cell }
}

/// A pass, a failure, a cell with no verdict and a skip, with one control caught and one not.
pub fn outcomes() -> Results {
    let cells = vec![
        control("stream-switch", Fail, "b overtook the held stream"),
        Cell {
            notes: vec!["a and b have different queues".into()],
            ..with_control_id(cell("stream-switch", Pass, "every check held"))
        },
        Cell { level: Some(Level::Strict), ..cell("group", Fail, "element 3 of `z` is <0>") },
        control("null-to-named", Pass, "every check held"),
        with_control_id(cell("null-to-named", NoVerdict, "the control did not fail as it must")),
        cell("torch-ddp", Skip, "PyTorch needs a real GPU"),
    ];
    Results { unfinished: 1, notes: vec!["The run was interrupted.".into()], ..run("run", cells) }
}

/// Two releases on hardware, run twice each. The newer one has a flaky failure, which the policy accepts.
pub fn gate() -> Results {
    let on_release = |name: &str, version: &str, repeat, outcome| Cell {
        id: format!("{name}_{repeat}"),
        target: "rocm".into(),
        runtime: "rocm".into(),
        rccl: format!("{name}/librccl.so"),
        stack_name: Some(name.into()),
        repeat,
        evidence: Some(Evidence::Hardware),
        devices: vec!["Example GPU".into()],
        libraries: vec![Library {
            role: "collectives".into(),
            path: format!("{name}/librccl.so"),
            sha256: version.replace('.', "").repeat(5),
            version: Some(version.into()),
            stand_in: false,
        }],
        excused: (outcome == Fail).then(|| "known failure".into()),
        ..cell("null-to-named", outcome, if outcome == Fail { "b ran first" } else { "in order" })
    };
    let cells = vec![
        on_release("shipped", "2.26.6", 0, Pass),
        on_release("candidate", "2.27.7", 0, Fail),
        on_release("shipped", "2.26.6", 1, Pass),
        on_release("candidate", "2.27.7", 1, Pass),
    ];
    let ruling = Ruling {
        kind: "known-failure".into(),
        verdict: Verdict::Pass,
        message: "null-to-named on candidate is accepted until 2026-06-30".into(),
    };
    let gate = Some(Gate { policy: "gate.toml".into(), rulings: vec![ruling] });
    Results { gate, ..run("gate gate.toml", cells) }
}

/// Stream rows, latency, launch cost, runtime observations and a sanitizer finding.
pub fn measurements() -> Results {
    let traced = |cell: Cell, attribution: &str, row| Cell {
        rows: vec![RowCount {
            rank: 0,
            stream: "input".into(),
            kind: "copy".into(),
            issued: 3,
            found: vec![RowShare { device: 0, row, events: 3 }],
        }],
        trace_source: Some("rocprofiler-sdk 1.1.0".into()),
        attribution: Some(attribution.into()),
        ..cell
    };
    let misplaced = Cell {
        signature: Some("misplaced-copy".into()),
        ..control("ddp", Fail, "3 copies are on row 0")
    };
    let cost = Cost {
        enqueue_ns: 1_500,
        collective_ns: 21_000,
        calls: Some([("hipEventRecord".into(), 1.0), ("hipLaunchKernel".into(), 2.0)].into()),
        packets_per_100: Some(200.0),
    };
    let observation =
        Observation { question: "a stale record".into(), answer: "SIGSEGV".into(), defined: false };
    let cells = vec![
        traced(misplaced, "by queue", 0),
        Cell {
            cost: Some(cost),
            observations: vec![observation],
            ..traced(
                with_control_id(cell("ddp", Pass, "weights and rows are right")),
                "by stream",
                1,
            )
        },
        Cell {
            latency: Some(latency()),
            signature: Some("regression".into()),
            level: None,
            ..cell("bench", Fail, "B is slower")
        },
        Cell {
            sanitizer: Some(sanitizer()),
            signature: Some("stale-stream".into()),
            ..cell("dangling", Fail, "the sanitizer found a use after destroy")
        },
    ];
    run("sweep --sanitize", cells)
}

/// Six rounds, the fewest that give an interval. The figures are rounded, since the last digit of a
/// logarithm can differ between C libraries.
fn latency() -> Latency {
    let samples = Samples {
        a: vec![20.0, 21.0, 20.5, 20.0, 21.5, 20.5],
        b: vec![24.0, 25.5, 24.5, 25.0, 26.0, 24.0],
        a_again: vec![20.5, 20.5, 20.5, 20.0, 21.0, 21.0],
        a_enqueue: vec![1.5],
        b_enqueue: vec![2.5],
    };
    let mut latency = Latency {
        a: "ref:safe".into(),
        b: "ref:tag".into(),
        gpus: 2,
        gpu_times: true,
        budget_percent: 5.0,
        calls: Some([2.0, 3.0]),
        sizes: vec![Size { size_bytes: 8, samples, ..Size::default() }],
        ..Latency::default()
    }
    .judged();
    let Size { change_percent, interval_percent, noise_percent, .. } = &mut latency.sizes[0];
    for percent in
        interval_percent.iter_mut().flatten().chain(noise_percent).chain([change_percent])
    {
        *percent = (*percent * 100.0).round() / 100.0;
    }
    latency
}

fn sanitizer() -> Sanitized {
    let frame = Frame {
        library: "train".into(),
        address: 0x1234,
        function: Some("reduce".into()),
        source: Some("train.c:42".into()),
    };
    let finding = Finding {
        kind: "use-after-destroy".into(),
        severity: "error".into(),
        message: "stream 0xa0 was destroyed".into(),
        call: "hipEventRecord".into(),
        library: "librccl.so".into(),
        processes: 2,
        stacks: vec![Stack {
            role: "use".into(),
            call: "hipEventRecord".into(),
            frames: vec![frame],
        }],
    };
    let caller = Caller {
        library: "librccl.so".into(),
        launches: 4,
        records: 2,
        waits: 2,
        other_calls: 1,
        ordering: Some(Ordering {
            resembles: vec!["record-on-switch".into()],
            because: "it records on the previous stream".into(),
        }),
    };
    Sanitized { findings: vec![finding], libraries: vec![caller], ..Sanitized::default() }
}
