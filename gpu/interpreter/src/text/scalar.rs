//! Writes scalar ALU and control instructions.

use super::operands::{self, line};
use crate::{
    instruction::{Scalar, ScalarEncoding},
    opcodes::scalar::Effect,
    operand::{Operand, Type},
};

fn immediate(operand: Operand) -> u16 {
    if let Operand::Constant { bits, .. } = operand { bits as u16 } else { 0 }
}

fn hardware_register(field: u16) -> String {
    const NAMES: [&str; 7] =
        ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
    let name = match field & 63 {
        id @ 1..=7 => format!("HW_REG_{}", NAMES[usize::from(id) - 1]),
        15 => "HW_REG_SH_MEM_BASES".into(),
        20 => "HW_REG_XCC_ID".into(),
        id => id.to_string(),
    };
    match (field >> 6 & 31, (field >> 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (offset, width) => format!("hwreg({name}, {offset}, {width})"),
    }
}

/// Lists the counters that are waited for, or all of them if none is.
fn counters(field: u16) -> String {
    let all = [
        ("vmcnt", field & 15 | field >> 14 << 4, 63),
        ("expcnt", field >> 4 & 7, 7),
        ("lgkmcnt", field >> 8 & 15, 15),
    ];
    let waits = all.iter().any(|(_, count, most)| count != most);
    let shown = all.iter().filter(|(_, count, most)| count != most || !waits);
    shown.map(|(name, count, _)| format!("{name}({count})")).collect::<Vec<_>>().join(" ")
}

fn indexed_operands(field: u16) -> String {
    let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().zip(0..);
    let chosen: Vec<_> =
        names.filter(|(_, bit)| field >> bit & 1 == 1).map(|(name, _)| name).collect();
    format!("gpr_idx({})", chosen.join(","))
}

pub fn text(scalar: &Scalar) -> String {
    let (op, field) = (scalar.op, immediate(scalar.sources[0]));
    let register = operands::scalar(scalar.destination, op.words[0].max(1));
    let source = |index: usize| {
        let words = op.words[1 + index];
        let kind = if words == 2 { Type::Unsigned64 } else { Type::Int32 };
        operands::operand(scalar.sources[index], kind, words)
    };
    let operands = match (scalar.encoding, op.effect) {
        (ScalarEncoding::Sopp, _) if op.words[1] == 0 => vec![],
        (ScalarEncoding::Sopp, _) if op.name == "s_waitcnt" => vec![counters(field)],
        (_, Effect::Message) if field == 1 => vec!["sendmsg(MSG_INTERRUPT)".into()],
        (ScalarEncoding::Sopp, Effect::Branch(_)) => vec![field.to_string()],
        (ScalarEncoding::Sopp, _) if field > 64 => vec![format!("{field:#x}")],
        (ScalarEncoding::Sopp, _) => vec![field.to_string()],
        (_, Effect::GetRegister) => vec![register, hardware_register(field)],
        (_, Effect::SetRegister) => match scalar.sources[1] {
            Operand::Constant { bits: value @ ..=64, .. } => {
                vec![hardware_register(field), value.to_string()]
            }
            _ => vec![hardware_register(field), source(1)],
        },
        (_, Effect::IndexingOn) => vec![source(0), indexed_operands(immediate(scalar.sources[1]))],
        (_, Effect::Branch(_)) => vec![register, field.to_string()],
        (ScalarEncoding::Sopk, _) => vec![register, format!("{field:#x}")],
        (encoding, _) => {
            let sources = (0..if encoding == ScalarEncoding::Sop1 { 1 } else { 2 })
                .filter(|index| op.words[1 + index] > 0);
            (op.words[0] > 0).then_some(register).into_iter().chain(sources.map(source)).collect()
        }
    };
    line(op.name, &operands, &[])
}
