//! `ddp`: data-parallel training, judged by its gradients and by the rows of its trace.

use streamgate_reports::Level;
use streamgate_trace::Check;
use streamgate_workloads::{Workload, ddp::Shape};

use crate::{
    cell::{Case, Control, JobRunner, Layout, Needs, Work},
    options::RunOptions,
};

pub fn cases(options: &RunOptions) -> Vec<Case> {
    vec![Case {
        name: "ddp".into(),
        description: "Data-parallel training: gradients match the host's, and the trace has each stream on its row".into(),
        needs: Needs::collectives(layout(options)),
        level: Some(Level::Promised),
        control: Control::WrongRows(&Check::GROUPING),
        work: Work::jobs(|run| {
            let shape = shape(&run.runner);
            let job = run.runner.job(Workload::Ddp(shape), shape.reduced_bytes(), run.folder);
            run.judge_with_rows(&job)
        }),
    }]
}

/// DDP has one process for each rank.
pub fn layout(options: &RunOptions) -> Layout {
    Layout { ranks: options.ranks.unwrap_or(4), gpus_per_process: 1 }
}

/// The size of the model: as the user chose, or else the default for a GPU or for a CPU.
pub fn shape(runner: &JobRunner<'_>) -> Shape {
    let default = if runner.stack.platform.is_hardware() { Shape::FULL } else { Shape::SMALL };
    Shape {
        width: runner.options.width.map_or(default.width, |width| width as usize),
        bucket_bytes: runner.options.bucket.unwrap_or(default.bucket_bytes),
    }
}
