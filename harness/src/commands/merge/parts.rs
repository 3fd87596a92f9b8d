//! The input and the output of a merge.

use std::path::PathBuf;

use streamgate_reports::{Cell, Results, gate::Ruling};

/// One of the folders to merge.
pub struct Part {
    pub folder: PathBuf,
    pub results: Results,
}

/// The merged run, before its cells have their ids in the new folder.
pub struct Merged {
    /// Everything but the cells and the rulings.
    pub results: Results,
    /// Each cell, with the index of its part. A `control_id` is still an id of that part.
    pub cells: Vec<(usize, Cell)>,
    /// Controls that are left out because another part has the same: the part, the control's id
    /// there, and the index in `cells` of the one that is kept.
    pub replaced: Vec<(usize, String, usize)>,
    pub rulings: Vec<Ruling>,
}

impl Part {
    pub fn name(&self) -> std::path::Display<'_> {
        self.folder.display()
    }

    /// Gives each cell the folder that its run started in, from which `replay` resolves its paths.
    pub fn save_folder_in_cells(&mut self) {
        let Results { cells, folder, .. } = &mut self.results;
        for spec in cells.iter_mut().filter_map(|cell| cell.spec.as_mut()?.as_object_mut()) {
            spec.entry("folder").or_insert(folder.as_str().into());
        }
    }

    pub fn rulings(&self) -> impl Iterator<Item = &Ruling> {
        self.results.gate.iter().flat_map(|gate| &gate.rulings).chain(&self.results.rulings)
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Cell> {
        self.results.cells.iter().filter(|cell| !cell.control)
    }
}
