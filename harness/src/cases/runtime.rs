//! The `runtime/*` cases, which ask what the runtime does. Each passes when all its questions have
//! an answer, whatever the answers are.

use streamgate_reports::{Level, Observation, Outcome};
use streamgate_workloads::{
    Workload,
    conformance::{TOPICS, Topic},
    journal::Signature,
};

use crate::{
    cell::{Case, CellRun, Control, Needs, Work},
    error::Result,
    judge::Judgement,
    launch::{JobSpec, ProcessEnd},
    options::RunOptions,
};

pub fn cases(_: &RunOptions) -> Vec<Case> {
    let case = |topic: &'static Topic| Case {
        name: topic.name.into(),
        description: topic.description.into(),
        needs: Needs::RUNTIME_ONLY,
        level: Some(Level::Promised),
        control: Control::NotNeeded,
        work: Work::jobs(move |run| ask_all(topic, run)),
    };
    TOPICS.iter().map(case).collect()
}

/// Each question has a process of its own, since the answer may be a crash.
fn ask_all(topic: &Topic, run: &mut CellRun<'_>) -> Result<Judgement> {
    let (runner, mut last) = (run.runner, Judgement::default());
    let platform = runner.stack.platform;
    for &(question, wording) in topic.questions {
        // The questions misuse handles on purpose, so they get no sanitizer and leave no core dump.
        let (judgement, finished) = runner.run(&JobSpec {
            swap: runner.swap().without_library(),
            core_dumps: false,
            sanitizer: None,
            ..runner.job(Workload::Ask(question), 0, run.folder)
        })?;
        let answer = match (judgement.answer.clone(), finished.processes[0].end) {
            (Some(answer), _) if judgement.is_pass() => answer,
            (None, ProcessEnd::Signalled(signal))
                if judgement.signature == Some(Signature::StaleStream.into()) =>
            {
                signal.to_string()
            }
            _ => return Ok(judgement),
        };
        let version = platform.loaded.runtime_version.as_deref().unwrap_or_default();
        let defined = question.is_defined(platform.runtime.api(), version);
        run.cell.observations.push(Observation { question: wording.into(), answer, defined });
        last = judgement;
    }
    let detail = "every question was answered".into();
    Ok(Judgement { outcome: Outcome::Pass, signature: None, detail, ..last })
}
