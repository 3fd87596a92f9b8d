//! `command`: a user's own program as a case, judged by its exit status.

use streamgate_reports::Level;
use streamgate_workloads::Workload;

use crate::{
    cell::{Case, Control, Layout, LibraryUse, Needs, Selected, Work},
    error::Result,
    input,
    spec::CaseSpec,
    stack::Client,
};

/// `words` are the program and its arguments.
pub fn select(words: &[String]) -> Result<Selected> {
    input::program(&words[0])?;
    Ok(define(words, None, Control::NotNeeded))
}

/// The case of a command whose program need not exist yet.
pub fn define(words: &[String], name: Option<&str>, control: Control) -> Selected {
    let spec = CaseSpec::Command { words: words.into(), name: name.map(Into::into) };
    let workload = Workload::Command(words.into());
    let case = Case {
        name: spec.name().into(),
        description: "A program of your own".into(),
        needs: Needs {
            layout: Layout::ONE_RANK,
            client: Client::Program,
            library: LibraryUse::Collectives,
        },
        level: Some(Level::Promised),
        control,
        work: Work::jobs(move |run| {
            let mut judgement =
                run.runner.judge(&run.runner.job(workload.clone(), 0, run.folder))?;
            if judgement.is_pass() {
                judgement.detail = "the command exited with status 0".into();
            }
            Ok(judgement)
        }),
    };
    Selected { case, spec, required: true }
}
