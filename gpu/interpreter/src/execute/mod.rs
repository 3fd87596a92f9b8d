//! Runs one wave for one turn.

mod cross_lane;
mod memory;
mod modifiers;
mod quads;
mod scalar;
mod scratch;
mod transfer;
mod vector;

use self::scalar::Flow;
use crate::{
    address_space::AddressSpace, code::Code, instruction::Action, polling::Wait, stop::Stop, text,
    wave::Wave,
};

/// Runs a wave until it ends, reaches a barrier, has polled once, or has run about `limit`
/// instructions. Returns how many it ran.
#[target_feature(enable = "avx2,fma,f16c")]
pub fn turn(
    wave: &mut Wave,
    code: &mut Code,
    memory: &mut AddressSpace<'_>,
    limit: usize,
) -> Result<usize, Stop> {
    let (chip, mut count) = (code.chip, 0);
    'blocks: while count < limit {
        let block = code.block(wave.pc, memory)?;
        count += 1;
        for instruction in &block.instructions {
            count += 1;
            let outcome = match &instruction.action {
                Action::Vector(vector) => vector::run(wave, vector),
                Action::Memory(access) => memory::run(wave, memory, access, instruction.address),
                Action::ScalarMemory(access) => {
                    scalar::access(wave, memory, access, instruction.address)
                }
                Action::Scalar(scalar) => {
                    match scalar::run(wave, memory.device, scalar, instruction) {
                        Ok(Flow::Next) => Ok(()),
                        Ok(Flow::Jump(target)) => {
                            wave.pc = target;
                            if target <= instruction.address && wave.polling.wait != Wait::Nothing {
                                return Ok(count);
                            }
                            continue 'blocks;
                        }
                        Ok(Flow::Suspend(state)) => {
                            (wave.pc, wave.state) = (instruction.next(), state);
                            wave.polling.has_progressed = true;
                            return Ok(count);
                        }
                        Err(cause) => Err(cause),
                    }
                }
            };
            if let Err(cause) = outcome {
                let pc = instruction.address;
                return Err(Stop { cause, instruction: text::instruction(chip, instruction), pc });
            }
        }
        wave.pc = block.end;
    }
    wave.polling.has_progressed = true;
    Ok(count)
}
