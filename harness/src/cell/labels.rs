//! Which libraries a trial puts under test, and what its cell calls them.

use streamgate_ordering::Variant;
use streamgate_reports::Cell;

use super::Trial;
use crate::{cases::Case, variables};

/// What a cell says of a part of its stack that was PyTorch's choice.
const PYTORCH: &str = "pytorch";

impl Trial<'_> {
    /// Whether the user chose the runtime, so that it replaces a program's own.
    pub(super) fn names_runtime(&self) -> bool {
        !self.place.rocm.is_empty() || self.place.discover.is_some()
    }

    /// Whether the user chose the collective library, so that it replaces a program's own.
    pub(super) fn names_library(&self) -> bool {
        !self.place.rccl.is_empty()
    }

    /// `ref:safe` is named to test the runtime alone. Any other library is named to be tested.
    pub fn tests_named_library(&self) -> bool {
        self.names_library() && self.library.variant != Some(Variant::Safe)
    }

    /// Whether the case runs a collective on the stack's library, and not on a program's own.
    pub fn issues_collectives(&self) -> bool {
        let case = &self.selected.case;
        match (case, case.least_scenario()) {
            (_, Some(scenario)) => {
                scenario.validate(case.layout(self.tuning).0).is_ok_and(|bytes| bytes > 0)
            }
            (Case::Torch(_) | Case::Command(_), _) => case.uses_library() && self.names_library(),
            _ => case.uses_library(),
        }
    }

    /// A cell that has only its case and its stack.
    pub fn labelled(&self) -> Cell {
        let mut cell = self.on_planned_stack();
        if matches!(self.selected.case, Case::Torch(_)) && self.torch_obstacle().is_none() {
            if !self.names_library() {
                cell.rccl = PYTORCH.into();
            }
            if !self.names_runtime() && self.platform.runtime.is_tree {
                cell.runtime = PYTORCH.into();
            }
        }
        cell
    }

    /// The name of the stack that it was planned for.
    pub fn stack(&self) -> String {
        self.on_planned_stack().stack()
    }

    pub(super) fn on_planned_stack(&self) -> Cell {
        Cell {
            case: self.selected.case.name().into(),
            target: self.platform.runtime.target.to_string(),
            runtime: self.platform.runtime.label.clone(),
            rccl: self.library.label.clone(),
            env: variables::redacted(self.platform.env),
            stack_name: self.stack_name.map(Into::into),
            ..Cell::default()
        }
    }
}
