//! The bytes that a copy, a memset or a collective declares.

use std::ops::Range;

use streamgate_hazards::memory::{Access, Mode};

use crate::{
    operands::{Operand, Operand::*, Operands},
    role::Api,
};

/// Of a copy with gaps, only this many rows are checked.
const MOST_ROWS: usize = 1 << 14;
/// The size of each `ncclDataType_t`.
const TYPE_BYTES: [usize; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];
/// The memory type of the host, and those of an array on CUDA and on HIP.
const HOST: u32 = 1;
const CUDA_ARRAY: u32 = 3;
const HIP_ARRAY: u32 = 10;

/// The operands of a copy's source, and those of its destination.
const SIDES: [(Mode, [Operand; 9]); 2] = [
    (Mode::Read, [From, FromHost, FromType, FromArray, FromPitch, FromRows, FromX, FromY, FromZ]),
    (Mode::Write, [To, ToHost, ToType, ToArray, ToPitch, ToRows, ToX, ToY, ToZ]),
];

#[derive(Default)]
pub struct Declared {
    pub accesses: Vec<Access>,
    /// Whether the call accesses more than these, such as an array or a symbol.
    pub is_partial: bool,
}

impl Declared {
    fn add(&mut self, mode: Mode, start: usize, bytes: usize) {
        let end = start.saturating_add(bytes);
        match self.accesses.last_mut() {
            _ if bytes == 0 => {}
            Some(last) if last.mode == mode && last.range.end == start => last.range.end = end,
            _ => self.accesses.push(Access::exact(mode, start..end)),
        }
    }

    /// Adds a write of `range`, less the `own` part of a collective that works in place.
    fn write_around(&mut self, range: Range<usize>, own: Option<Range<usize>>) {
        let own = own.unwrap_or(range.end..range.end);
        self.add(Mode::Write, range.start, own.start - range.start);
        self.add(Mode::Write, own.end, range.end - own.end);
    }

    /// The accesses of a copy or a memset.
    ///
    /// # Safety
    /// The runtime must have accepted the call.
    pub unsafe fn of_copy(name: &str, api: Api, operands: Operands<'_>) -> Self {
        let mut declared = Self::default();
        if let Some(count) = operands.get(Count) {
            for (mode, side) in [(Mode::Read, From), (Mode::Write, To)] {
                // SAFETY: a batch's arrays have that many elements.
                let copy = |index| unsafe {
                    operands.element(side, index).zip(operands.element(Width, index))
                };
                (0..count)
                    .filter_map(copy)
                    .for_each(|(start, bytes)| declared.add(mode, start, bytes));
            }
            return declared;
        }
        let is_memset = name.contains("Memset");
        let element = [("D16", 2), ("D32", 4)]
            .into_iter()
            .find(|(suffix, _)| is_memset && name.contains(suffix));
        let width = operands
            .get(Width)
            .map(|width| width.saturating_mul(element.map_or(1, |(_, bytes)| bytes)));
        for (mode, side) in &SIDES[is_memset.into()..] {
            declared.is_partial |= width
                .and_then(|width| declared.add_side(*mode, *side, width, api, operands))
                .is_none();
        }
        declared
    }

    /// Returns `None` unless the whole side was added.
    fn add_side(
        &mut self,
        mode: Mode,
        side: [Operand; 9],
        width: usize,
        api: Api,
        operands: Operands<'_>,
    ) -> Option<()> {
        let [pointer, host, kind, _, pitch, rows, x, y, z] = side;
        // In `hipMemcpy3DParms`, an array on either side makes the width a count of its elements.
        let has_array =
            || [FromArray, ToArray].iter().any(|&array| operands.get(array).unwrap_or(0) != 0);
        let base = match operands.int(kind) {
            Some(HOST) => operands.get(host),
            Some(kind) if kind == if api == Api::Cuda { CUDA_ARRAY } else { HIP_ARRAY } => None,
            None if has_array() => None,
            _ => operands.get(pointer),
        }?;
        let [height, depth] = [Height, Depth].map(|operand| operands.get(operand).unwrap_or(1));
        let [pitch, rows, x, y, z] =
            [pitch, rows, x, y, z].map(|operand| operands.get(operand).unwrap_or(0));
        let (pitch, rows) =
            (if pitch == 0 { width } else { pitch }, if rows == 0 { height } else { rows });
        let (per_slice, bytes) = if pitch == width { (1, width * height) } else { (height, width) };
        for index in 0..(per_slice * depth).min(MOST_ROWS) {
            let row = (z + index / per_slice) * rows + y + index % per_slice;
            self.add(mode, base + row * pitch + x, bytes);
        }
        (per_slice * depth <= MOST_ROWS).then_some(())
    }

    /// The accesses of a collective on this `rank` of `ranks`. Returns `None` if they are not known.
    ///
    /// # Safety
    /// The arrays of an all-to-all-v must be null, or have an element for each rank.
    pub unsafe fn of_collective(
        name: &str,
        operands: Operands<'_>,
        rank: usize,
        ranks: usize,
    ) -> Option<Self> {
        let mut declared = Self::default();
        if matches!(name, "ncclSignal" | "ncclWaitSignal") {
            return Some(declared);
        }
        let element = *TYPE_BYTES.get(operands.int(DataType)? as usize)?;
        if operands.get(FromCounts).is_some() {
            for (mode, base, counts, offsets) in
                [(Mode::Read, From, FromCounts, FromX), (Mode::Write, To, ToCounts, ToX)]
            {
                for peer in 0..ranks {
                    let [count, offset] = [counts, offsets].map(|array| {
                        // SAFETY: the caller meets this function's safety requirements.
                        unsafe { operands.element(array, peer) }?.checked_mul(element)
                    });
                    declared.add(mode, operands.get(base)?.checked_add(offset?)?, count?);
                }
            }
            return Some(declared);
        }
        let part = operands.get(Width)?.checked_mul(element)?;
        let (to, whole) = (operands.get(To).unwrap_or(0), part.checked_mul(ranks)?);
        let from = operands.get(From).unwrap_or(to);
        let is_root = operands.int(Root) == Some(rank as u32);
        let at_root = |bytes| if is_root { bytes } else { 0 };
        from.max(to).checked_add(whole)?;
        // A call that only moves data leaves alone the part that is already in its place.
        let in_place = |is_there: bool, start: usize| is_there.then_some(start..start + part);
        let gathered = in_place(from == to + rank * part, from);
        let (read, written, own) = match &*name["nccl".len()..].to_ascii_lowercase() {
            "allreduce" | "allreducewithbias" => (part, part, None),
            "reduce" => (part, at_root(part), None),
            "reducescatter" => (whole, part, None),
            "alltoall" => (whole, whole, None),
            "allgather" => (part, whole, gathered),
            "gather" => (part, at_root(whole), gathered.filter(|_| is_root)),
            "scatter" => (at_root(whole), part, in_place(is_root && to == from + rank * part, to)),
            "broadcast" | "bcast" => (at_root(part), part, in_place(is_root && from == to, to)),
            "send" | "putsignal" => (part, 0, None),
            "recv" => (0, part, None),
            _ => return None,
        };
        declared.add(Mode::Read, from, read);
        declared.write_around(to..to + written, own);
        Some(declared)
    }
}
