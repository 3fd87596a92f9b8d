//! Converts a judgement into the stored form of a cell.

use streamgate_reports::{self as reports, Cell};
use streamgate_workloads::identity::Loaded;

use crate::{
    judge::Judgement,
    stack::{Platform, is_stand_in},
};

/// Writes the outcome and the evidence into `cell`, whose `ranks` must be set.
pub fn record_judgement(cell: &mut Cell, judgement: &Judgement, platform: &Platform<'_>) {
    cell.outcome = judgement.outcome;
    cell.signature = judgement.signature.map(|signature| signature.to_string());
    cell.detail =
        if judgement.is_pass() { pass_detail(judgement) } else { judgement.detail.clone() };
    cell.notes.clone_from(&judgement.notes);
    cell.sanitizer = judgement.sanitizer.as_ref().map(|report| report.stored.clone());
    cell.data_unchecked = judgement.data_unchecked;
    cell.kernels = judgement.kernels;
    // If no rank ran long enough to report its evidence, the probe's evidence is used.
    cell.evidence = judgement.evidence.or(platform.evidence);
    cell.devices = platform.loaded.devices.iter().take(cell.ranks as usize).cloned().collect();
    // A comparison has put its baseline's libraries there already.
    cell.libraries.splice(..0, judgement.loaded.iter().flat_map(libraries));
}

fn pass_detail(judgement: &Judgement) -> String {
    let what = match &*judgement.detail {
        "" if judgement.data_unchecked => "no defect showed, but the data was not checked",
        "" => "every check held",
        own => own,
    };
    let is_guarded =
        judgement.sanitizer.as_ref().is_some_and(|report| report.stored.kept_alive > 0);
    let guard = if is_guarded { ", under the guard" } else { "" };
    format!("every rank ran the intended libraries, and {what}{guard}")
}

pub fn libraries(loaded: &Loaded) -> Vec<reports::Library> {
    let roles = [
        ("runtime", &loaded.runtime, &loaded.runtime_version),
        ("collectives", &loaded.collectives, &loaded.collectives_version),
    ];
    let all = roles.into_iter().flat_map(|(role, bindings, version)| {
        bindings.iter().map(move |binding| reports::Library {
            role: role.into(),
            path: binding.path.to_string_lossy().into(),
            sha256: binding.sha256.clone(),
            version: version.clone(),
            stand_in: is_stand_in(&binding.path),
        })
    });
    all.collect()
}
