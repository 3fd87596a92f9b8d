//! Runs vector memory instructions: computes their addresses, and checks them.
//!
//! A lane's address is kept as a 64-bit origin that lanes share, plus a 32-bit offset of its own. All
//! lanes whose offsets fall in one region are then found with a few vector instructions.

use std::sync::atomic::{Ordering, fence};

use super::{
    cross_lane, scratch,
    transfer::{self, Target, Transfer},
};
use crate::{
    address_space::AddressSpace,
    device::{LDS_APERTURE, SCRATCH_APERTURE},
    instruction::{Memory, Segment},
    lanes::{Active, LANES, Row},
    opcodes::memory::{Access, Part},
    operand::BUFFER_ADDS_LANE,
    polling::Wait,
    stop::Cause,
    wave::{TEMPORARY, Wave},
};

/// One memory instruction while it runs.
struct Accessor<'a, 'b> {
    wave: &'a mut Wave,
    memory: &'a mut AddressSpace<'b>,
    instruction: &'a Memory,
    pc: u64,
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn run(
    wave: &mut Wave,
    memory: &mut AddressSpace<'_>,
    instruction: &Memory,
    pc: u64,
) -> Result<(), Cause> {
    let (exec, op) = (wave.exec(), instruction.op);
    let row = |register: Option<u16>| register.map_or(TEMPORARY, usize::from);
    let (destination, data) =
        (row(instruction.destination), [row(instruction.data[0]), row(instruction.data[1])]);
    let is_narrow_load = op.bytes < 4 && instruction.destination.is_some();
    let (first, second) = match op.access {
        Access::Load(Part::Whole) => (Transfer::Load(destination), None),
        Access::Load(_) | Access::SignedLoad(_) => (Transfer::Load(TEMPORARY), None),
        Access::Store(Part::HighHalf) => {
            wave.rows[TEMPORARY] = wave.rows[data[0]];
            wave.rows[TEMPORARY].update(|word| word >> 16);
            (Transfer::Store(TEMPORARY), None)
        }
        Access::Store(_) => (Transfer::Store(data[0]), None),
        Access::Atomic(_, update) => {
            (Transfer::Atomic { update, operands: data, old: destination }, None)
        }
        Access::LoadTwo(_) => (
            Transfer::Load(destination),
            Some(Transfer::Load(destination + usize::from(op.words()))),
        ),
        Access::StoreTwo(_) => (Transfer::Store(data[0]), Some(Transfer::Store(data[1]))),
        Access::Swizzle | Access::Permute | Access::BackwardPermute => {
            return cross_lane::permute(wave, instruction);
        }
        Access::Fence | Access::Cycles | Access::Ticks => {
            fence(Ordering::SeqCst);
            return Ok(());
        }
    };
    if exec == 0 {
        return Ok(());
    }
    // The address is copied, because a load can overwrite its registers.
    let mut low = instruction.address.map_or(Row::ZERO, |row| wave.rows[usize::from(row)]);
    let mut accessor = Accessor { wave, memory, instruction, pc };
    accessor.in_segment(first, &mut low, instruction.offsets[0], exec)?;
    if let Some(second) = second {
        accessor.in_segment(
            second,
            &mut low,
            instruction.offsets[1] - instruction.offsets[0],
            exec,
        )?;
    }
    if is_narrow_load {
        extend(wave, instruction, destination);
    }
    Ok(())
}

/// Moves a byte or a half that was loaded into the temporary row to its place in the destination.
#[target_feature(enable = "avx2,fma,f16c")]
fn extend(wave: &mut Wave, instruction: &Memory, destination: usize) {
    let (part, unused) = match instruction.op.access {
        Access::SignedLoad(part) => (part, 32 - 8 * instruction.op.bytes),
        Access::Load(part) if part != Part::Whole => (part, 0),
        _ => return,
    };
    let (shift, kept) = match part {
        Part::Whole => (0, 0),
        Part::LowHalf => (0, 0xffff_0000),
        Part::HighHalf => (16, 0xffff),
    };
    let (mut loaded, exec) = (wave.rows[TEMPORARY], wave.exec());
    let old = &mut wave.rows[destination];
    for lane in 0..LANES {
        let value = ((loaded[lane] << unused) as i32 >> unused) as u32;
        loaded[lane] = value << shift & !kept | old[lane] & kept;
    }
    old.blend(&loaded, exec);
}

impl Accessor<'_, '_> {
    /// `low` is the low word of each lane's address. An LDS access adds `offset` to it.
    #[inline]
    #[target_feature(enable = "avx2,fma,f16c")]
    fn in_segment(
        &mut self,
        transfer: Transfer,
        low: &mut Row,
        offset: i32,
        mut lanes: u64,
    ) -> Result<(), Cause> {
        let (instruction, bytes) = (self.instruction, usize::from(self.instruction.op.bytes));
        let base = self.wave.uniform(instruction.base);
        match (instruction.segment, instruction.address) {
            (Segment::Lds, _) => {
                low.update(|word| word.wrapping_add_signed(offset));
                self.at(transfer, LDS_APERTURE, low, lanes)
            }
            (Segment::Scratch, _) => {
                let origin = (base as u32).wrapping_add_signed(offset);
                scratch::run(self.wave, transfer, origin, low, lanes, bytes)
            }
            (Segment::Buffer(descriptor), _) => {
                low.update(|word| word.wrapping_add_signed(offset));
                self.in_buffer(transfer, descriptor, base as u32, low, lanes)
            }
            (_, Some(address)) if instruction.address_words() == 2 => {
                while lanes != 0 {
                    // A lane's high word is overwritten only after that lane's access.
                    let high = &self.wave.rows[usize::from(address) + 1];
                    let word = high[lanes.trailing_zeros() as usize % LANES];
                    let alike = lanes & high.between(word, word);
                    let origin = u64::from(word) << 32;
                    if instruction.segment == Segment::Flat && origin == SCRATCH_APERTURE {
                        scratch::run(self.wave, transfer, offset as u32, low, alike, bytes)?;
                    } else {
                        self.at(transfer, origin.wrapping_add_signed(offset.into()), low, alike)?;
                    }
                    lanes &= !alike;
                }
                Ok(())
            }
            _ => self.at(transfer, base.wrapping_add_signed(offset.into()), low, lanes),
        }
    }

    /// Accesses a buffer that has no stride. Beyond its end, loads give zero and stores do nothing.
    #[target_feature(enable = "avx2,fma,f16c")]
    fn in_buffer(
        &mut self,
        transfer: Transfer,
        descriptor: u8,
        offset: u32,
        low: &Row,
        lanes: u64,
    ) -> Result<(), Cause> {
        let (start, op) = (self.wave.pair(descriptor), self.instruction.op);
        let [size, flags] = [2, 3].map(|word| self.wave.scalars[usize::from(descriptor) + word]);
        let origin = (start & ((1 << 48) - 1)) + u64::from(offset);
        if flags & BUFFER_ADDS_LANE != 0 {
            let origin = (origin / LANES as u64) as u32;
            return scratch::run(self.wave, transfer, origin, low, lanes, op.bytes.into());
        }
        let up_to =
            |bytes: u32| size.checked_sub(bytes).map_or(0, |last| lanes & low.between(0, last));
        let inside = up_to(op.bytes.into());
        let straddles_the_end = up_to(1) != inside;
        if start >> 48 != 0 || straddles_the_end {
            return Err(Cause::Unsupported);
        }
        if let Transfer::Load(first) | Transfer::Atomic { old: first, .. } = transfer {
            for row in &mut self.wave.rows[first..][..op.words().into()] {
                row.blend(&Row::ZERO, lanes & !inside);
            }
        }
        self.at(transfer, origin, low, inside)
    }

    /// Adds the lanes' bytes to the kernel's accesses.
    #[inline(never)]
    fn record(&mut self, transfer: Transfer, origin: u64, offsets: &Row, lanes: u64) {
        let Some(accesses) = &mut self.memory.accesses else { return };
        // The middle cache bit only says that the data will not be reused.
        let [is_coherent, _, is_system_wide] = self.instruction.cache;
        let set = match (transfer, is_coherent || is_system_wide) {
            (Transfer::Load(_), true) => return accesses.polls = true,
            (Transfer::Load(_), false) => &mut accesses.read,
            (Transfer::Store(_), false) => &mut accesses.written,
            _ => &mut accesses.atomic,
        };
        for start in Active(lanes).map(|lane| origin.wrapping_add(offsets[lane].into())) {
            set.add(start..start + u64::from(self.instruction.op.bytes));
        }
    }

    /// Accesses global memory or LDS at `origin` plus each lane's offset.
    #[inline]
    #[target_feature(enable = "avx2,fma,f16c")]
    fn at(
        &mut self,
        transfer: Transfer,
        origin: u64,
        offsets: &Row,
        mut lanes: u64,
    ) -> Result<(), Cause> {
        let (instruction, bytes) = (self.instruction, self.instruction.op.bytes);
        let is_atomic = matches!(transfer, Transfer::Atomic { .. });
        while lanes != 0 {
            let offset = u64::from(offsets[lanes.trailing_zeros() as usize % LANES]);
            let address = origin.wrapping_add(offset);
            let region = match instruction.segment {
                Segment::Flat | Segment::Lds => self.memory.flat(address, bytes.into())?,
                _ => self.memory.global(address, bytes.into())?,
            };
            let before = address - region.start;
            let after = region.bytes - before - u64::from(bytes);
            let (least, most) = (offset.saturating_sub(before), offset.saturating_add(after));
            let inside = lanes & offsets.between(least as u32, most.min(u32::MAX.into()) as u32);
            let target = Target { host: region.pointer(origin), offsets, lanes: inside, bytes };
            let is_misaligned =
                |&lane: &usize| !(target.pointer(lane) as usize).is_multiple_of(bytes.into());
            if is_atomic && let Some(lane) = Active(inside).find(is_misaligned) {
                return Err(Cause::BadAtomic(origin.wrapping_add(offsets[lane].into())));
            }
            if self.memory.accesses.is_some() && region.start != LDS_APERTURE {
                self.record(transfer, origin, offsets, inside);
            }
            // SAFETY: the lanes' bytes are in the region, and are aligned if the transfer is atomic.
            if unsafe { transfer::run(&mut self.wave.rows[..], transfer, target) } {
                self.wave.polling.wrote();
            } else {
                // A compiler marks the loads that must see another agent's writes with cache bits.
                let wait = match region.start {
                    LDS_APERTURE => Wait::Wave,
                    _ if is_atomic || instruction.cache != [false; 3] => Wait::Outside,
                    _ => Wait::Nothing,
                };
                self.wave.polling.read(self.pc, address, wait);
            }
            lanes &= !inside;
        }
        Ok(())
    }
}
