//! What a case works with while one of its cells runs.

use std::path::{Path, PathBuf};

use streamgate_reports::Cell;

use super::{control::Control, runner::JobRunner};
use crate::{
    error::Result, judge::Judgement, result_folder::ResultFolder, spec::CellSpec, stack::Stack,
};

pub struct CellRun<'a> {
    pub runner: JobRunner<'a>,
    /// For `bench`: the stack to compare with.
    pub baseline: Option<Stack<'a>>,
    /// The cell's own folder in the results.
    pub folder: &'a Path,
    /// The cell so far. The case adds its measurements, such as rows or latency.
    pub cell: Cell,
    /// The cell and the judgement of a control that the case made from its own records.
    pub own_control: Option<(Cell, Judgement)>,
    pub(super) control: Control,
    pub(super) control_spec: &'a CellSpec,
    pub(super) results: &'a mut ResultFolder,
}

impl CellRun<'_> {
    /// Makes an empty cell and its folder, for [`CellRun::own_control`].
    pub fn new_control(&mut self) -> Result<(Cell, PathBuf)> {
        let (id, folder) = self.results.add_cell(&self.control_spec.id_parts())?;
        Ok((Cell { id, as_expected: Some(false), ..Cell::default() }, folder))
    }
}
