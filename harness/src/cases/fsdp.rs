//! `fsdp`: sharded training, judged by its gradients and by the rows of its trace.

use streamgate_reports::Level;
use streamgate_trace::Check;
use streamgate_workloads::{Workload, ddp::Shape};

use super::ddp;
use crate::{
    cell::{Case, Control, Needs, Work},
    options::RunOptions,
};

/// The widest that a layer is by default. Each gather is then 4 MiB, which is on RCCL's DDA path.
const WIDTH: usize = 1024;

pub fn cases(options: &RunOptions) -> Vec<Case> {
    vec![Case {
        name: "fsdp".into(),
        description: "Sharded training with all-gather and reduce-scatter: gradients match the host's, and each stream has its row".into(),
        needs: Needs::collectives(ddp::layout(options)),
        level: Some(Level::Promised),
        control: Control::WrongRows(&Check::GROUPING),
        work: Work::jobs(|run| {
            let shape = ddp::shape(&run.runner);
            let shape = if run.runner.options.width.is_some() { shape } else { Shape { width: shape.width.min(WIDTH), ..shape } };
            // Each layer is gathered twice in a step, and its gradient is scattered once.
            let job = run.runner.job(Workload::Fsdp(shape), 3 * shape.reduced_bytes(), run.folder);
            run.judge_with_rows(&job)
        }),
    }]
}
