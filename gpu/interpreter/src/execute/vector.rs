//! Runs vector ALU instructions.

use super::{cross_lane, modifiers};
use crate::{
    instruction::{Select, Source, Vector, VectorEncoding},
    lanes::{LANES, Row},
    math::float::flush_subnormal,
    opcodes::vector::Form,
    operand::{EXEC, LANE_NUMBERS, M0, Operand, Type},
    stop::Cause,
    wave::{MODE_F32_SUBNORMALS, MODE_INDEXING, TEMPORARY, Wave},
};

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn run(wave: &mut Wave, vector: &Vector) -> Result<(), Cause> {
    if !vector.is_simple || wave.has_unusual_mode() {
        return run_with_modifiers(wave, vector);
    }
    let mut rows = [TEMPORARY; 4];
    for (slot, source) in vector.sources().iter().enumerate() {
        rows[slot % 4] = match source.operand {
            Operand::Vector(row) => row.into(),
            _ => locate(wave, source, slot),
        };
    }
    compute(wave, vector, rows);
    write(wave, vector, vector.computation.result.map_or(0, Type::words), wave.exec());
    Ok(())
}

/// Returns the first row that holds a source. A scalar is copied to every lane of a temporary row.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn locate(wave: &mut Wave, source: &Source, slot: usize) -> usize {
    if let Operand::Vector(row) = source.operand {
        return row.into();
    }
    let (value, row) = (wave.uniform(source.operand), TEMPORARY + 2 * (slot % 4));
    if source.kind == Type::Mask {
        wave.rows[row].set_signs(value);
        return row;
    }
    wave.rows[row] = Row([value as u32; LANES]);
    if source.words == 2 {
        wave.rows[row + 1] = Row([(value >> 32) as u32; LANES]);
    }
    row
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn compute(wave: &mut Wave, vector: &Vector, [a, b, c, d]: [usize; 4]) {
    #[inline(always)]
    fn pair(rows: &[Row], first: usize) -> &[Row; 2] {
        rows[first..].first_chunk().expect("temporary rows follow every register")
    }
    let rows = &wave.rows[..];
    let sources = [pair(rows, a), pair(rows, b), pair(rows, c), pair(rows, d)];
    // SAFETY: this function has the CPU features that a computation needs.
    unsafe { (vector.computation.run)(&sources, &mut wave.results) }
}

/// Writes the results of `lanes` to the destination and the flag.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn write(wave: &mut Wave, vector: &Vector, words: u8, lanes: u64) {
    if let Operand::Vector(row) = vector.destination {
        wave.rows[usize::from(row)].blend(&wave.results.value[0], lanes);
        if words == 2 {
            wave.rows[usize::from(row) + 1].blend(&wave.results.value[1], lanes);
        }
    }
    if let Some(pair) = vector.flag {
        let mask = wave.results.flag.signs() & lanes;
        wave.set_pair(pair, mask);
        if vector.op.form == Form::WritesExec {
            wave.set_pair(EXEC, mask);
        }
    }
}

/// Adds the index in M0 to the registers that M0 selects.
fn indexed(mut vector: Vector, m0: u32) -> Result<Vector, Cause> {
    let [a, b, c, _] = &mut vector.sources;
    let operands = [&mut a.operand, &mut b.operand, &mut c.operand, &mut vector.destination];
    for (operand, bit) in operands.into_iter().zip(12..) {
        if let (Operand::Vector(row), 1) = (operand, m0 >> bit & 1) {
            *row += m0 as u16 & 0xff;
            if *row + 2 > LANE_NUMBERS {
                return Err(Cause::BadRegister);
            }
        }
    }
    Ok(vector)
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
fn run_with_modifiers(wave: &mut Wave, vector: &Vector) -> Result<(), Cause> {
    let moved;
    let vector = if wave.mode & MODE_INDEXING == 0 {
        vector
    } else {
        moved = indexed(*vector, wave.scalars[usize::from(M0)])?;
        &moved
    };
    if vector.op.form.crosses_lanes() {
        return cross_lane::run(wave, vector);
    }
    let lanes = if vector.op.form == Form::Packed {
        compute_element(wave, vector, 1);
        let high = wave.results.value[0];
        let lanes = compute_element(wave, vector, 0);
        if vector.result_words() == 2 {
            wave.results.value[1] = high;
        } else {
            for lane in 0..LANES {
                wave.results.value[0][lane] |= high[lane] << 16;
            }
        }
        lanes
    } else {
        compute_element(wave, vector, 0)
    };
    if let (Operand::Vector(row), true) = (vector.destination, vector.select != Select::Whole) {
        modifiers::place(&mut wave.results.value[0], &wave.rows[usize::from(row)], vector);
    }
    write(wave, vector, vector.result_words(), lanes);
    Ok(())
}

/// Computes the low or the high element of the result. Returns the lanes that are to be written.
#[target_feature(enable = "avx2,fma,f16c")]
fn compute_element(wave: &mut Wave, vector: &Vector, element: usize) -> u64 {
    let flushes = wave.mode & MODE_F32_SUBNORMALS != MODE_F32_SUBNORMALS;
    let (mut rows, mut lanes) = ([TEMPORARY; 4], wave.exec());
    for (slot, source) in vector.sources().iter().enumerate() {
        let is_second = source.select[element] == Select::SecondWord;
        let (from, to) =
            (locate(wave, source, slot) + usize::from(is_second), TEMPORARY + 2 * slot);
        let dpp = match vector.encoding {
            VectorEncoding::Dpp(dpp) if slot == 0 => Some(dpp),
            _ => None,
        };
        let flushes = flushes && source.kind == Type::Float32;
        if dpp.is_none() && !flushes && !source.has_modifiers(element) {
            rows[slot] = from;
            continue;
        }
        rows[slot] = to;
        for word in 0..usize::from(source.kind.words()) {
            wave.rows[to + word] = wave.rows[from + word];
            if let Some(dpp) = dpp {
                let exec = wave.exec();
                lanes = cross_lane::apply_dpp(&mut wave.rows[to + word], dpp, exec);
            }
        }
        modifiers::apply_to_source(&mut wave.rows[to..to + 2], source, element);
        if flushes {
            wave.rows[to].update(flush_subnormal);
        }
    }
    compute(wave, vector, rows);
    modifiers::apply_to_result(&mut wave.results.value, vector);
    if flushes && vector.computation.result == Some(Type::Float32) {
        wave.results.value[0].update(flush_subnormal);
    }
    lanes
}
