//! Applies the modifiers of a vector instruction's sources and result.

use crate::{
    instruction::{Source, Unused, Vector},
    lanes::{LANES, Row},
    math::{bits::join, float::clamp_to_unit},
    operand::Type,
};

/// Selects a part of a source, changes its sign, and widens an f16.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn apply_to_source(rows: &mut [Row], source: &Source, element: usize) {
    let (offset, width) = source.select[element].bits();
    let (above, unused) = (32 - width - offset, 32 - width);
    match (width, source.sign_extend) {
        (32, _) => {}
        (_, true) => rows[0].update(|word| ((word << above) as i32 >> unused) as u32),
        (_, false) => rows[0].update(|word| word << above >> unused),
    }
    if source.absolute || source.negate[element] {
        let sign: u32 = if source.kind.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let kept = if source.absolute { !sign } else { u32::MAX };
        let flipped = if source.negate[element] { sign } else { 0 };
        rows[usize::from(source.kind.words()) - 1].update(|word| word & kept ^ flipped);
    }
    if source.kind == Type::Float16 {
        rows[0].widen_halves();
    }
}

/// Scales and clamps a floating-point result, and rounds an f16.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn apply_to_result([low, high]: &mut [Row; 2], vector: &Vector) {
    let Some(kind) = vector.computation.result.filter(|kind| kind.is_float()) else { return };
    if vector.clamp || vector.scale != 0 {
        let factor = [1.0, 2.0, 4.0, 0.5][usize::from(vector.scale)];
        let change =
            |value: f64| if vector.clamp { clamp_to_unit(value * factor) } else { value * factor };
        if kind == Type::Float64 {
            for lane in 0..LANES {
                let bits = change(f64::from_bits(join(low[lane], high[lane]))).to_bits();
                (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
            }
        } else {
            low.update(|word| (change(f32::from_bits(word).into()) as f32).to_bits());
        }
    }
    if kind == Type::Float16 {
        low.narrow_to_halves();
    }
}

/// Moves a result to the selected part of a word, and fills the rest.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn place(result: &mut Row, old: &Row, vector: &Vector) {
    let (offset, width) = vector.select.bits();
    let (unused, field) = (32 - width, u32::MAX >> (32 - width) << offset);
    match vector.unused {
        Unused::Zero => result.update(|word| word << offset & field),
        Unused::SignExtend => {
            result.update(|word| (((word << unused) as i32 >> unused) as u32) << offset)
        }
        Unused::Preserve => {
            for lane in 0..LANES {
                result[lane] = result[lane] << offset & field | old[lane] & !field;
            }
        }
    }
}
