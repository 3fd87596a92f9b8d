//! Moves data between registers and a wave's scratch memory.

use super::transfer::Transfer;
use crate::{
    device::SCRATCH_APERTURE,
    lanes::{Active, LANES, Row},
    stop::Cause,
    wave::Wave,
};

/// Each of `lanes`, of which there is at least one, accesses `bytes` at `origin` plus its offset.
#[target_feature(enable = "avx2,fma,f16c")]
pub fn run(
    wave: &mut Wave,
    transfer: Transfer,
    origin: u32,
    offsets: &Row,
    lanes: u64,
    bytes: usize,
) -> Result<(), Cause> {
    let size = 4 * wave.scratch.len();
    let start_of = |lane: usize| {
        let start = origin.wrapping_add(offsets[lane % LANES]);
        if start as usize + bytes <= size {
            Ok(start as usize)
        } else {
            Err(Cause::BeyondScratch(start))
        }
    };
    let first = lanes.trailing_zeros() as usize % LANES;
    let start = start_of(first)?;
    let (row, is_load) = match transfer {
        Transfer::Load(row) => (row, true),
        Transfer::Store(row) => (row, false),
        Transfer::Atomic { .. } => return Err(Cause::BadAtomic(SCRATCH_APERTURE + start as u64)),
    };
    let registers = &mut wave.rows[row..row + bytes.div_ceil(4)];
    let is_uniform = lanes & !offsets.between(offsets[first], offsets[first]) == 0;
    if is_uniform && (start | bytes).is_multiple_of(4) {
        for (register, memory) in registers.iter_mut().zip(&mut wave.scratch[start / 4..]) {
            if is_load { register.blend(memory, lanes) } else { memory.blend(register, lanes) }
        }
        return Ok(());
    }
    for lane in Active(lanes) {
        let start = start_of(lane)?;
        if is_load && bytes < 4 {
            registers[0][lane] = 0;
        }
        let (step, mask) =
            if (start | bytes).is_multiple_of(4) { (4, u32::MAX) } else { (1, 0xff) };
        for byte in (0..bytes).step_by(step) {
            let register = (&mut registers[byte / 4][lane], byte % 4 * 8);
            let memory = (&mut wave.scratch[(start + byte) / 4][lane], (start + byte) % 4 * 8);
            let ((to, to_shift), (from, from_shift)) =
                if is_load { (register, memory) } else { (memory, register) };
            *to = *to & !(mask << to_shift) | (*from >> from_shift & mask) << to_shift;
        }
    }
    Ok(())
}
