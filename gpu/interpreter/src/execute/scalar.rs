//! Runs scalar instructions.

use std::sync::atomic::{Ordering, fence};

use crate::{
    address_space::AddressSpace,
    device::{Device, LDS_APERTURE, SCRATCH_APERTURE},
    instruction::{Instruction, Scalar, ScalarMemory},
    opcodes::{
        memory::Access,
        scalar::{Condition, Effect},
    },
    operand::{EXEC, M0, Operand, VCC},
    polling::Wait,
    stop::Cause,
    wave::{MODE_INDEXING, MODE_ROUNDING, State, Wave},
};

/// The shader's clock runs at 2.1 GHz, which is this many times the rate of the constant clock.
const CYCLES_PER_TICK: u64 = 21;
const MESSAGE_INTERRUPT: u64 = 1;
/// The trap of `__builtin_debugtrap`, which does nothing without a debugger.
const DEBUG_TRAP: u64 = 3;
const REGISTER_MODE: u64 = 1;
const REGISTER_APERTURES: u64 = 15;

pub enum Flow {
    Next,
    Jump(u64),
    Suspend(State),
}

/// The bits that a value of this many words has.
#[inline(always)]
fn mask(words: u8) -> u64 {
    if words == 2 { u64::MAX } else { u32::MAX.into() }
}

#[inline(always)]
pub fn run(
    wave: &mut Wave,
    device: &dyn Device,
    scalar: &Scalar,
    whole: &Instruction,
) -> Result<Flow, Cause> {
    let [words, first_words, second_words] = scalar.op.words;
    let a = wave.uniform(scalar.sources[0]) & mask(first_words);
    let b = wave.uniform(scalar.sources[1]) & mask(second_words);
    let result = match scalar.op.effect {
        Effect::Value(compute) => compute(a, b),
        Effect::Logic(compute) => {
            let result = compute(a, b) & mask(words);
            wave.scc = result != 0;
            result
        }
        Effect::Carry(compute) => {
            let result;
            (result, wave.scc) = compute(a as u32, b as u32, wave.scc);
            result.into()
        }
        Effect::Compare(test) => {
            wave.scc = test(a, b);
            0
        }
        Effect::Select => {
            if wave.scc {
                a
            } else {
                b
            }
        }
        Effect::SaveExec(combine) | Effect::WriteExec(combine) => {
            let (old, new) = (wave.exec(), combine(a, wave.exec()));
            let saves = matches!(scalar.op.effect, Effect::SaveExec(_));
            wave.set_pair(scalar.destination, if saves { old } else { new });
            wave.set_pair(EXEC, new);
            wave.scc = new != 0;
            return Ok(Flow::Next);
        }
        Effect::Branch(condition) => {
            let is_taken = match condition {
                Condition::Always => true,
                Condition::Scc(value) => wave.scc == value,
                Condition::VccIsZero(value) => (wave.pair(VCC) == 0) == value,
                Condition::ExecIsZero(value) => (wave.exec() == 0) == value,
            };
            wave.set_scalar(scalar.destination, words, whole.next());
            let target = whole.next().wrapping_add_signed(4 * i64::from(a as i16));
            return Ok(if is_taken { Flow::Jump(target) } else { Flow::Next });
        }
        Effect::Jump => {
            wave.set_scalar(scalar.destination, words, whole.next());
            return Ok(Flow::Jump(a));
        }
        Effect::GetPc => whole.next(),
        Effect::Barrier => return Ok(Flow::Suspend(State::AtBarrier)),
        Effect::End => return Ok(Flow::Suspend(State::Ended)),
        _ => return run_rare(wave, device, scalar, a, b).map(|()| Flow::Next),
    };
    wave.set_scalar(scalar.destination, words, result);
    Ok(Flow::Next)
}

fn run_rare(
    wave: &mut Wave,
    device: &dyn Device,
    scalar: &Scalar,
    a: u64,
    b: u64,
) -> Result<(), Cause> {
    let (words, m0) = (scalar.op.words[0], wave.scalars[usize::from(M0)]);
    let indexed = |first: u8| match m0.checked_add(first.into()) {
        Some(number) if number <= 128 - u32::from(words) => Ok(number as u8),
        _ => Err(Cause::BadRegister),
    };
    // The immediate of `s_getreg` and `s_setreg` names a register and a field in it.
    let (register, offset) = (a & 63, a >> 6 & 31);
    let field = (u32::MAX >> (31 - (a >> 11 & 31))) << offset;
    match (scalar.op.effect, scalar.sources[0]) {
        (Effect::Sleep, _) => wave.polling.pause(Wait::Wave),
        (Effect::MoveFromIndexed, Operand::Scalar(first)) => {
            wave.set_scalar(scalar.destination, words, wave.pair(indexed(first)?));
        }
        (Effect::MoveToIndexed, _) => wave.set_scalar(indexed(scalar.destination)?, words, a),
        (Effect::IndexingOn, _) => {
            wave.scalars[usize::from(M0)] = m0 & !0xf0ff | a as u32 & 0xff | (b as u32 & 15) << 12;
            wave.mode |= MODE_INDEXING;
        }
        (Effect::IndexingOff, _) => wave.mode &= !MODE_INDEXING,
        // Every wave seems to run in the first slot of the first compute unit.
        (Effect::GetRegister, _) => {
            let value = match register {
                REGISTER_MODE => wave.mode,
                REGISTER_APERTURES => (LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48) as u32,
                _ => 0,
            };
            wave.set_scalar(scalar.destination, 1, ((value & field) >> offset).into());
        }
        (Effect::SetRegister, _) if register == REGISTER_MODE => {
            wave.mode = wave.mode & !field | (b as u32) << offset & field;
            if wave.mode & MODE_ROUNDING != 0 {
                return Err(Cause::Unsupported);
            }
        }
        (Effect::Message, _) if a == MESSAGE_INTERRUPT => device.interrupt(m0 & 0xff_ffff),
        (Effect::Trap, _) if a != DEBUG_TRAP => return Err(Cause::Trap),
        (Effect::Trap | Effect::Nop, _) => {}
        _ => return Err(Cause::Unsupported),
    }
    Ok(())
}

pub fn access(
    wave: &mut Wave,
    memory: &mut AddressSpace<'_>,
    access: &ScalarMemory,
    pc: u64,
) -> Result<(), Cause> {
    match access.op.access {
        Access::Fence => fence(Ordering::SeqCst),
        counter @ (Access::Cycles | Access::Ticks) => {
            let rate = if matches!(counter, Access::Cycles) { CYCLES_PER_TICK } else { 1 };
            wave.set_pair(access.destination, memory.device.ticks().wrapping_mul(rate));
            wave.polling.pause(Wait::Outside);
        }
        _ => {
            let offset =
                access.register_offset.map_or(0, |number| wave.scalars[usize::from(number)]);
            let address = wave.pair(access.base).wrapping_add(offset.into());
            let address = address.wrapping_add_signed(access.offset.unwrap_or(0).into()) & !3;
            let registers = &mut wave.scalars[usize::from(access.destination)..];
            memory.read(address, &mut registers[..access.op.words().into()])?;
            match &mut memory.accesses {
                Some(accesses) if access.is_coherent => accesses.polls = true,
                Some(accesses) => accesses.read.add(address..address + u64::from(access.op.bytes)),
                None => {}
            }
            wave.polling.read(
                pc,
                address,
                if access.is_coherent { Wait::Outside } else { Wait::Nothing },
            );
        }
    }
    Ok(())
}
