//! `torch-ddp` and `torch-streams`: real PyTorch, whose own profiler is what is judged.

use std::path::Path;

use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::{TorchCase, Workload};

use super::Trial;
use crate::{
    error::Result,
    input,
    judge::{Judgement, Problem},
    launch::Launch,
    output::Output,
};

/// What a cell says of a part of its stack that was PyTorch's choice.
const OWN: &str = "pytorch";

impl Trial<'_> {
    /// PyTorch brings its own libraries, and keeps all that the user did not name.
    pub(super) fn torch(
        &self,
        case: TorchCase,
        folder: &Path,
        cell: &mut Cell,
        output: &mut Output,
    ) -> Result<(Judgement, Option<Cell>)> {
        let skip = |reason: &str| Ok((Problem::Skip(reason.into()).into(), None));
        let library =
            Some(self.library).filter(|_| !self.place.rccl.is_empty() && case == TorchCase::Ddp);
        if !self.platform.is_hardware() {
            return skip("PyTorch needs a real GPU");
        }
        if library.is_some_and(|library| library.variant.is_some()) {
            return skip("a reference variant has too little of nccl.h for PyTorch");
        }
        let Some(python) = self.tuning.python.clone().or_else(|| input::program("python3").ok())
        else {
            return skip("there is no python3; name one that has PyTorch with --python");
        };
        let holds_runtime = !self.place.rocm.is_empty() || self.place.discover.is_some();
        let shape = self.tuning.shape(true);
        let usual = self.plan(Workload::Torch(case, shape), shape.reduced_bytes(), folder);
        let (judgement, mut control) = self.rows(
            &Launch { library, holds_runtime, python: Some(&python), ..usual },
            cell,
            output,
        )?;
        for cell in
            [cell].into_iter().chain(&mut control).filter(|_| judgement.outcome != Outcome::Skip)
        {
            if self.place.rccl.is_empty() {
                cell.rccl = OWN.into();
            }
            if !holds_runtime && self.platform.runtime.is_tree {
                cell.runtime = OWN.into();
            }
        }
        Ok((judgement, control))
    }
}
