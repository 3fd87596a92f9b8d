//! `streamgate list`.

use std::process::ExitCode;

use streamgate_ordering::Variant;

use crate::{
    cases::{self, Case},
    cli::Tuning,
    progress,
};

fn control(case: &Case) -> String {
    match case.least_scenario().and_then(|scenario| scenario.control.as_ref()) {
        Some(control) => {
            let unless = if control.unless_destroy_blocks {
                ", unless destroy is seen to block"
            } else {
                ""
            };
            format!("ref:{} fails with {}{unless}", control.variant, control.signature)
        }
        None if matches!(
            case,
            Case::Ddp | Case::Rows(_) | Case::BackendParity | Case::Torch(_)
        ) =>
        {
            "the same records, put on wrong rows, fail a row check".into()
        }
        None => "none, since it reports and does not judge".into(),
    }
}

pub fn list() -> ExitCode {
    let mut text = String::from("Cases:\n");
    for case in cases::catalogue() {
        text += &format!(
            "  {}\n      {}\n      Level: {}\n      Control: {}\n",
            case.name(),
            case.description(),
            case.level(&Tuning::default()).expect("every built-in case has a level"),
            control(&case)
        );
    }
    text += "\nReference variants, for --rccl:\n";
    for variant in Variant::ALL {
        text += &format!("  ref:{:<18}{}\n", variant.name(), variant.summary());
    }
    progress::print(&text);
    ExitCode::SUCCESS
}
