//! `streamgate list`.

use std::process::ExitCode;

use streamgate_ordering::Variant;

use crate::{cases, cell::Case, progress};

pub fn list() -> ExitCode {
    let mut text = String::from("Cases:\n");
    for Case { name, description, level, control, .. } in cases::built_in(&Default::default()) {
        let level = level.expect("every built-in case has a level");
        text += &format!(
            "  {name}\n      {description}\n      Level: {level}\n      Control: {control}\n"
        );
    }
    text += "\nReference variants, for --rccl:\n";
    for variant in Variant::ALL {
        text += &format!("  ref:{:<18}{}\n", variant.name(), variant.summary());
    }
    progress::print(&text);
    ExitCode::SUCCESS
}
