//! Writes operands as LLVM's disassembler does.

use crate::operand::{
    EXEC, FIRST_ACCUMULATOR, FIRST_APERTURE, FIRST_FLOAT, LITERAL, M0, Operand, Type, VCC, VCCZ,
};

const FLOATS: [&str; 9] =
    ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
const APERTURES: [&str; 4] =
    ["src_shared_base", "src_shared_limit", "src_private_base", "src_private_limit"];
const FIRST_TRAP_REGISTER: u8 = 108;

fn range(prefix: &str, first: u16, words: u8) -> String {
    match words {
        1 => format!("{prefix}{first}"),
        _ => format!("{prefix}[{first}:{}]", first + u16::from(words) - 1),
    }
}

pub fn vector(row: u16, words: u8) -> String {
    match row.checked_sub(FIRST_ACCUMULATOR) {
        Some(number) => range("a", number, words),
        None => range("v", row, words),
    }
}

pub fn scalar(number: u8, words: u8) -> String {
    let pair = match number & !1 {
        102 => "flat_scratch",
        104 => "xnack_mask",
        VCC => "vcc",
        EXEC => "exec",
        M0 => return if number == M0 { "m0" } else { "null" }.into(),
        FIRST_TRAP_REGISTER.. => {
            return range("ttmp", (number - FIRST_TRAP_REGISTER).into(), words);
        }
        _ => return range("s", number.into(), words),
    };
    format!("{pair}{}", if words > 1 { "" } else { ["_lo", "_hi"][usize::from(number & 1)] })
}

pub fn signed_hex(value: i32) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

pub fn operand(operand: Operand, kind: Type, words: u8) -> String {
    match operand {
        Operand::None => "off".into(),
        Operand::Scalar(number) => scalar(number, words),
        Operand::Vector(row) => vector(row, words),
        Operand::Condition(code) => {
            ["src_vccz", "src_execz", "src_scc"][usize::from(code - VCCZ)].into()
        }
        Operand::Constant { code: LITERAL, bits } => match kind {
            Type::Float64 => format!("{:#x}", bits >> 32),
            Type::Float16 | Type::Int16 => format!("{:#x}", bits as u16),
            // A linker can leave a literal with a value that has an inline constant.
            _ if kind.words() == 1 && (-16..=64).contains(&(bits as i32)) => {
                format!("lit({:#x})", bits as u32)
            }
            _ => format!("{:#x}", bits as u32),
        },
        Operand::Constant { code: 248, .. } if kind.words() == 2 => "0.15915494309189532".into(),
        Operand::Constant { code: code @ FIRST_FLOAT.., .. } => {
            FLOATS[usize::from(code - FIRST_FLOAT)].into()
        }
        Operand::Constant { code: code @ FIRST_APERTURE.., .. } => {
            APERTURES[usize::from(code - FIRST_APERTURE)].into()
        }
        Operand::Constant { bits, .. } => (bits as i64).to_string(),
    }
}

/// Joins an instruction's name, its operands and its modifiers.
pub fn line(name: &str, operands: &[String], modifiers: &[String]) -> String {
    let parts = [name.into(), operands.join(", "), modifiers.join(" ")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
