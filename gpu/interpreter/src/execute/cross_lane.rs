//! Runs the instructions that move words between lanes.

use crate::{
    instruction::{Dpp, Memory, Vector},
    lanes::{Active, LANES, Row},
    opcodes::{memory::Access, vector::Form},
    operand::Operand,
    stop::Cause,
    wave::Wave,
};

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn run(wave: &mut Wave, vector: &Vector) -> Result<(), Cause> {
    let (exec, source) = (wave.exec(), vector.sources[0].operand);
    let lane = match vector.op.form {
        Form::ReadFirstLane => exec.trailing_zeros() as usize % LANES,
        _ => wave.uniform(vector.sources[1].operand) as usize % LANES,
    };
    match (vector.op.form, vector.destination, source) {
        (Form::Nop, ..) => {}
        (Form::ReadFirstLane | Form::ReadLane, Operand::Scalar(to), Operand::Vector(from)) => {
            wave.scalars[usize::from(to)] = wave.rows[usize::from(from)][lane];
        }
        (Form::Swap, Operand::Vector(one), Operand::Vector(other)) => {
            let (first, second) = (wave.rows[usize::from(one)], wave.rows[usize::from(other)]);
            wave.rows[usize::from(one)].blend(&second, exec);
            wave.rows[usize::from(other)].blend(&first, exec);
        }
        (Form::WriteLane, Operand::Vector(to), _) => {
            wave.rows[usize::from(to)][lane] = wave.uniform(source) as u32;
        }
        _ => return Err(Cause::Unsupported),
    }
    Ok(())
}

/// Gives each lane the word of the lane that `dpp` selects. Returns the lanes that are to be written.
pub fn apply_dpp(row: &mut Row, dpp: Dpp, exec: u64) -> u64 {
    let (old, mut written) = (*row, 0);
    for lane in Active(exec) {
        let source = dpp.source_lane(lane).flatten().filter(|source| exec >> source & 1 == 1);
        row[lane] = source.map_or(0, |source| old[source]);
        let is_enabled = dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 == 1;
        written |= u64::from(is_enabled && (source.is_some() || dpp.reads_zero)) << lane;
    }
    written
}

/// Runs `ds_swizzle`, `ds_permute` or `ds_bpermute`. A word from an inactive lane reads as zero.
pub fn permute(wave: &mut Wave, access: &Memory) -> Result<(), Cause> {
    let (Some(address), Some(destination)) = (access.address, access.destination) else {
        return Err(Cause::Unsupported);
    };
    let (exec, offset) = (wave.exec(), access.offsets[0] as usize);
    let (addresses, data) = (&wave.rows[usize::from(address)], access.data[0].unwrap_or(address));
    let (data, mut result) = (&wave.rows[usize::from(data)], Row::ZERO);
    for lane in Active(exec) {
        let addressed = (addresses[lane] as usize + offset) / 4 % LANES;
        let (from, to) = match (access.op.access, offset) {
            (Access::Permute, _) => (lane, addressed),
            (Access::BackwardPermute, _) => (addressed, lane),
            // The offset of a swizzle holds masks to AND, OR and XOR with, or else a quad's order.
            (_, ..0x8000) => {
                (lane & 32 | ((lane & offset | offset >> 5) ^ offset >> 10) & 31, lane)
            }
            (_, ..0xc000) => (lane & !3 | offset >> (2 * (lane & 3)) & 3, lane),
            _ => return Err(Cause::Unsupported),
        };
        result[to] = if exec >> from & 1 == 1 { data[from] } else { 0 };
    }
    for lane in Active(exec) {
        wave.rows[usize::from(destination)][lane] = result[lane];
    }
    Ok(())
}
