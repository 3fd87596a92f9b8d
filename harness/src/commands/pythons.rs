//! `--python` as an axis of a sweep. Only the cases that run PyTorch run once for each value.

use crate::{
    cell::Selected,
    error::{Error, Result},
    options::{Named, RunOptions, RunRequest},
    stack::{Client, check_names},
};

/// The options of some cells, and their Python's part in their stack's name.
pub struct PythonChoice {
    pub options: RunOptions,
    pub name: Option<String>,
}

pub struct PythonAxis {
    /// For every cell that the axis does not multiply.
    common: [PythonChoice; 1],
    /// Empty unless there are several Pythons.
    each: Vec<PythonChoice>,
}

pub fn uses_python(selected: &Selected) -> bool {
    selected.case.needs.client == Client::PyTorch
}

impl PythonAxis {
    pub fn new(request: &RunRequest) -> Result<Self> {
        let common = |name| [PythonChoice { options: request.options.clone(), name }];
        if let [] | [_] = &request.pythons[..] {
            let name = request.pythons.first().and_then(|python| python.typed.name.clone());
            return Ok(Self { common: common(name), each: Vec::new() });
        }
        if !request.is_sweep {
            return Err(Error::Usage("`run` takes one --python; use `sweep` for several".into()));
        }
        let typed: Vec<Named> = request.pythons.iter().map(|python| python.typed.clone()).collect();
        check_names("--python", &typed)?;
        let mut each: Vec<PythonChoice> = Vec::new();
        for python in &request.pythons {
            let name = Some(python.typed.shown().to_owned());
            if each.iter().all(|earlier| earlier.name != name) {
                let (python, python_name) = (Some(python.program.clone()), name.clone());
                let options = RunOptions { python, python_name, ..request.options.clone() };
                each.push(PythonChoice { options, name });
            }
        }
        Ok(Self { common: common(None), each })
    }

    /// One choice for each cell that the case has on a runtime and a library.
    pub fn choices(&self, selected: &Selected) -> &[PythonChoice] {
        if uses_python(selected) && !self.each.is_empty() { &self.each } else { &self.common }
    }

    /// Says so if there are several Pythons, and no case would run them.
    pub fn note(&self, selection: &[Selected]) -> Option<&'static str> {
        (!self.each.is_empty() && !selection.iter().any(uses_python))
            .then_some("No Python was compared: only the torch-* cases use --python.")
    }
}
