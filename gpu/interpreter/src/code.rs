//! Decodes each run of instructions once, and keeps it for later dispatches.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::{
    address_space::AddressSpace,
    chip::Chip,
    decode,
    instruction::{Action, Instruction},
    opcodes::scalar::{Condition, Effect},
    stop::{Cause, Stop},
};

const MOST_BLOCK_WORDS: usize = 96;
/// All blocks are forgotten when there are more than this, which bounds their memory.
const MOST_BLOCKS: usize = 20_000;

/// Instructions that follow each other, up to an unconditional jump. A conditional branch can leave
/// the block early. Instructions with no effect are left out.
pub struct Block {
    pub instructions: Vec<Instruction>,
    /// The address after the last instruction.
    pub end: u64,
    /// The machine code. Another code object can take its address, so each dispatch compares it once.
    words: Vec<u32>,
    compared_in: u64,
}

pub struct Code {
    pub chip: Chip,
    blocks: HashMap<u64, Block>,
    dispatch: u64,
}

impl Code {
    pub fn new(chip: Chip) -> Self {
        Self { chip, blocks: HashMap::default(), dispatch: 0 }
    }

    pub fn begin_dispatch(&mut self) {
        self.dispatch += 1;
        if self.blocks.len() > MOST_BLOCKS {
            self.blocks.clear();
        }
    }

    #[inline]
    pub fn block(&mut self, pc: u64, memory: &mut AddressSpace<'_>) -> Result<&Block, Stop> {
        let block = match self.blocks.entry(pc) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Block::decode(self.chip, pc, memory)?),
        };
        if block.compared_in != self.dispatch {
            if !block.is_unchanged(pc, memory) {
                *block = Block::decode(self.chip, pc, memory)?;
            }
            block.compared_in = self.dispatch;
        }
        Ok(block)
    }
}

/// Reads and decodes one instruction, and also returns its words.
pub fn fetch(
    chip: Chip,
    pc: u64,
    memory: &mut AddressSpace<'_>,
) -> Result<(Instruction, [u32; 2]), Stop> {
    let unmapped = |cause| Stop { cause, instruction: "instruction fetch".into(), pc };
    let mut words = [0; 2];
    memory.read(pc, &mut words[..1]).map_err(unmapped)?;
    let second = memory.read(pc.wrapping_add(4), &mut words[1..]);
    let instruction = decode::instruction(chip, pc, words).ok_or_else(|| Stop {
        cause: Cause::Unsupported,
        instruction: decode::describe_unknown(chip, words),
        pc,
    })?;
    if instruction.words == 2 {
        second.map_err(unmapped)?;
    }
    Ok((instruction, words))
}

impl Block {
    /// A block ends before an instruction that cannot be run, which is an error only if it is reached.
    #[cold]
    fn decode(chip: Chip, pc: u64, memory: &mut AddressSpace<'_>) -> Result<Self, Stop> {
        let mut block =
            Self { instructions: Vec::new(), end: pc, words: Vec::new(), compared_in: 0 };
        while block.words.len() + 2 <= MOST_BLOCK_WORDS {
            let (instruction, words) = match fetch(chip, block.end, memory) {
                Err(_) if block.end != pc => break,
                fetched => fetched?,
            };
            block.words.extend(&words[..instruction.words.into()]);
            block.end = instruction.next();
            let effect = match instruction.action {
                Action::Scalar(scalar) => Some(scalar.op.effect),
                _ => None,
            };
            if !matches!(effect, Some(Effect::Nop)) {
                block.instructions.push(instruction);
            }
            if let Some(Effect::Jump | Effect::End | Effect::Branch(Condition::Always)) = effect {
                break;
            }
        }
        Ok(block)
    }

    #[cold]
    fn is_unchanged(&self, pc: u64, memory: &mut AddressSpace<'_>) -> bool {
        let current = &mut [0; MOST_BLOCK_WORDS][..self.words.len()];
        memory.read(pc, current).is_ok() && *current == self.words
    }
}
