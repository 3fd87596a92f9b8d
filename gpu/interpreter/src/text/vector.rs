//! Writes vector ALU instructions.

use super::operands::{line, operand, scalar};
use crate::{
    instruction::{Dpp, Select, Source, Unused, Vector, VectorEncoding},
    opcodes::vector::{Form, VOP2, VOP3_ONLY},
    operand::{Operand, Type},
};

fn source(vector: &Vector, source: &Source) -> String {
    let mut text = operand(source.operand, source.kind, source.words);
    if source.sign_extend {
        text = format!("sext({text})");
    }
    if source.absolute {
        text = format!("|{text}|");
    }
    match source.operand {
        _ if !source.negate[0] || matches!(vector.op.form, Form::Packed | Form::PackedMove) => text,
        Operand::Constant { .. } if !source.absolute => format!("neg({text})"),
        _ => format!("-{text}"),
    }
}

/// Writes a modifier that has a bit for each operand, unless all have their usual value.
fn bits(name: &str, bits: impl IntoIterator<Item = bool>, usual: bool) -> Option<String> {
    let bits: Vec<_> = bits.into_iter().collect();
    let digits: Vec<_> = bits.iter().map(|&bit| if bit { "1" } else { "0" }).collect();
    bits.contains(&!usual).then(|| format!("{name}:[{}]", digits.join(",")))
}

fn select(name: &str, select: Select) -> String {
    match select {
        Select::Byte(index) => format!("{name}_sel:BYTE_{index}"),
        Select::Half(index) => format!("{name}_sel:WORD_{index}"),
        Select::Whole | Select::SecondWord => format!("{name}_sel:DWORD"),
    }
}

fn dpp(Dpp { control, reads_zero, row_mask, bank_mask }: Dpp) -> String {
    let (count, quad) = (control & 15, |place: u16| control >> (2 * place) & 3);
    let control = match control {
        ..0x100 => format!("quad_perm:[{},{},{},{}]", quad(0), quad(1), quad(2), quad(3)),
        0x100..0x130 => {
            format!("row_{}:{count}", ["shl", "shr", "ror"][usize::from(control >> 4 & 3)])
        }
        0x130..0x140 => format!("wave_{}:1", ["shl", "rol", "shr", "ror"][usize::from(count / 4)]),
        0x140..0x150 => {
            format!(
                "row_{}",
                ["mirror", "half_mirror", "bcast:15", "bcast:31"][usize::from(count & 3)]
            )
        }
        _ => format!("row_newbcast:{count}"),
    };
    let bound = if reads_zero { " bound_ctrl:1" } else { "" };
    format!("{control} row_mask:{row_mask:#x} bank_mask:{bank_mask:#x}{bound}")
}

/// The modifiers that say which half of each operand is used.
fn halves(vector: &Vector, sources: &[Source]) -> Vec<Option<String>> {
    let upper =
        |element: usize| sources.iter().map(move |one| one.select[element] != Select::Whole);
    let negated = |element: usize| sources.iter().map(move |one| one.negate[element]);
    match vector.op.form {
        Form::Packed | Form::PackedMove => vec![
            bits("op_sel", upper(0), false),
            bits("op_sel_hi", upper(1), true),
            bits("neg_lo", negated(0), false),
            bits("neg_hi", negated(1), false),
        ],
        Form::Mixed(_) => vec![
            bits("op_sel", upper(0), false),
            bits("op_sel_hi", sources.iter().map(|one| one.kind == Type::Float16), false),
        ],
        Form::Halves | Form::TruthTable => {
            vec![bits("op_sel", upper(0).chain([vector.select == Select::Half(1)]), false)]
        }
        _ => vec![],
    }
}

fn modifiers(vector: &Vector, sources: &[Source]) -> Vec<String> {
    let mut all = Vec::new();
    if let (Form::TruthTable, Operand::Constant { bits: table @ 1.., .. }) =
        (vector.op.form, vector.sources[3].operand)
    {
        all.push(if table <= 10 {
            format!("bitop3:{table}")
        } else {
            format!("bitop3:{table:#x}")
        });
    }
    all.extend(halves(vector, sources).into_iter().flatten());
    all.extend(vector.clamp.then(|| "clamp".into()));
    all.extend(
        [None, Some("mul:2"), Some("mul:4"), Some("div:2")][usize::from(vector.scale)]
            .map(Into::into),
    );
    match vector.encoding {
        VectorEncoding::Dpp(control) => all.push(dpp(control)),
        VectorEncoding::Sdwa => {
            if vector.op.number >= VOP2 && !vector.op.converts_float8() {
                let unused = match vector.unused {
                    Unused::Zero => "PAD",
                    Unused::SignExtend => "SEXT",
                    Unused::Preserve => "PRESERVE",
                };
                all.extend([select("dst", vector.select), format!("dst_unused:UNUSED_{unused}")]);
            }
            all.extend(
                sources.iter().zip(["src0", "src1"]).map(|(one, name)| select(name, one.select[0])),
            );
        }
        _ => {}
    }
    all
}

pub fn text(vector: &Vector) -> String {
    let op = vector.op;
    let has_one_encoding = op.number >= VOP3_ONLY
        || op.form.crosses_lanes()
        || matches!(op.form, Form::Literal(_) | Form::Accumulators(..));
    let suffix = match vector.encoding {
        VectorEncoding::Sdwa => "_sdwa",
        VectorEncoding::Dpp(_) => "_dpp",
        _ if has_one_encoding => "",
        VectorEncoding::Short => "_e32",
        _ => "_e64",
    };
    let sources = &vector.sources[..vector.explicit_sources()];
    let mut operands = Vec::new();
    if vector.destination != Operand::None {
        operands.push(operand(vector.destination, Type::Int32, vector.result_words()));
    }
    operands.extend(vector.flag.map(|pair| scalar(pair, 2)));
    operands.extend(sources.iter().enumerate().map(|(index, one)| match one.operand {
        Operand::Constant { bits, .. } if op.form == Form::Literal(index) => format!("{bits:#x}"),
        _ => source(vector, one),
    }));
    line(&format!("{}{suffix}", op.name), &operands, &modifiers(vector, sources))
}
